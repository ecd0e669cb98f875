"""Folds for a corpus that names each row's test fold, and leaves validation to us."""

import re
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

from affectflow.files import value_digest
from affectflow.pipeline.corpora.splits import Folds, TiedRows, Validated, enough_groups, validation_rows
from affectflow.records import Split, Utterance


def given_folds(rows: Sequence[Utterance], names: Sequence[str], source: str) -> Folds:
    """One fold for each of the rows' `names`. Labels play no part, so correcting one moves no row."""
    order = sorted(set(names), key=_natural)
    tested_in = {row.id: order.index(name) for row, name in zip(rows, names, strict=True)}
    validated: Counter[str] = Counter()

    def turn(group: TiedRows, number: int) -> tuple[int, int, str]:
        """Speakers who have validated least go first, and of those the ones who are tested next."""
        ahead = min((tested_in[row.id] - number) % len(order) for row in group)
        name = min(row.speaker or row.recording or row.id for row in group)
        return (
            max(validated[row.id] for row in group),
            ahead,
            value_digest(normalize("NFKC", name).casefold()),
        )

    folds: list[dict[str, Split]] = []
    for number in range(len(order)):
        groups, _ = enough_groups([row for row in rows if tested_in[row.id] != number], 2)
        valid = [row.id for row in validation_rows(sorted(groups, key=lambda group: turn(group, number)))]
        validated.update(valid)
        fold: dict[str, Split] = {row.id: "test" if tested_in[row.id] == number else "train" for row in rows}
        fold.update(dict.fromkeys(valid, "valid"))
        folds.append(Validated(fold))
    description = f"{len(order)} folds that test {', '.join(order)} of {source} in turn"
    return Folds(folds, (), f"{description}, with validation rows drawn from the others")


def _natural(name: str) -> list[str | int]:
    """Puts `fold 2` before `fold 10`."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name))]
