"""Pitch and voicing by summation of residual harmonics (Drugman and Alwan, Interspeech 2011).

A candidate scores the residual's spectrum at its harmonics, less the spectrum midway between them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from affectflow.features.audio.covarep.conventions import (
    HOP,
    SAMPLE_RATE,
    TINY,
    Booleans,
    Integers,
    Reals,
    blocks,
    rounded,
)
from affectflow.features.audio.covarep.prediction import WINDOW, residual

LOWEST_HZ, HIGHEST_HZ = 50, 500
NO_WINNER_HZ = 1  # COVAREP's F0 where no candidate scores above zero
STAND_IN_HZ = 100  # the pitch at which a frame that has none is analysed
ORDER = 12
FIRST_CENTRE, FRAME = 800, 1598  # samples
FULL_FRAMES = 73  # the fewest that COVAREP can smooth into HMPDM; with fewer it gives no output
SURE_SCORE = 0.1  # frames above it give the speaker's range
VOICED_SCORE, STRICT_VOICED_SCORE = 0.07, 0.085
STRICT_SPREAD = 0.05  # the strict threshold holds where the scores' standard deviation is larger

CANDIDATES = np.arange(LOWEST_HZ, HIGHEST_HZ + 1)
# Bins are 1 Hz apart, and COVAREP reads each one bin low.
HARMONIC_BINS = np.outer([1, 2, 3, 4, 5], CANDIDATES) - 1
VALLEY_BINS = rounded(np.outer([1.5, 2.5, 3.5, 4.5], CANDIDATES)) - 1
TAPER = np.blackman(FRAME)


@dataclass(frozen=True)
class Pitch:
    """One value per 10 ms frame."""

    centres: Integers
    hz: Integers
    """The best candidate, voiced or not; 0 in digital silence."""
    voiced: Booleans
    silent: Booleans

    @property
    def brief(self) -> bool:
        return len(self.centres) < FULL_FRAMES

    @property
    def analysis_hz(self) -> Integers:
        return np.where(self.hz < LOWEST_HZ, STAND_IN_HZ, self.hz)


def frame_centres(length: int) -> Integers:
    return np.arange(FIRST_CENTRE, length - FRAME // 2 + 1, HOP)


def track_pitch(samples: Reals) -> Pitch:
    centres = frame_centres(len(samples))
    silent = np.count_nonzero(sliding_window_view(samples != 0, WINDOW)[centres - WINDOW // 2], axis=1) == 0
    frames = sliding_window_view(residual(samples, ORDER), FRAME)[::HOP][: len(centres)]
    scores = np.empty((len(centres), len(CANDIDATES)), np.float32)
    for block in blocks(len(centres)):
        scores[block] = _scores(frames[block])
    scores[silent] = 0

    hz, score = _best(scores, LOWEST_HZ, HIGHEST_HZ)
    if (score > SURE_SCORE).any():
        median = np.median(hz[score > SURE_SCORE])
        hz, score = _best(scores, max(LOWEST_HZ, int(rounded(median / 2))), int(rounded(2 * median)))
    heard = score[~silent]
    strict = len(heard) > 1 and heard.std(ddof=1) > STRICT_SPREAD
    voiced = score > (STRICT_VOICED_SCORE if strict else VOICED_SCORE)
    return Pitch(centres, np.where(silent, 0, hz), voiced, silent)


def _scores(frames: Reals) -> Reals:
    """[B, candidates] from residual frames [B, FRAME]."""
    tapered = frames * TAPER
    tapered -= tapered.mean(axis=1, keepdims=True)
    # By Parseval's theorem this gives the half spectrum unit norm, so its upper part need not be read.
    nyquist = tapered[:, ::2].sum(axis=1) - tapered[:, 1::2].sum(axis=1)
    norm = np.sqrt((SAMPLE_RATE * np.vecdot(tapered, tapered) - nyquist**2) / 2)
    tapered /= np.maximum(norm, TINY)[:, None]
    spectra = fft.rfft(tapered.astype(np.float32), SAMPLE_RATE)
    magnitude = np.abs(spectra[:, : HARMONIC_BINS.max() + 1]).T.copy()
    return (magnitude[HARMONIC_BINS].sum(axis=0) - magnitude[VALLEY_BINS].sum(axis=0)).T


def _best(scores: Reals, lowest: int, highest: int) -> tuple[Integers, Reals]:
    allowed = scores[:, lowest - LOWEST_HZ : highest - LOWEST_HZ + 1]
    score = np.maximum(allowed.max(axis=1), 0)
    return np.where(score > 0, lowest + allowed.argmax(axis=1), NO_WINNER_HZ), score
