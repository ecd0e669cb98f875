"""Glottal closure instants by SEDREAMS (Drugman and Dutoit, Interspeech 2009).

A smoothed signal swings once per period. Each swing marks a span in which the residual peaks at closure.
"""

import numpy as np
from scipy import signal

from affectflow.features.audio.covarep.conventions import (
    SAMPLE_RATE,
    HighPass,
    Integers,
    Reals,
    convolved,
    rounded,
)
from affectflow.features.audio.covarep.pitch import HIGHEST_HZ, LOWEST_HZ, Pitch
from affectflow.features.spans import nearest

SMOOTHING_PERIODS = 1.7
STRONG_RESIDUAL = 0.4  # of its peak; samples above it show where in a swing the closures fall
SEARCH_REACH = 0.35  # of a swing's rise, on each side of that place
WITHOUT_DRIFT = HighPass(order=5, edge_hz=50)


def find_closures(samples: Reals, excitation: Reals, pitch: Pitch) -> Integers:
    """The closures in voiced frames, in order."""
    usable = pitch.hz[pitch.voiced & (pitch.hz > LOWEST_HZ) & (pitch.hz < HIGHEST_HZ)]
    if not len(usable):
        return np.zeros(0, np.int64)
    troughs, rises = _swings(samples, int(rounded(SAMPLE_RATE / np.median(usable))))
    if not len(troughs):
        return np.zeros(0, np.int64)

    strong = np.flatnonzero(excitation > STRONG_RESIDUAL)
    swing = nearest(troughs, strong)
    place = np.median((strong - troughs[swing]) / rises[swing]) if len(strong) else 0.0
    firsts = np.maximum(troughs + rounded((place - SEARCH_REACH) * rises), 0)
    lasts = np.minimum(troughs + rounded((place + SEARCH_REACH) * rises), len(samples) - 1)
    spans = zip(firsts.tolist(), lasts.tolist(), strict=True)
    peaks = np.array([a + excitation[a : b + 1].argmax() for a, b in spans if a <= b], np.int64)
    # COVAREP takes no closure outside its frames. A brief clip would be left with too few.
    outside = None if pitch.brief else 0
    return np.unique(peaks[np.interp(peaks, pitch.centres, pitch.voiced, outside, outside) >= 0.5])


def local_periods(closures: Integers) -> Integers:
    """The distance from the closure before. As in COVAREP, after a pause it spans the pause."""
    gaps = np.diff(closures)
    return np.concatenate([gaps[:1], gaps])


def _swings(samples: Reals, period: int) -> tuple[Integers, Integers]:
    """Each minimum of the mean-based signal, and its distance to the next maximum."""
    half = int(rounded(SMOOTHING_PERIODS * period / 2))
    smooth = convolved(samples, np.blackman(2 * half + 1))
    smooth[:half] = smooth[-half:] = 0
    smooth = WITHOUT_DRIFT(smooth)
    troughs, crests = signal.find_peaks(-smooth)[0], signal.find_peaks(smooth)[0]
    following = np.searchsorted(crests, troughs)
    paired = following < len(crests)
    return troughs[paired], crests[following[paired]] - troughs[paired]
