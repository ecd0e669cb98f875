"""The order in which the rows of each recording were spoken."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from affectflow.records import Utterance

NUMBER = re.compile(r"(\d+)")


def with_positions(rows: Sequence[Utterance]) -> list[Utterance]:
    """Each recording's rows count from 0. They have no position where nothing shows their order."""
    recordings = defaultdict(list)
    for row in rows:
        if row.recording:
            recordings[row.recording].append(row)
    places = {row.id: n for alike in recordings.values() for n, row in enumerate(_in_order(alike))}
    return [replace(row, position=places.get(row.id)) for row in rows]


def _in_order(rows: Sequence[Utterance]) -> list[Utterance]:
    parts = {
        row.id: [int(part) if n % 2 else part for n, part in enumerate(NUMBER.split(row.id))] for row in rows
    }
    ordered = sorted(rows, key=lambda row: (parts[row.id], row.id))
    starts = {row.position for row in rows}
    if len(starts) > 1 and None not in starts:
        return sorted(ordered, key=lambda row: row.position or 0)
    # Where two numbers vary, one may be a speaker's or a take's.
    if len(set(map(len, parts.values()))) > 1:
        return []
    varying = [n for n, cells in enumerate(zip(*parts.values(), strict=True)) if len(set(cells)) > 1]
    return ordered if len(rows) == 1 or (len(varying) == 1 and varying[0] % 2) else []
