"""The span that each of a clip's evenly spaced frames stands for."""

import numpy as np
from numpy.typing import NDArray

from affectflow.features.media.audio import SAMPLE_RATE


def frame_spans(
    count: int, first_centre: float, hop: float, length: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Starts and ends in seconds, from positions in samples.

    A frame stands for the hop around its centre, and the outer two reach the clip's ends.
    """
    edges = np.clip(first_centre + (np.arange(count + 1) - 0.5) * hop, 0, length)
    edges[0], edges[-1] = 0, length
    return edges[:-1] / SAMPLE_RATE, edges[1:] / SAMPLE_RATE
