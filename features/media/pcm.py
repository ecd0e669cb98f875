"""Samples as 16-bit integers."""

import numpy as np
from numpy.typing import NDArray

FULL_SCALE = 32767


def as_pcm(samples: NDArray[np.float32]) -> bytes:
    """Little-endian. A decoder can overshoot full scale, and that is clipped so that it does not wrap."""
    return (np.clip(samples, -1, 1) * FULL_SCALE).astype("<i2").tobytes()
