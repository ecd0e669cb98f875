"""Which part of which file each row of a user's table is."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from math import inf, isclose
from statistics import median

from affectflow.errors import AffectflowError
from affectflow.features.spans import overlap
from affectflow.pipeline.corpora.parsing.tree import seconds
from affectflow.pipeline.corpora.readers.table.cells import given
from affectflow.pipeline.corpora.readers.table.options import TableOptions
from affectflow.records import Media
from affectflow.sheets.remedies import Remedy, offer
from affectflow.sheets.sheet import Row, Sheet, column_name

TIMES = ("start", "end", "duration")
UNIT_SECONDS = {"s": 1.0, "minutes": 60.0, **dict.fromkeys(("ms", "msec", "milliseconds"), 0.001)}
HEADER_UNIT = re.compile(r"(?:_|start|end|time|duration)(ms|msec|milliseconds|minutes)$")
PLAUSIBLE_SECONDS = (0.05, 200.0)  # for the median clip; 200 of anything is a short clip in milliseconds
ROWS_PROBED = 15
OVERRUN_SECONDS = 1.0  # times are often rounded up to a whole second
# Smaller numbers would trim too little to be worth listing: about half a second, and a tenth.
FEWEST_FRAMES, FEWEST_MILLISECONDS = 15, 100
MOST_FRAMES_A_SECOND, MOST_SAMPLES_A_SECOND = 120, 48_000
LENGTH_SLACK_SECONDS = 0.1  # between two programs' lengths for one file
DECIMALS = 9  # so that 0.1 + 0.2 is the 0.3 of a table that gives ends


def read_clips(sheet: Sheet, files: Sequence[str], options: TableOptions) -> list[Media]:
    """Each row's file, whether or not it exists, and span. A row that names no file has an empty path."""
    if "end" in sheet.columns and options.columns.get("duration"):
        raise AffectflowError(
            f"{sheet.path} gives both an end and a duration."
            + offer(("To go by the duration", options.ignoring(sheet.headers["end"])))
        )
    units = {name: _unit(sheet.headers.get(name, ""), options) for name in TIMES}
    clips = [_clip(row, file, units, options) for row, file in zip(sheet.rows, files, strict=True)]
    _refuse_ends_as_durations(sheet, clips, options)
    if options.time_unit is None:
        _refuse_other_unit(sheet, clips, options)
    elif options.time_unit != "s" and (usual := _median_length(clips)) < PLAUSIBLE_SECONDS[0]:
        raise AffectflowError(
            f"{sheet.path}: with `time_unit: {options.time_unit}`, the median clip lasts {usual:g} s. "
            "Correct the unit, or write the times with no thousands separator."
            + offer(_not_times(sheet, TIMES, options))
        )
    return clips


def refuse_shared_files(sheet: Sheet, clips: Sequence[Media], options: TableOptions) -> None:
    """Rows on one file need times, or each would get the others' speech too."""
    sharing = defaultdict(list)
    for row, clip in zip(sheet.rows, clips, strict=True):
        sharing[clip.path].append((row, clip))
    for path, found in sharing.items():
        if path and len(found) > 1:
            if not options.shared_clips:
                _refuse_no_spans(found)
            _refuse_open_spans(found, options)


def cannot_cut(sheet: Sheet, column: str, files: Sequence[str]) -> bool:
    """Whether the files' lengths show that a column holds no times within them, in any usual unit."""
    try:
        cells = [
            (row.seconds(column), Media(file))
            for row, file in zip(sheet.rows, files, strict=True)
            if file and given(row[column])
        ]
    except AffectflowError:
        return False
    probed = [(value, length) for value, clip in _probed(cells) if (length := seconds(clip))]
    if not probed:
        return False
    whole = all(value.is_integer() for value, _ in cells)
    slack = 0.5 if whole else LENGTH_SLACK_SECONDS
    # Every row is compared, since a column of ends may trim only a few.
    if all(abs(value - (seconds(clip) or value)) <= slack for value, clip in cells):
        return True
    most = max(value for value, _ in cells)
    rate = MOST_FRAMES_A_SECOND if whole and most >= FEWEST_FRAMES else 1
    if most >= FEWEST_MILLISECONDS:
        rate = MOST_SAMPLES_A_SECOND if whole else 1000
    return sum(value / rate > length + OVERRUN_SECONDS for value, length in probed) > len(probed) / 2


def _blank_times(row: Row, clip: Media) -> list[str]:
    return ["start"] * (not given(row["start"])) + ["end"] * (clip.end is None)


def _refuse_no_spans(sharing: Sequence[tuple[Row, Media]]) -> None:
    blanks = [time for row, clip in sharing for time in _blank_times(row, clip)]
    bare, clip = max(sharing, key=lambda pair: len(_blank_times(*pair)))
    # The first row may leave out its start, and the last its end.
    if len(_blank_times(bare, clip)) > 1 or len(blanks) > len(set(blanks)):
        other = next(row for row, _ in sharing if row is not bare)
        raise bare.error(
            f"it shares {bare['media']} with row {other.number}, and has no start and end to say which "
            "part is its own. Give each such row a `start` and an `end`."
            + offer(("If the rows are meant to share their sound and picture", {"shared_clips": True}))
        )


def _refuse_open_spans(sharing: Sequence[tuple[Row, Media]], options: TableOptions) -> None:
    """A blank time stands for the file's edge, which is not meant if another row lies on the way."""
    for row, clip in sharing:
        if len(blank := _blank_times(row, clip)) != 1:
            continue
        for other, its in sharing:
            shared = overlap(clip.start, clip.end or inf, its.start, its.end or inf)
            if shared > 0 and blank[0] not in _blank_times(other, its):
                raise row.error(
                    f"it has no {blank[0]}, so its clip would reach the {blank[0]} of {row['media']} and "
                    f"overlap that of row {other.number}. Fill in its {blank[0]}."
                    + offer(_not_times(row.sheet, TIMES, options))
                )


def _not_times(sheet: Sheet, names: Sequence[str], options: TableOptions) -> Remedy:
    headers = [sheet.headers[name] for name in names if name in sheet.columns]
    return f"If the clips are not to be cut by {' and '.join(headers)}", options.ignoring(*headers)


@contextmanager
def _or_ignore(sheet: Sheet, names: Sequence[str], options: TableOptions) -> Iterator[None]:
    """A header such as `StartTime` may also be over the time of day."""
    try:
        yield
    except AffectflowError as error:
        raise AffectflowError(f"{error}{offer(_not_times(sheet, names, options))}") from None


def _unit(header: str, options: TableOptions) -> float:
    if isinstance(options.time_unit, float):
        return options.time_unit
    stated = HEADER_UNIT.search(column_name(header))
    return UNIT_SECONDS[options.time_unit or (stated[1] if stated else "s")]


def _clip(row: Row, file: str, units: dict[str, float], options: TableOptions) -> Media:
    def time(name: str) -> float | None:
        if not given(row[name]):
            return None
        if units[name] == 1 or not row.is_number(name):
            return row.seconds(name)
        return round(row.value(name) * units[name], DECIMALS)

    with _or_ignore(row.sheet, TIMES, options):
        if (start := time("start") or 0.0) < 0:
            raise row.error(f"start is {row['start']}, which is before the recording begins.")
    with _or_ignore(row.sheet, ["end"], options):
        end = time("end")
    with _or_ignore(row.sheet, ["duration"], options):
        if end is None and (duration := time("duration")) is not None:
            if duration <= 0:
                raise row.error(f"duration is {row['duration']}, so the clip is empty.")
            end = round(start + duration, DECIMALS)
    if end is not None and end <= start:
        raise row.error(
            f"end ({row['end']}) is not after start ({row['start'] or 0})."
            + offer(_not_times(row.sheet, TIMES, options))
        )
    return Media(file, start, end)


def _refuse_ends_as_durations(sheet: Sheet, clips: Sequence[Media], options: TableOptions) -> None:
    if "duration" not in sheet.columns or "end" in sheet.columns or "duration" in options.columns:
        return
    # From a start of zero, an end and a duration are the same.
    pairs = [(a, b) for a, b in pairwise(clips) if a.path == b.path and 0 < a.start < b.start]
    if len(pairs) > 1 and all(a.end and isclose(a.end - a.start, b.start) for a, b in pairs):
        header = sheet.headers["duration"]
        raise AffectflowError(
            f"{sheet.path}: each row's {header} is the next row's start, as if the column held the ends."
            + offer(
                ("If it holds the ends", options.mapping(end=header)),
                ("If it holds durations, and the clips overlap", options.mapping(duration=header)),
                _not_times(sheet, ["duration"], options),
            )
        )


def _refuse_other_unit(sheet: Sheet, clips: Sequence[Media], options: TableOptions) -> None:
    timed = [clip for clip in clips if clip.path and (clip.start or clip.end)]
    overruns = [_overruns(clip, found) for clip in _probed(timed) if (found := seconds(clip)) is not None]
    usual = _median_length(clips)
    if sum(overruns) > len(overruns) / 2:
        fault = "most rows run past the end of their files"
    elif usual < PLAUSIBLE_SECONDS[0] or (usual > PLAUSIBLE_SECONDS[1] and not overruns):
        fault = f"the median clip lasts {usual:g} s"
    else:
        return
    headers = [sheet.headers[name] for name in TIMES if name in sheet.columns]
    raise AffectflowError(
        f"{sheet.path}: by {' and '.join(headers)}, {fault}."
        + offer(
            ("If the times are in milliseconds", {"time_unit": "ms"}),
            (
                "If they are in another unit, its length in seconds, as for 25 frames a second",
                {"time_unit": 0.04},
            ),
            ("If each file is already cut to its row", options.ignoring(*headers)),
            ("If they are in seconds, and right", {"time_unit": "s"}),
        )
    )


def _probed[T](clips: Sequence[T]) -> Sequence[T]:
    return clips[:: -(-len(clips) // ROWS_PROBED) or 1]


def _median_length(clips: Sequence[Media]) -> float:
    """Where no clip has an end, a length that raises no doubt."""
    return median([clip.end - clip.start for clip in clips if clip.path and clip.end] or [1.0])


def _overruns(clip: Media, found: float) -> bool:
    return found == 0 or (clip.end is not None and clip.end - clip.start > found + OVERRUN_SECONDS)
