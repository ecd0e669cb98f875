"""The forms that a user's features come in: a CSV or Parquet table, or a folder of arrays."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Protocol
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError, MediaError
from affectflow.files import walk
from affectflow.options import suggestion
from affectflow.sheets.numbers import read_numbers
from affectflow.sheets.sheet import column_name

STARTS, END = ("start", "time", "timestamp"), "end"
# A model would read the answer from these, or from the order of the rows.
LABELS = (
    "label",
    "labels",
    "target",
    "class",
    "emotion",
    "sentiment",
    "split",
    "fold",
    "speaker",
    "actor",
    "index",
    "frame",
)
OF_LABELS = ("id", "idx", "code", "num", "number", "int", "encoded", "true")

Times = NDArray[np.float64]


@dataclass(frozen=True)
class Entry:
    """What a source has for one id."""

    values: NDArray[np.float64]
    """[T, D]"""
    start: Times | None = None
    end: Times | None = None


class Source(Protocol):
    names: list[str]
    whole_numbers: bool
    """Whether it holds nothing else, as counts and flags do."""

    @property
    def ids(self) -> Collection[str]: ...

    def entry(self, id_: str) -> Entry: ...


def same_id(id_: str) -> str:
    """macOS writes an accent in a file's name apart from its letter."""
    return normalize("NFC", id_)


class TableSource:
    """One row for each clip, or where ids repeat, one for each timed frame."""

    def __init__(
        self, path: Path, columns: Sequence[str], ignored: Sequence[str], encoding: str | None
    ) -> None:
        self._path, self._columns, self._ignored = path, columns, ignored
        if path.suffix.lower() in (".parquet", ".pq"):
            from affectflow.store.foreign import read_foreign

            table = read_foreign(path, self._choose)
        else:
            table = read_numbers(path, self._choose, encoding)
        if not table.ids:
            raise AffectflowError(f"{path} has no rows.")
        self._rows: dict[str, list[int]] = defaultdict(list)
        for row, id_ in enumerate(table.ids):
            self._rows[same_id(id_)].append(row)
        plain = list(map(column_name, table.names))
        features = [place for place, name in enumerate(plain) if name not in (*STARTS, END)]
        self.names, self._values = [table.names[place] for place in features], table.values[:, features]
        self.whole_numbers = not np.any(np.nan_to_num(self._values) % 1)
        self._start = self._end = None
        if repeated := next((id_ for id_, rows in self._rows.items() if len(rows) > 1), None):
            times = {
                name: table.values[:, place].copy()
                for place, name in enumerate(plain)
                if place not in features
            }
            self._start, self._end = (
                next((times[name] for name in STARTS if name in times), None),
                times.get(END),
            )
            if self._start is None:
                raise AffectflowError(
                    f"{path} has the id '{repeated}' more than once. Give each clip one row, or give its "
                    "frames a `time`, or a `start` and an `end`, in seconds."
                )

    @property
    def ids(self) -> Collection[str]:
        return self._rows.keys()

    def entry(self, id_: str) -> Entry:
        rows = np.array(self._rows[id_])
        if self._start is None:
            return Entry(self._values[rows])
        rows = rows[np.argsort(self._start[rows], kind="stable")]
        return Entry(self._values[rows], self._start[rows], None if self._end is None else self._end[rows])

    def _choose(self, headers: Sequence[str]) -> list[int]:
        path, names = self._path, list(map(column_name, headers))
        clock = [place for place, name in enumerate(names) if name in (*STARTS, END)]
        wanted = [self._place(name, headers) for name in self._columns] or range(len(names))
        # New data may lack a column such as the label. Only what looks like a slip of the pen is refused.
        present = (name for name in self._ignored if get_close_matches(column_name(name), names, cutoff=0.8))
        ignored = {self._place(name, headers) for name in present}
        chosen = [place for place in wanted if place not in clock and place not in ignored]
        if not chosen:
            raise AffectflowError(f"{path} has no column of features beside its id.")
        if not all(names[place] for place in chosen):
            raise AffectflowError(f"{path} has a column with no header. Name it, or delete it.")
        header, count = Counter(headers[place] for place in chosen).most_common(1)[0]
        if count > 1:
            raise AffectflowError(f"{path} has two columns named '{header}'.")
        doubtful = [headers[place] for place in chosen if _may_tell(names[place], names)]
        if doubtful and not self._columns:
            raise AffectflowError(
                f"{path}: a model could read the label from {', '.join(doubtful)}. Set `ignore_columns: "
                f"[{', '.join([*self._ignored, *doubtful])}]`, or list every feature under `columns`."
            )
        return [*chosen, *(place for place in clock if place not in ignored)]

    def _place(self, name: str, headers: Sequence[str]) -> int:
        """Letter case counts only where it must, as between OpenFace's `x_0` and `X_0`."""
        alike = [header for header in headers if column_name(header) == column_name(name)]
        if name not in alike and len(alike) != 1:
            raise AffectflowError(
                f"{self._path} has no column '{name}'. {suggestion(name, alike or headers)}"
            )
        return headers.index(name if name in alike else alike[0])


def _may_tell(name: str, names: Sequence[str]) -> bool:
    words = name.split("_")
    is_named = words[0] in LABELS and all(word in (*LABELS, *OF_LABELS) for word in words)
    # Beside an `x`, a `y` is a coordinate, and `emotion_1` beside `emotion_2` is a model's output.
    is_copy = words[0] in LABELS and words[1:] == ["1"] and f"{words[0]}_2" not in names
    return is_named or is_copy or (name == "y" and "x" not in names)


class FolderSource:
    """An `<id>.npy` for each clip, of the shape [D] or [T, D]."""

    def __init__(self, folder: Path) -> None:
        self._files: dict[str, Path] = {}
        for path in array_files(folder):
            if (other := self._files.setdefault(same_id(path.stem), path)) != path:
                raise AffectflowError(f"{other} and {path} are both for the id '{path.stem}'.")
        kinds: Counter[tuple[int, bool]] = Counter()
        cause = "it has no .npy file"
        for path in self._files.values():
            try:
                array = _array(path)
                kinds[array.shape[1], array.dtype.kind != "f"] += 1
            except MediaError as error:
                cause = str(error)
        if not kinds:
            raise AffectflowError(f"{folder} has no features: {cause}.")
        width, self.whole_numbers = kinds.most_common(1)[0][0]
        self.names = [f"feature_{number}" for number in range(width)]

    @property
    def ids(self) -> Collection[str]:
        return self._files.keys()

    def entry(self, id_: str) -> Entry:
        array = _array(self._files[id_])
        if array.shape[1] != len(self.names):
            raise MediaError(
                f"its array is not as wide as the others: {array.shape[1]} columns against {len(self.names)}"
            )
        return Entry(np.array(array, np.float64))


def array_files(folder: Path) -> list[Path]:
    """Links are followed. One that leads nowhere is as an absent file."""
    return [path for path in walk(folder) if path.suffix.lower() == ".npy"]


def _array(path: Path) -> NDArray[np.generic]:
    """[T, D], mapped. A model's output may keep the axis of its batch of one."""
    try:
        array = np.lib.format.open_memmap(path, "r")
    except ValueError:
        raise MediaError(f"its file is damaged, or holds no array of numbers: {path.name}") from None
    if array.dtype.kind not in "biuf" or not array.size or any(size != 1 for size in array.shape[:-2]):
        raise MediaError(
            f"its array is not of numbers in the shape [D] or [T, D]: {array.dtype} {array.shape}"
        )
    return array.reshape(-1, array.shape[-1] if array.ndim else 1)
