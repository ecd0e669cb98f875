"""Each row's speaker and recording, in a table that may name them only once for a block of rows."""

import re
from collections.abc import Sequence

from affectflow.pipeline.corpora import splits
from affectflow.pipeline.corpora.readers.table.cells import given, one_name
from affectflow.pipeline.corpora.readers.table.options import TableOptions
from affectflow.records import SPLITS, Utterance
from affectflow.sheets.remedies import offer
from affectflow.sheets.sheet import Sheet

FIRST_NAMES = ("Na", "Nan")
UNKNOWN = "?"
DITTO = re.compile(
    r"""[-– ]*["'`´‘’“”„«»″〃^↑]+[-– ]*|(ditt?o|dto|idem|ibid|same|(same as|as|see) above|同上)\.?|do\.""",
    re.IGNORECASE,
)


def read_names(sheet: Sheet, unit: splits.SplitUnit, options: TableOptions) -> list[str | None]:
    names: list[str] = []
    for row in sheet.rows:
        repeats = DITTO.fullmatch(row[unit]) or (
            _is_gap(row[unit]) and options.blank_means.get(unit) == "above"
        )
        if repeats and names:
            names.append(names[-1])
        else:
            names.append("" if _is_gap(row[unit]) or row[unit] == UNKNOWN else row[unit])
    return [name or None for name in one_name(names)]


def refuse_gaps(sheet: Sheet, drawn: Sequence[Utterance], options: TableOptions) -> None:
    """Stop where a cell may stand for the name above it. `drawn` has the rows whose parts we choose."""
    units = [unit for unit in splits.UNITS if unit in sheet.columns and unit not in options.blank_means]
    if not units or not drawn:
        return
    needed = (options.folds or splits.DEFAULT_FOLDS) if options.split == "grouped" else len(SPLITS)
    groups, _ = splits.enough_groups(drawn, min(needed, len(drawn)))
    group_of = {row.id: number for number, group in enumerate(groups) for row in group}
    for unit in units:
        above = None
        for row in sheet.rows:
            if (group := group_of.get(row.identifier("id"))) is None:
                continue
            if not _is_gap(row[unit]):
                above = row
            elif above and (DITTO.fullmatch(row[unit]) or group != group_of[above.identifier("id")]):
                header, count = sheet.headers[unit], sum(_is_gap(other[unit]) for other in sheet.rows)
                raise row.error(
                    f"{header} is '{row[unit]}', and {count:,} of {len(sheet.rows):,} rows name no {unit}. "
                    f"If this is the {unit} of row {above.number}, a drawn split could put them in two "
                    f"parts. Name the {unit} in every row, with {UNKNOWN} where it is not known, or say "
                    "what the cells mean."
                    + offer(
                        ("If they repeat the row above, as merged cells do", options.blanks(unit, "above")),
                        (f"If a blank is an unknown {unit}", options.blanks(unit, "unknown")),
                        (f"If '{header}' is not the {unit}", options.ignoring(header)),
                    )
                )


def _is_gap(cell: str) -> bool:
    """R and pandas write the empty cells of a merged block as `NA`, so only a question mark is plain."""
    if cell == UNKNOWN or cell in FIRST_NAMES:
        return False
    return not given(cell) or not cell.strip("-–—._") or bool(DITTO.fullmatch(cell))
