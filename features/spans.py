"""Spans and positions on one axis: how far they overlap, and which is nearest."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def overlap(start: ArrayLike, end: ArrayLike, other_start: ArrayLike, other_end: ArrayLike) -> NDArray[Any]:
    """The length that two spans share, or the gap between them as a negative one. Arrays broadcast."""
    return np.minimum(end, other_end) - np.maximum(start, other_start)


def nearest(ordered: NDArray[Any], wanted: NDArray[Any]) -> NDArray[np.intp]:
    """For each of `wanted`, the index of the nearest in `ordered`. Of two as near, it is the first."""
    return np.searchsorted((ordered[:-1] + ordered[1:]) / 2, wanted)
