"""What a cell of a user's table says, however it was typed."""

import re
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

from affectflow.errors import first_few
from affectflow.sheets.sheet import Row

# How spreadsheets, R and pandas write an empty cell. A transcript that reads so is still a transcript.
BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-", "?"})
VALUES_SHOWN = 4
# Zeros that a spreadsheet adds or drops. Those of `1.10` and `1.01` tell one take from another.
IDLE_ZEROS = re.compile(r"(?<![\d.,])0+(?=\d)|(?<=\d)[.,]00?$")


def given(cell: str) -> bool:
    return cell.casefold() not in BLANKS


def one_spelling(names: Sequence[str]) -> list[str]:
    """Names that differ only in case, spacing, Unicode form or a final stop are spelt the commonest way."""
    return _commonest(names, list(map(_plain, names)))


def one_name(names: Sequence[str]) -> list[str]:
    """As `one_spelling`, for speakers and recordings: `1`, `01` and `1.0` are one, as `P1` and `p01` are."""
    return _commonest(names, [IDLE_ZEROS.sub("", _plain(name)) for name in names])


def categories(rows: Sequence[Row], column: str) -> list[str]:
    """A column of classes or folds, in which `1`, `01` and `1.0` are one, as `Sad` and `sad` are."""
    names = one_spelling([row[column] for row in rows])
    codes = (
        row.value(column) if row.is_number(column) else name for row, name in zip(rows, names, strict=True)
    )
    return _commonest(names, list(codes))


def some(values: Sequence[str]) -> str:
    """The first few different values, for a message."""
    return first_few([f"'{value[:30]}'" for value in dict.fromkeys(values)], VALUES_SHOWN)


def _plain(name: str) -> str:
    return " ".join(normalize("NFKC", name).casefold().rstrip(".").split())


def _commonest(names: Sequence[str], keys: Sequence[str | float]) -> list[str]:
    usual: dict[str | float, str] = {}
    for (key, name), _ in Counter(zip(keys, names, strict=True)).most_common():
        usual.setdefault(key, name)
    return [usual[key] for key in keys]
