"""Tables as people and spreadsheets save them. Every reader gets its CSV rows from `read_sheet`."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import isfinite
from pathlib import Path
from statistics import median_low
from unicodedata import normalize

from affectflow.errors import AffectflowError
from affectflow.lfs import refuse_pointer
from affectflow.sheets.remedies import offer

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 30
# Not str.strip's set, which includes U+0085: old MELD files use that for an ellipsis.
PADDING = " \t\r\n\xa0\u200b\u202f\ufeff\x1a\x00"
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d*)?)")
DAMAGED_ID = re.compile(r"#[A-Z/0]+[?!]|#N/A|#{3,}|Err:\d+|=.*|-?\d([.,]\d+)?[eE]\+\d+")
MINUS_SIGNS = str.maketrans("−–", "--")
WESTERN_ENCODINGS = ("cp1252", "iso8859-1", "iso8859-15", "mac-roman")
# How UTF-8 writes accented letters, quotes and dashes. A Western encoding shows them as `Ã¨` and `â€™`.
UTF8_SIGNS = re.compile(rb"\xc3[\x80-\xbf]|\xe2\x80[\x80-\xbf]")


def read_text(path: Path, encoding: str | None = None, errors: str = "strict") -> str:
    refuse_pointer(path)
    data = path.read_bytes()
    if encoding and not encoding.startswith("utf"):
        _refuse_unicode(path, data, encoding)
    try:
        return data.decode(encoding or json.detect_encoding(data), errors).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        western = offer(("If Excel saved it in a Western European language", {"encoding": "cp1252"}))
        raise AffectflowError(
            f"{path}, row {line}: this is not {encoding or 'UTF-8'} text. Save it as 'CSV UTF-8', or "
            f"name its encoding, such as `encoding: cp1252` or `encoding: gbk`.{'' if encoding else western}"
        ) from None


def _refuse_unicode(path: Path, data: bytes, encoding: str) -> None:
    """A legacy encoding has a letter for nearly every byte, so it would garble Unicode with no error."""
    lines = {number: line for number, line in enumerate(data.splitlines(), 1) if not line.isascii()}
    sound = [number for number, line in lines.items() if line.decode("utf-8", "ignore").encode() == line]
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or (lines and len(sound) == len(lines)):
        raise AffectflowError(
            f"{path} is Unicode text, which `encoding: {encoding}` would garble."
            + offer(("Once all of the corpus's files are saved as UTF-8", {"encoding": None}))
        )
    # A line of another script can be valid UTF-8 by chance.
    if encoding in WESTERN_ENCODINGS and (mixed := [n for n in sound if UTF8_SIGNS.search(lines[n])]):
        raise AffectflowError(
            f"{path}, row {mixed[0]}: this row is UTF-8, which `encoding: {encoding}` would garble, and "
            "other rows are not. Save all of them in one encoding."
        )


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """The lines of a corpus's own annotation file. A stray byte spoils one character, not the corpus."""
    return [line.strip() for line in re.split(r"\r\n?|\n", read_text(path, encoding, "replace"))]


@dataclass(frozen=True)
class Row:
    """One row. Cells are text, so an id keeps its zeros and a transcript may read `NA`."""

    sheet: Sheet
    number: int
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, message: str) -> AffectflowError:
        return AffectflowError(f"{self.sheet.path}, row {self.number}: {message}")

    def identifier(self, column: str) -> str:
        value = _unguarded(self[column])
        if not value:
            raise self.error(f"{column} is empty.")
        if DAMAGED_ID.fullmatch(value):
            raise self.error(
                f"{column} is '{value}': a spreadsheet took the id for a formula or a number. "
                "Restore the file, and open that column as text."
            )
        return value

    def is_number(self, column: str) -> bool:
        return bool(NUMBER.fullmatch(numeral(self[column])))

    def value(self, column: str, bounds: tuple[float, float] | None = None) -> float:
        """A number with a decimal point or comma."""
        text = numeral(self[column])
        if not NUMBER.fullmatch(text) or not isfinite(number := float(text.replace(",", "."))):
            raise self.error(
                f"{column} is '{self[column]}', not a number." if text else f"{column} is empty."
            )
        if (grouping := THOUSANDS.fullmatch(text)) and not (bounds and max(map(abs, bounds)) < 1000):
            marks = self.sheet.decimal_marks or {"."}
            if grouping[1] not in marks:
                raise self.error(
                    f"{column} is '{text}', which could be {number:g} or {number * 1000:.0f}. "
                    "Write it with no thousands separator, and use one decimal mark in the file."
                )
        if bounds and not bounds[0] <= number <= bounds[1]:
            raise self.error(f"{column} is {self[column]}, outside {bounds[0]:g} to {bounds[1]:g}.")
        return number

    def whole(self, column: str) -> int:
        number = self.value(column)
        if number < 0 or not number.is_integer():
            raise self.error(f"{column} is '{self[column]}', not a whole number.")
        return int(number)

    def seconds(self, column: str) -> float:
        """A time, in seconds or as `[h:]mm:ss`."""
        if clock := CLOCK.fullmatch(self[column]):
            return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
        return self.value(column)

    def choice[T](self, column: str, choices: Mapping[str, T]) -> T:
        """`choices` has lower-case keys."""
        if self[column].casefold() not in choices:
            known = ", ".join(dict.fromkeys(map(str, choices.values())))
            raise self.error(f"{column} is '{self[column]}', not one of {known}.")
        return choices[self[column].casefold()]


class NoColumnError(AffectflowError):
    """No line near the top of a table names all of the required columns."""

    def __init__(self, message: str, nearest: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.nearest = nearest
        """The cells of the line that is likeliest to be the header."""


class Sheet:
    def __init__(self, path: Path, headers: Mapping[str, str]) -> None:
        self.path, self.columns = path, list(headers)
        self.headers = headers
        """Each column's header as it is written."""
        self.rows: list[Row] = []

    def selected(self, columns: Mapping[str, str]) -> Sheet:
        """Some of the columns under new names, given as `{new name: present name}`."""
        sheet = Sheet(self.path, {new: self.headers[old] for new, old in columns.items()})
        sheet.decimal_marks = self.decimal_marks
        for row in self.rows:
            sheet.rows.append(Row(sheet, row.number, {new: row[old] for new, old in columns.items()}))
        return sheet

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The marks in numbers that cannot be thousands, such as `0,5`."""
        numerals = (numeral(cell) for row in self.rows for cell in row.cells.values())
        plain = (text for text in numerals if NUMBER.fullmatch(text) and not THOUSANDS.fullmatch(text))
        return {mark for text in plain for mark in ".," if mark in text}

    def keyed(self, ids: Iterable[str]) -> dict[str, Row]:
        """The rows by their ids, which are given in the rows' order and must differ."""
        rows: dict[str, Row] = {}
        for id_, row in zip(ids, self.rows, strict=True):
            if id_ in rows:
                raise row.error(f"the id '{id_}' is a duplicate of row {rows[id_].number}.")
            rows[id_] = row
        return rows


def read_sheet(
    path: Path,
    required: Sequence[str],
    *,
    aliases: Mapping[str, str] | None = None,
    encoding: str | None = None,
    headless: bool = False,
) -> Sheet:
    """Read a table whose header names the `required` columns. Names are lower case, with `_` between words.

    A `headless` table needs no header: its columns are `required`, in that order, and most hold numbers.
    """
    text = read_text(path, encoding)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    separator, first, headers = find_header(path, text, required, aliases or {}, headless)
    width = max(index for index, header in enumerate(headers) if column_name(header)) + 1
    # A column with no header may still hold the speakers, so it gets a name by which to map or ignore it.
    headers[:width] = [h if column_name(h) else f"column {n}" for n, h in enumerate(headers[:width], 1)]
    columns = _names(headers, aliases or {})
    for name in columns:
        if name and columns.count(name) > 1:
            raise AffectflowError(f"{path}, row {first}: there are two columns named '{name}'.")
    sheet = Sheet(path, dict(zip(columns[:width], headers, strict=False)))
    found = list(records(path, text, separator, skip=first))
    # A spreadsheet may pad every row with empty cells. In one row alone, they show a stray separator.
    usual = max(len(columns), median_low([len(cells) for _, cells in found if any(cells)] or [0]))
    for number, cells in found:
        row = Row(sheet, number, dict(zip(columns, cells, strict=False)))
        is_comment = any(cells) and cells[0].startswith("# ") and not all(row[name] for name in required)
        if not any(cells) or is_comment or _is_header(cells, required, aliases or {}):
            continue
        if any(cells[width:]) or len(cells) > usual:
            raise row.error(
                f"it has more cells than the header. Put quotes around text that holds {separator!r}."
            )
        if any(_holds_rows(cell, separator, width) for cell in cells):
            raise row.error(
                "a quotation mark has joined several rows into one cell. Put the whole cell in quotes."
            )
        sheet.rows.append(row)
    if not sheet.rows:
        raise AffectflowError(f"{path} has no rows.")
    return sheet


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a cell of several lines has the separators that the rows between two stray quotes would."""
    breaks = cell.count("\n")
    return breaks > 0 and width > 2 and _tight(cell, separator) >= breaks * (width - 1)


def _tight(text: str, separator: str) -> int:
    """The separators that part cells. In prose, a space follows a comma."""
    return len(re.findall(f"{re.escape(separator)}(?![ \\n])", text))


def find_header(
    path: Path, text: str, required: Sequence[str], aliases: Mapping[str, str], headless: bool
) -> tuple[str, int, list[str]]:
    """The separator, the number of lines before the data, and the headers."""
    nearest: tuple[int, int, list[str]] = (0, 0, [])
    lines = list(islice(io.StringIO(text, newline=""), MAX_TITLE_ROWS))
    for number, line in enumerate(lines, 1):
        for separator in SEPARATORS:
            cells = _cells(line, separator)
            names = _names(cells, aliases)
            if set(required) <= set(names):
                _refuse_rows_above(path, lines[:number], separator, [names.index(name) for name in required])
                return separator, number, cells
            # Not every number need be sound, or a damaged first row would pass for a title.
            if headless and sum(bool(NUMBER.fullmatch(numeral(cell))) for cell in cells) > len(required) / 2:
                return separator, number - 1, list(required)
            found = (len(set(names) & set(required)), sum(map(bool, cells)), cells)
            nearest = max(nearest, found, key=lambda candidate: candidate[:2])
    if headless:
        raise AffectflowError(f"{path} has no rows of the form {', '.join(required)}.")
    lacking = ", ".join(name for name in required if name not in _names(nearest[2], aliases))
    raise NoColumnError(
        f"{path} has no column named {lacking}. Its header needs: {', '.join(required)}.", nearest[2]
    )


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip(PADDING) for cell in cells]


def _refuse_rows_above(path: Path, lines: Sequence[str], separator: str, places: Sequence[int]) -> None:
    """Sorting a sheet can put rows above its header, the last of `lines`, to be skipped as a title.

    A row fills the required columns, which are at `places`, or all but one of them.
    """
    for number, line in enumerate(lines[:-1], 1):
        cells = _cells(line, separator)
        is_prose = _tight(lines[-1], separator) and not _tight(line.rstrip(f"{separator}\r\n"), separator)
        filled = sum(bool(cell) for place, cell in enumerate(cells) if place in places)
        if not is_prose and len(cells) > max(places) and filled >= max(2, len(places) - 1):
            raise AffectflowError(
                f"{path}, row {number}: this row is above the header. Put the header first."
            )


def records(path: Path, text: str, separator: str, skip: int) -> Iterator[tuple[int, list[str]]]:
    lines = islice(io.StringIO(text, newline=""), skip, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = skip + 1
    try:
        for cells in reader:
            yield number, [cell.strip(PADDING) for cell in cells]
            number = skip + reader.line_num + 1
    except csv.Error:
        raise AffectflowError(
            f"{path}, row {number}: a quotation mark opens a cell and does not close at its end. "
            'Put the whole cell in quotes, and write a quote inside it as "".'
        ) from None


def column_name(header: str) -> str:
    """A header in lower case, with `_` between its words."""
    return re.sub(r"[\W_]+", "_", normalize("NFKC", header).casefold()).strip("_")


def _names(cells: Sequence[str], aliases: Mapping[str, str]) -> list[str]:
    names = [column_name(cell) for cell in cells]
    return [name if aliases.get(name) in names else aliases.get(name, name) for name in names]


def _is_header(cells: Sequence[str], required: Sequence[str], aliases: Mapping[str, str]) -> bool:
    """Joined files repeat their header, and a header has no cell that is a number."""
    return not any(cell[-1:].isdigit() for cell in cells) and set(required) <= set(_names(cells, aliases))


def _unguarded(cell: str) -> str:
    """A cell without the marks that tell a spreadsheet to keep it as text."""
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.removeprefix("'")


def numeral(cell: str) -> str:
    return _unguarded(cell).translate(MINUS_SIGNS)
