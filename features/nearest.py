"""Finding the nearest of some ordered positions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def nearest(ordered: NDArray[Any], wanted: NDArray[Any]) -> NDArray[np.intp]:
    """For each of `wanted`, the index of the nearest in `ordered`. Of two as near, it is the first."""
    return np.searchsorted((ordered[:-1] + ordered[1:]) / 2, wanted)
