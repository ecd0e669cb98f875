"""Which starts of a user's table are times in a recording, and so give its rows an order."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf

from affectflow.pipeline.corpora.readers.table.cells import given
from affectflow.records import Media, Utterance
from affectflow.sheets.sheet import Sheet


def with_starts(rows: Sequence[Utterance], sheet: Sheet, clips: Sequence[Media]) -> list[Utterance]:
    """A blank start is a time only in a file that several rows share, where it is the file's start."""
    users, recordings = Counter(clip.path for clip in clips if clip.path), defaultdict(list)
    for row, clip in zip(rows, clips, strict=True):
        recordings[row.recording].append(clip)

    def only_trim(own: Sequence[Media]) -> bool:
        spans = sorted((clip.start, clip.end or inf) for clip in own)
        return all(users[clip.path] == 1 for clip in own) and any(a[1] > b[0] for a, b in pairwise(spans))

    trimmed = {name for name, own in recordings.items() if only_trim(own)}
    return [
        replace(row, position=clip.start)
        if row.recording not in trimmed and (given(cells["start"]) or users[clip.path] > 1)
        else row
        for row, cells, clip in zip(rows, sheet.rows, clips, strict=True)
    ]
