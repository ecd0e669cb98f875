"""Stopping at a column that is not read, and that could change the split or the clips.

A header can be in any language, so a column is judged by its cells. A header that we know can only clear it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.remedies import Remedy, offer
from affectflow.pipeline.corpora.sheet import Sheet
from affectflow.pipeline.corpora.table_cells import given, one_spelling, some
from affectflow.pipeline.corpora.table_columns import TableColumns
from affectflow.pipeline.corpora.table_options import TableOptions
from affectflow.records import SPLITS

TRAITS = "gender|sex|age|accent|ethnicity|language|lang"
RATINGS = (
    "label|rating|score|emotion|sentiment|polarity|valence|arousal|activation|dominance|intensity|"
    "confidence|agreement|vote|annotator|rater"
)
REMARKS = "note|comment|remark|description|translation|license|licence|quality"
QUALIFIER = r"(id|name|mean|std|sd|n|num|count|raw|original|\d+)"
# Headers that say that a column is none of ours: a trait, a further rating, a remark, or pandas's index.
BYSTANDER = re.compile(
    rf"(speaker_)?({TRAITS})|({QUALIFIER}_)?(({RATINGS}|{REMARKS})s?\d*_?)+{QUALIFIER}?|unnamed_0"
)
# A number or a clock time, with or without a unit, or a range of two: 1.5, 0:03, 1m30s, 2-4 s.
MOMENT = r"(?:[.,]?\d[\d.,:;]*+\s*+[^\W\d]{0,12}+\.?+\s*+)++"
TIME = re.compile(rf"[\[(+']?{MOMENT}(?:[-–>~]+\s*{MOMENT})?[\])]?")
MOST_SPLIT_VALUES = 5  # the three parts, blank, and one more
MOST_NAMED_FOLDS = 20


@dataclass(frozen=True)
class _Table:
    """What the columns that are read settle already."""

    open_times: Sequence[str]
    """Those of start, end and duration that would change the clips."""
    open_groups: Sequence[str]
    """Those of speaker, recording, split and fold that would change the split."""
    shares_files: bool
    together: Sequence[Sequence[str]]
    """Per row, each name that keeps it with other rows: its speaker, and its recording or file."""


def refuse_unread(
    columns: TableColumns, files: Sequence[str], options: TableOptions, draws_rows: bool
) -> None:
    """`files` has each row's file, or an empty name. `draws_rows`: we choose some of the parts."""
    table = _settled(columns.ours, files, options, draws_rows)
    sheet = columns.unread
    doubts = {
        name: roles
        for name in sheet.columns
        if not BYSTANDER.fullmatch(name) and (roles := _roles(name, [row[name] for row in sheet.rows], table))
    }
    if not doubts:
        return
    lines = [f"{sheet.path}: a column that is not read could change the split or the clips."]
    for name, roles in doubts.items():
        cells = some([row[name] for row in sheet.rows])
        lines.append(f"  '{sheet.headers[name]}' ({cells}) could be the {' or the '.join(roles)}.")
    headers = [sheet.headers[name] for name in doubts]
    neither = "If it is none of these" if len(headers) == 1 else "If they are none of these"
    remedies = [*_guesses(sheet, doubts, options), (neither, options.ignoring(*headers))]
    raise AffectflowError("\n".join(lines) + offer(*remedies))


def _settled(ours: Sheet, files: Sequence[str], options: TableOptions, draws_rows: bool) -> _Table:
    known = {*ours.columns, *options.columns}
    times = [] if "start" in known else ["start"]
    times += [] if {"end", "duration"} & known else ["end", "duration"]
    groups = [name for name in ("speaker", "recording") if draws_rows and name not in known]
    if options.split == "standard" and not {"split", "fold"} & set(ours.columns):
        groups += [name for name in ("split", "fold") if name not in known]
    speakers, recordings = ([row[name] for row in ours.rows] for name in ("speaker", "recording"))
    together = [one_spelling(speakers), recordings if "recording" in ours.columns else files]
    named = list(filter(None, files))
    return _Table(times if named else [], groups, len(set(named)) < len(named), together)


def _roles(name: str, cells: Sequence[str], table: _Table) -> list[str]:
    """What a column could be, the likeliest first."""
    values = one_spelling([cell if given(cell) else "" for cell in cells])
    times = list(table.open_times) if _could_be_times(name, values, table) else []
    groups = _groupings(values, table)
    whole = all(value.isdecimal() for value in values if value)
    return groups + times if whole and not table.shares_files else times + groups


def _could_be_times(name: str, values: Sequence[str], table: _Table) -> bool:
    filled = list(filter(None, values))
    if sum(bool(TIME.fullmatch(value)) for value in filled) <= len(filled) / 2:
        return False
    if table.shares_files:
        return True
    # A file of its own is not cut by a row's number, nor at one start for all rows.
    if len(set(values)) == 1:
        return "start" not in table.open_times
    if all(value.isdecimal() for value in values) and len(numbers := set(map(int, values))) == len(values):
        return name != "column_1" and max(numbers) - min(numbers) >= len(numbers)
    # A second or more below zero shows a scale of scores. A start may fall just before its recording.
    return not any(re.match(r"[-−][1-9]", value) for value in filled)


def _groupings(values: Sequence[str], table: _Table) -> list[str]:
    sizes = Counter(values)
    if len(sizes) < 2 or all(size == 1 for value, size in sizes.items() if value):
        return []
    numbered = all(value.isdecimal() for value in sizes if value)
    inside = [names for names in table.together if _decides(values, names)]
    if len(sizes) > len(SPLITS) and not numbered and any(_decides(names, values) for names in inside):
        return []  # It only names the speakers or the recordings again.
    could = {
        "speaker": not inside,
        "recording": not inside,
        "split": len(sizes) <= MOST_SPLIT_VALUES,
        "fold": numbered or len(sizes) <= MOST_NAMED_FOLDS,
    }
    roles = [role for role in table.open_groups if could[role]]
    # Most rows of a split are for training, and folds are counted from 0 or 1.
    counted = numbered and len(sizes) <= MOST_NAMED_FOLDS / 2 and bool({"0", "1"} & set(sizes))
    likeliest = "split" if max(sizes.values()) > len(values) / 2 else "fold" if counted else None
    return sorted(roles, key=lambda role: role != likeliest)


def _decides(values: Sequence[str], names: Sequence[str]) -> bool:
    """Whether all rows that share a value also share a name."""
    found = defaultdict(set)
    for position, (value, name) in enumerate(zip(values, names, strict=True)):
        if given(value):
            found[value].add(name if given(name) else position)
    return all(len(shared) == 1 for shared in found.values())


def _guesses(sheet: Sheet, doubts: Mapping[str, Sequence[str]], options: TableOptions) -> Iterator[Remedy]:
    """Every reading of one column; of several columns, the likeliest reading of them all."""
    if len(doubts) == 1:
        readings = [{role: name} for name, roles in doubts.items() for role in roles]
    else:
        reading: dict[str, str] = {}
        for name, roles in doubts.items():
            closed = {*reading, *(["duration"] if "end" in reading else [])}
            if role := next((role for role in roles if role not in closed), None):
                reading[role] = name
        readings = [reading]
        if {"start", "end"} <= set(reading):
            readings.append({"duration" if role == "end" else role: name for role, name in reading.items()})
    for reading in readings:
        headers = {role: sheet.headers[name] for role, name in reading.items()}
        when = " and ".join(f"'{header}' is the {role}" for role, header in headers.items())
        yield f"If {when}", options.mapping(**headers)
