"""Which part of which file each row of a user's table is."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from math import isclose
from statistics import median

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.remedies import offer
from affectflow.pipeline.corpora.sheet import Row, Sheet, column_name
from affectflow.pipeline.corpora.table_cells import given
from affectflow.pipeline.corpora.table_options import TableOptions
from affectflow.pipeline.corpora.tree import seconds
from affectflow.records import Media

TIMES = ("start", "end", "duration")
UNIT_SECONDS = {"s": 1.0, "minutes": 60.0, **dict.fromkeys(("ms", "msec", "milliseconds"), 0.001)}
HEADER_UNIT = re.compile(r"(?:_|start|end|time|duration)(ms|msec|milliseconds|minutes)$")
PLAUSIBLE_SECONDS = (0.05, 200.0)  # for the median clip; 200 of anything is a short clip in milliseconds
ROWS_PROBED = 15
OVERRUN_SECONDS = 1.0  # times are often rounded up to a whole second
DECIMALS = 9  # so that 0.1 + 0.2 is the 0.3 of a table that gives ends


def read_clips(sheet: Sheet, files: Sequence[str], options: TableOptions) -> list[Media]:
    """Each row's file, whether or not it exists, and span. A row that names no file has an empty path."""
    if "end" in sheet.columns and options.columns.get("duration"):
        raise AffectflowError(
            f"{sheet.path} gives both an end and a duration."
            + offer(("To go by the duration", options.ignoring(sheet.headers["end"])))
        )
    units = {name: _unit(sheet.headers.get(name, ""), options) for name in TIMES}
    clips = [_clip(row, file, units) for row, file in zip(sheet.rows, files, strict=True)]
    _refuse_ends_as_durations(sheet, clips, options)
    if options.time_unit is None:
        _refuse_other_unit(sheet, clips, options)
    elif options.time_unit != "s" and (usual := _median_length(clips)) < PLAUSIBLE_SECONDS[0]:
        raise AffectflowError(
            f"{sheet.path}: with `time_unit: {options.time_unit}`, the median clip lasts {usual:g} s. "
            "Correct the unit, or write the times with no thousands separator."
        )
    return clips


def refuse_shared_files(sheet: Sheet, clips: Sequence[Media], options: TableOptions) -> None:
    """Rows on one file need times, or each would get the others' speech too."""
    if options.shared_clips:
        return
    sharing = defaultdict(list)
    for row, clip in zip(sheet.rows, clips, strict=True):
        sharing[clip.path].append((row, given(row["start"]), clip.end is not None))
    for path, found in sharing.items():
        rows, starts, ends = zip(*found, strict=True)
        # The first row may leave out its start, and the last its end.
        whole = not all(start or end for _, start, end in found)
        if path and len(rows) > 1 and (whole or starts.count(False) > 1 or ends.count(False) > 1):
            bare = next(row for row, start, end in sorted(found, key=lambda f: f[1] + f[2]))
            other = next(row for row in rows if row is not bare)
            raise bare.error(
                f"it shares {bare['media']} with row {other.number}, and has no start and end to say which "
                "part is its own. Give each such row a `start` and an `end`."
                + offer(("If the rows are meant to share their sound and picture", {"shared_clips": True}))
            )


def _unit(header: str, options: TableOptions) -> float:
    if isinstance(options.time_unit, float):
        return options.time_unit
    stated = HEADER_UNIT.search(column_name(header))
    return UNIT_SECONDS[options.time_unit or (stated[1] if stated else "s")]


def _clip(row: Row, file: str, units: dict[str, float]) -> Media:
    def time(name: str) -> float | None:
        if not given(row[name]):
            return None
        if units[name] == 1 or not row.is_number(name):
            return row.seconds(name)
        return round(row.value(name) * units[name], DECIMALS)

    start, end = time("start") or 0.0, time("end")
    if start < 0:
        raise row.error(f"start is {row['start']}, which is before the recording begins.")
    if end is None and (duration := time("duration")) is not None:
        if duration <= 0:
            raise row.error(f"duration is {row['duration']}, so the clip is empty.")
        end = round(start + duration, DECIMALS)
    if end is not None and end <= start:
        raise row.error(f"end ({row['end']}) is not after start ({row['start'] or 0}).")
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
            )
        )


def _refuse_other_unit(sheet: Sheet, clips: Sequence[Media], options: TableOptions) -> None:
    timed = [clip for clip in clips if clip.path and (clip.start or clip.end)]
    probed = timed[:: -(-len(timed) // ROWS_PROBED) or 1]
    overruns = [_overruns(clip, found) for clip in probed if (found := seconds(clip)) is not None]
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


def _median_length(clips: Sequence[Media]) -> float:
    """Where no clip has an end, a length that raises no doubt."""
    return median([clip.end - clip.start for clip in clips if clip.path and clip.end] or [1.0])


def _overruns(clip: Media, found: float) -> bool:
    return found == 0 or (clip.end is not None and clip.end - clip.start > found + OVERRUN_SECONDS)
