"""How far spans overlap."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def overlap(start: ArrayLike, end: ArrayLike, other_start: ArrayLike, other_end: ArrayLike) -> NDArray[Any]:
    """The length that two spans share, or the gap between them as a negative one. Arrays broadcast."""
    return np.minimum(end, other_end) - np.maximum(start, other_start)
