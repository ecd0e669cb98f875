"""A store's rows as dialogues: the rows of one recording, in spoken order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from affectflow.errors import AffectflowError, first_few

if TYPE_CHECKING:  # A corpus is checked without torch.
    from affectflow.store.store import Store
    from affectflow.training.batch import Rows

MOST_TURNS = 2000  # a dialogue is never cut, and its rows attend to each other


@dataclass(frozen=True)
class Turns:
    """Where the rows of a batch stand in their dialogues. Each field is [B], and only its order counts."""

    dialogue: Rows
    position: Rows
    speaker: Rows

    @staticmethod
    def alone(rows: int) -> Turns:
        return Turns(np.arange(rows), np.zeros(rows, np.int64), np.zeros(rows, np.int64))


class Dialogues:
    COLUMNS = ("recording", "position", "speaker")

    def __init__(
        self,
        recordings: Sequence[str | None],
        positions: Sequence[float | None],
        speakers: Sequence[str | None],
    ) -> None:
        """Each has an entry for every row. A row with no recording stands alone."""
        self.fault = _fault(recordings, positions)
        """Why no method can read them."""
        self._all = Turns(
            _numbered([name or row for row, name in enumerate(recordings)]),
            np.array([at or 0 for at in positions], np.int64),
            _numbered(speakers),
        )

    @classmethod
    def of(cls, store: Store) -> Self:
        return cls(*(store.column(n) if n in store.columns else [None] * len(store) for n in cls.COLUMNS))

    def turns(self, rows: Rows) -> Turns:
        return Turns(self._all.dialogue[rows], self._all.position[rows], self._all.speaker[rows])

    def split(self, rows: Rows) -> list[Rows]:
        """The places in `rows` of each dialogue that they have a part of, in the order of its first row."""
        numbers = _numbered(self._all.dialogue[rows].tolist())
        return np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])

    def most_speakers(self, rows: Rows) -> int:
        """Of one dialogue."""
        return max(len(set(self._all.speaker[rows[places]])) for places in self.split(rows))

    def described(self, rows: Rows) -> list[list[int]]:
        """All that a model can know of these rows' dialogues, whatever other rows the store has."""
        turns = self.turns(rows)
        return [
            _numbered(turns.dialogue.tolist()).tolist(),
            turns.position.tolist(),
            _numbered(turns.speaker.tolist()).tolist(),
        ]

    def check(self, kind: str) -> None:
        """Refuse what a method that reads context cannot use."""
        if self.fault:
            raise AffectflowError(
                f"The method '{kind}' reads whole dialogues, but {self.fault} Or set `context: false`."
            )


def _fault(recordings: Sequence[str | None], positions: Sequence[float | None]) -> str:
    sizes = Counter(filter(None, recordings))
    lacking = (name for name, at in zip(recordings, positions, strict=True) if name and at is None)
    if unordered := [name for name in dict.fromkeys(lacking) if sizes[name] > 1]:
        return (
            f"the order of the rows is not known in {first_few(unordered, 3)}. A table needs a `start` "
            "column, or ids that differ in one number. A store of version 0.1.0 needs `affectflow run`."
        )
    if long := [name for name, size in sizes.items() if size > MOST_TURNS]:
        return (
            f"'{long[0]}' has {sizes[long[0]]:,} rows, and the limit is {MOST_TURNS:,}. "
            "Give its parts names of their own under `recording`."
        )
    return ""


def _numbered(names: Sequence[object]) -> Rows:
    """By first appearance."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)
