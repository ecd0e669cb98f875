"""Two measures of breathiness from an octave bank of wavelets.

MDQ: Kane and Gobl, IEEE TASLP 2013. peakSlope: Kane and Gobl, Interspeech 2011.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from affectflow.features.audio.covarep.conventions import HOP, TINY, Integers, Reals, convolved, rounded

REACH = 9  # standard deviations, past which a wavelet is below rounding error
DISPERSION_SCALES = range(2, 7)  # scale i is centred on 8000 / 2^i Hz
DISPERSION_REACH = 0.2  # periods on each side of a closure
SLOPE_SCALES = range(6, -1, -1)
SLOPE_HOPS = 4  # in one frame


def maxima_dispersion(excitation: Reals, closures: Integers, periods: Integers) -> Reals:
    """MDQ: how far the bands' peaks lie from each closure, in periods. NaN too near the clip's ends."""
    inside = (closures >= periods) & (closures + periods < len(excitation))
    reach = rounded(DISPERSION_REACH * periods[inside])
    spans = list(zip((closures[inside] - reach).tolist(), (2 * reach + 1).tolist(), strict=True))
    offsets = []
    for scale in DISPERSION_SCALES:
        band = _band(excitation, scale)
        offsets.append([band[first : first + length].argmax() for first, length in spans] - reach)
    result = np.full(len(closures), np.nan)
    # COVAREP measures from the sample before the closure.
    result[inside] = np.abs(np.array(offsets) + 1).mean(axis=0) / periods[inside]
    return result


def peak_slope(samples: Reals) -> tuple[Integers, Reals]:
    """The frames' centres, and the slope of the bands' log peak amplitudes against their octave."""
    levels = np.log10([np.maximum(_frame_peaks(_band(samples, scale)), TINY) for scale in SLOPE_SCALES])
    steps = np.arange(len(levels)) - (len(levels) - 1) / 2
    slopes = np.where(_frame_peaks(samples) > 0, steps @ levels / (steps @ steps), 0)
    return HOP * (SLOPE_HOPS // 2 + np.arange(len(slopes))), slopes


def _band(samples: Reals, scale: int) -> Reals:
    time = np.arange(-REACH * 2**scale, REACH * 2**scale + 1) / 2**scale
    return convolved(samples, -np.cos(np.pi * time) * np.exp(-(time**2) / 2))


def _frame_peaks(samples: Reals) -> Reals:
    hops = np.abs(samples[: len(samples) // HOP * HOP]).reshape(-1, HOP).max(axis=1)
    return sliding_window_view(hops, SLOPE_HOPS).max(axis=1)
