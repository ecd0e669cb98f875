"""Stopping at a column that is not read, and that could change the split or the clips.

A header can be in any language, so a column is judged by its cells. A header that we know settles a doubt.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.readers.table.cells import given, one_name, some
from affectflow.pipeline.corpora.readers.table.columns import TableColumns
from affectflow.pipeline.corpora.readers.table.names import read_names
from affectflow.pipeline.corpora.readers.table.options import TableOptions
from affectflow.pipeline.corpora.readers.table.spans import cannot_cut
from affectflow.pipeline.corpora.splits import UNITS
from affectflow.records import SPLITS
from affectflow.sheets.remedies import Remedy, offer
from affectflow.sheets.sheet import Sheet, column_name

TRAITS = "gender|sex|age|accent|ethnicity|language|lang"
RATINGS = (
    "label|rating|score|emotion|sentiment|polarity|valence|arousal|activation|dominance|intensity|"
    "confidence|agreement|vote|annotator|rater|annotation|prediction|probability|"
    "happy|happiness|joy|sad|sadness|angry|anger|fear|fearful|disgust|disgusted|surprise|surprised|"
    "contempt|calm|excited|frustrated|neutral|positive|negative|sarcasm|humou?r"
)
REMARKS = "note|comment|remark|description|translation|license|licence|quality"
QUALIFIER = r"(id|name|mean|avg|std|sd|n|num|count|raw|original|[tavm]|text|audio|vision|visual|\d+)"
COUNTS = "(word|token|char|character|syllable|face|channel|speaker)"
MEASURES = (
    rf"(n|num|nb|(number|no)_of)_?{COUNTS}s|{COUNTS}_?count|words|tokens|(text|transcript)_?len(gth)?|"
    r"((video|audio)_)?(fps|(frame|sample|sampling|bit)_?rate|width|height|resolution|channels|codec|format)|"
    r"(file_?)?size(_(bytes|kb|mb))?|bytes|snr|loudness|pitch|wpm"
)
# Headers that say that a column is none of ours: a trait, a rating, a remark, a measure or an index.
BYSTANDER = re.compile(
    rf"(speaker_)?({TRAITS})(_(m_f|f_m|years|group))?|{MEASURES}|unnamed_0|"
    rf"({QUALIFIER}_)?(({RATINGS}|{REMARKS})s?\d*_?)+{QUALIFIER}?"
)
# A number or a clock time, with or without a unit, or a range of two: 1.5, 0:03, 1m30s, 2-4 s.
MOMENT = r"(?:[.,]?\d[\d.,:;]*+\s*+[^\W\d]{0,12}+\.?+\s*+)++"
TIME = re.compile(rf"[\[(+']?{MOMENT}(?:[-–>~]+\s*{MOMENT})?[\])]?")
TIME_HEADER = re.compile(r"(^|_)(start|begin|onset|offset|end|stop)(time)?(_|$)")
MOST_SPLIT_VALUES = 5  # the three parts, blank, and one more
MOST_NAMED_FOLDS = 20
MOST_NAME_WORDS = 3


@dataclass(frozen=True)
class _Table:
    """What the columns that are read settle already."""

    open_times: Sequence[str]
    """Those of start, end and duration that would change the clips."""
    open_groups: Sequence[str]
    """Those of speaker, recording, split and fold that would change the split."""
    files: Sequence[str]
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
        if not BYSTANDER.fullmatch(name) and (roles := _roles(sheet, name, table))
    }
    if not doubts:
        return
    lines = [f"{sheet.path}: a column that is not read could change the split or the clips."]
    for name, roles in doubts.items():
        cells = some([row[name] for row in sheet.rows])
        lines.append(f"  '{sheet.headers[name]}' ({cells}) could be the {' or the '.join(roles)}.")
    headers = [sheet.headers[name] for name in doubts]
    neither = "If it is none of these" if len(headers) == 1 else "If they are none of these"
    remedies = [*_guesses(columns, doubts, options), (neither, options.ignoring(*headers))]
    raise AffectflowError("\n".join(lines) + offer(*remedies))


def _settled(ours: Sheet, files: Sequence[str], options: TableOptions, draws_rows: bool) -> _Table:
    known = {*ours.columns, *options.columns}
    times = [] if "start" in known else ["start"]
    times += [] if {"end", "duration"} & known else ["end", "duration"]
    speakers, recordings = ([name or "" for name in read_names(ours, unit, options)] for unit in UNITS)
    # Too few speakers cannot be kept apart, and may be roles. `Subject` may be a topic.
    enough = len(set(speakers) - {""}) >= len(SPLITS)
    if "speaker" not in options.columns and not (
        enough and column_name(ours.headers["speaker"]) == "speaker"
    ):
        known.discard("speaker")
    groups: list[str] = [name for name in UNITS if draws_rows and name not in known]
    if options.split == "standard" and not {"split", "fold"} & set(ours.columns):
        groups += [name for name in ("split", "fold") if name not in known]
    together = [*[speakers] * enough, recordings if "recording" in ours.columns else files]
    named = list(filter(None, files))
    return _Table(times if named else [], groups, files, len(set(named)) < len(named), together)


def _roles(sheet: Sheet, name: str, table: _Table) -> list[str]:
    """What a column could be, the likeliest first."""
    values = one_name([row[name] if given(row[name]) else "" for row in sheet.rows])
    times = list(table.open_times) if _could_be_times(name, values, table) else []
    if times and not table.shares_files and cannot_cut(sheet, name, table.files):
        times = []
    groups = _groupings(_unmerged(values), table)
    whole = all(value.isdecimal() for value in values if value)
    return groups + times if whole and not table.shares_files else times + groups


def _could_be_times(name: str, values: Sequence[str], table: _Table) -> bool:
    filled = list(filter(None, values))
    if sum(bool(TIME.fullmatch(value)) for value in filled) <= len(filled) / 2:
        return False
    if table.shares_files:
        return True
    # A file of its own is not cut by a row's number, and seldom at one start for all rows.
    if len(set(values)) == 1:
        return "start" not in table.open_times or bool(TIME_HEADER.search(name))
    if all(value.isdecimal() for value in values) and len(numbers := set(map(int, values))) == len(values):
        return name != "column_1" and max(numbers) - min(numbers) >= len(numbers)
    # A second or more below zero shows a scale of scores. A start may fall just before its recording.
    return not any(re.match(r"[-−][1-9]", value) for value in filled)


def _unmerged(values: Sequence[str]) -> Sequence[str]:
    """Where the cells could be names that each head a block of rows, the name of each row's block."""
    names = list(filter(None, values))
    short = all(len(name.split()) <= MOST_NAME_WORDS for name in names)
    if values[0] and short and len(SPLITS) <= len(names) == len(set(names)) <= len(values) * 2 / 3:
        return [names[count - 1] for count in accumulate(int(bool(value)) for value in values)]
    return values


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


def _guesses(
    columns: TableColumns, doubts: Mapping[str, Sequence[str]], options: TableOptions
) -> Iterator[Remedy]:
    """Every reading of one column; of several columns, the likeliest reading of them all."""
    sheet, present = columns.unread, columns.ours.headers.get("speaker")
    speakers = [name for name, roles in doubts.items() if "speaker" in roles]
    if present:
        for header in map(sheet.headers.__getitem__, speakers):
            lines = options.ignoring(present) | options.mapping(speaker=header)
            yield f"If '{header}' is the speaker, and '{present}' is not", lines
        doubts = {name: [role for role in roles if role != "speaker"] for name, roles in doubts.items()}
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
        if not present:
            readings += [{"speaker": name} for name in speakers if name != reading.get("speaker")]
    for reading in filter(None, readings):
        headers = {role: sheet.headers[name] for role, name in reading.items()}
        when = " and ".join(f"'{header}' is the {role}" for role, header in headers.items())
        yield f"If {when}", options.mapping(**headers)
