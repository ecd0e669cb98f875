"""Spans and positions on one axis: how far they overlap, and which is nearest."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from affectflow.records import Frames

# In the `info` of frames whose clip has no known length: "own" if they came with times, and else "none".
CLOCK = "clock"


def overlap(start: ArrayLike, end: ArrayLike, other_start: ArrayLike, other_end: ArrayLike) -> NDArray[Any]:
    """The length that two spans share, or the gap between them as a negative one. Arrays broadcast."""
    return np.minimum(end, other_end) - np.maximum(start, other_start)


def nearest(ordered: NDArray[Any], wanted: NDArray[Any]) -> NDArray[np.intp]:
    """For each of `wanted`, the index of the nearest in `ordered`. Of two as near, it is the first."""
    return np.searchsorted((ordered[:-1] + ordered[1:]) / 2, wanted)


def stretched(frames: Frames, duration: float) -> Frames:
    """With times that end at `duration`."""
    factor = duration / frames.end[-1]
    return replace(frames, start=frames.start * factor, end=frames.end * factor)
