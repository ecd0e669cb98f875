"""A table of an `id` and many numbers. It is read a row at a time, as it may have millions of cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError
from affectflow.sheets import sheet

NOT_MEASURED = ("", "na", "n/a", "#n/a", "null", "none", "?")
ROW_NUMBERS = ("", "unnamed_0")  # how pandas and R head the first column, when it holds their index

Choose = Callable[[Sequence[str]], list[int]]
"""Is given the headers beside `id`, and gives the positions of those to read."""


@dataclass(frozen=True)
class Numbers:
    ids: list[str]
    """One for each row. They may repeat."""
    names: list[str]
    values: NDArray[np.float64]
    """[rows, names]; NaN where a cell is empty."""


def read_numbers(path: Path, choose: Choose, encoding: str | None = None) -> Numbers:
    text = sheet.read_text(path, encoding)
    separator, first, headers = sheet.find_header(path, text, ["id"], {}, headless=False)
    names = list(map(sheet.column_name, headers))
    key, width = names.index("id"), max(place for place, name in enumerate(names) if name) + 1
    others = [place for place in range(names[0] in ROW_NUMBERS, width) if place != key]
    places = [others[number] for number in choose([headers[place] for place in others])]
    parser, ids, rows = _Parser(path, [headers[place] for place in places]), [], []
    for number, cells in sheet.records(path, text, separator, skip=first):
        if not any(cells) or cells[0].startswith("# ") or cells[:width] == headers[:width]:
            continue
        if len(cells) < width or any(cells[width:]):
            raise AffectflowError(
                f"{path}, row {number}: it has {len(cells)} cells, and the header has {width}."
            )
        ids.append(sheet.Row(parser.sheet, number, {"id": cells[key]}).identifier("id"))
        rows.append(parser.numbers(number, [cells[place] for place in places]))
    parser.require_one_mark()
    return Numbers(ids, parser.sheet.columns, np.reshape(rows, (len(rows), len(places))))


class _Parser:
    """Reads decimal points and decimal commas, and refuses a comma that may part thousands."""

    def __init__(self, path: Path, headers: Sequence[str]) -> None:
        self.sheet = sheet.Sheet(path, {header: header for header in headers})
        self._comma: tuple[int, str] | None = None
        self._marks: set[str] = set()

    def numbers(self, row: int, cells: Sequence[str]) -> NDArray[np.float64]:
        if "." not in self._marks and any("." in cell for cell in cells):
            self._marks.add(".")
        try:
            return np.array(cells, np.float64)
        except ValueError:
            return np.array(
                [self._number(row, *each) for each in zip(self.sheet.columns, cells, strict=True)]
            )

    def require_one_mark(self) -> None:
        if self._comma and self._marks != {","}:
            raise AffectflowError(
                f"{self.sheet.path}, row {self._comma[0]}: the comma in '{self._comma[1]}' could part "
                "thousands. Write no thousands separator, and use one decimal mark in the file."
            )

    def _number(self, row: int, header: str, cell: str) -> float:
        text = sheet.numeral(cell)
        if "," in text:
            self._comma = self._comma or (row, cell)
            if not sheet.THOUSANDS.fullmatch(text):
                self._marks.add(",")
        try:
            return np.nan if text.casefold() in NOT_MEASURED else float(text.replace(",", "."))
        except ValueError:
            raise AffectflowError(
                f"{self.sheet.path}, row {row}: {header} is '{cell}', not a number. "
                "If that column is no feature, list it under `ignore_columns`."
            ) from None
