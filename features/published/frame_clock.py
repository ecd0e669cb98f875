"""Which frames of an unaligned pickle are a row's own, and when they are. The file holds no times."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from affectflow.features.published.layouts import PickledPart

# The rates of the MOSEI release serve as a nominal clock. The first stream that a row has sets its length.
NOMINAL_HZ = {"vision": 15.0, "audio": 20.0}
SAMPLED_ROWS = 200
# Videos of 24 and of 30 frames a second differ by less, so a stream this much shorter has lost frames.
WHOLE_SHARE = 0.75
STEADY_WITHIN = 0.1  # of the usual ratio of audio frames to vision frames


@dataclass(frozen=True)
class Placed:
    """A stream's own frames, and the seconds that they cover."""

    frames: slice
    start: float
    end: float


def filled_span(filled: NDArray[np.bool_]) -> slice:
    steps = np.flatnonzero(filled).tolist()
    return slice(steps[0], steps[-1] + 1) if steps else slice(0, 0)


class FrameClock:
    def __init__(self, parts: Iterable[PickledPart], modalities: Sequence[str]) -> None:
        rows = [(part, row) for part in parts for row in range(len(part["id"]))]
        sample = rows[:: -(-len(rows) // SAMPLED_ROWS)]
        self._rates = {modality: rate for modality, rate in NOMINAL_HZ.items() if modality in modalities}
        self._padded_first = {
            modality: sum(
                int(p[modality][row, -1].any()) - int(p[modality][row, 0].any()) for p, row in sample
            )
            > 0
            for modality in self._rates
        }
        spans = [self._spans(part, row) for part, row in sample]
        ratios = np.array([_count(s["audio"]) / _count(s["vision"]) for s in spans if len(s) > 1])
        usual = float(np.median(ratios)) if len(ratios) else 1.0
        # Only where the two streams keep a steady ratio can one tell that the other was cut short.
        self._steady = 2 * (abs(ratios / usual - 1) <= STEADY_WITHIN).sum() > len(ratios)
        if self._steady:
            self._rates["audio"] = usual * self._rates["vision"]

    def place(self, part: PickledPart, row: int) -> dict[str, Placed]:
        """The row's streams that are not all zero, on one clock."""
        spans = self._spans(part, row)
        seconds = {modality: _count(span) / self._rates[modality] for modality, span in spans.items()}
        least = WHOLE_SHARE * max(seconds.values(), default=0) if self._steady else 0
        whole = [modality for modality in spans if seconds[modality] >= least]
        placed = {}
        for modality, span in spans.items():
            duration = seconds[whole[0]]
            length = duration if modality in whole else seconds[modality]
            start = duration - length if self._padded_first[modality] else 0.0
            placed[modality] = Placed(span, start, start + length)
        return placed

    def _spans(self, part: PickledPart, row: int) -> dict[str, slice]:
        """MMSA's lengths stop at the first frame of zeros, as with no face, so a row may be longer."""
        spans = {}
        for modality in self._rates:
            steps, lengths = part[modality].shape[1], part.get(f"{modality}_lengths")
            filled = filled_span(part[modality][row].any(axis=1))
            stated = 0 if lengths is None else min(int(lengths[row]), steps)
            if filled.stop and self._padded_first[modality]:
                spans[modality] = slice(min(filled.start, steps - stated), steps)
            elif filled.stop:
                spans[modality] = slice(0, max(filled.stop, stated))
        return spans


def _count(span: slice) -> int:
    return span.stop - span.start
