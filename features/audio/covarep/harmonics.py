"""Each frame's harmonics, picked from its spectrum (McAulay and Quatieri, IEEE TASSP 1986)."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from affectflow.features.audio.covarep.compiled import kernel
from affectflow.features.audio.covarep.conventions import (
    NYQUIST,
    SAMPLE_RATE,
    TINY,
    Integers,
    Reals,
    rounded,
    sample_rows,
    wrap,
)
from affectflow.features.audio.covarep.pitch import LOWEST_HZ

SIZE = 4096  # points of the transform
WINDOW_PERIODS = 3
MOST_HARMONICS = NYQUIST // LOWEST_HZ
SILENCE = 5e-7  # the magnitude given to digital silence: about that of 16-bit rounding noise


@dataclass(frozen=True)
class Harmonics:
    """Of B frames. Harmonic k is at index k - 1, and the last is repeated to the end of its row."""

    log_spectrum: Reals
    """[B, SIZE / 2 + 1]"""
    log_amplitude: Reals
    phase: Reals
    """[B, harmonics]; the phase is that at the frame's centre."""
    count: Integers
    hz: Reals
    """[B]: the median spacing of the harmonics, which refines the pitch."""


def harmonic_count(hz: Integers) -> Integers:
    return rounded(NYQUIST / hz - 0.5)


def analyse_harmonics(samples: Reals, centres: Integers, hz: Integers) -> Harmonics:
    spectra = _spectra(samples, centres, hz)
    log_spectrum = np.log(np.maximum(np.abs(spectra), TINY))
    count = harmonic_count(hz)
    bins, log_amplitude = np.empty((2, len(hz), count.max()))
    _pick_peaks(log_spectrum, hz * SIZE / SAMPLE_RATE, count, bins, log_amplitude)

    rows, below = np.arange(len(hz))[:, None], np.minimum(bins.astype(np.int64), SIZE // 2 - 1)
    lower, upper = np.angle(spectra[rows, below]), np.angle(spectra[rows, below + 1])
    phase = lower + (bins - below) * wrap(upper - lower)

    # The repeats past a frame's last harmonic add gaps of zero, which are sorted first and skipped.
    gaps = np.sort(np.diff(bins, prepend=0), axis=1)
    spacing = sample_rows(gaps, gaps.shape[1] - (count[:, None] + 1) / 2)[:, 0]
    return Harmonics(log_spectrum, log_amplitude, phase, count, spacing * SAMPLE_RATE / SIZE)


def _spectra(samples: Reals, centres: Integers, hz: Integers) -> NDArray[np.complex128]:
    frames = np.zeros((len(centres), SIZE))
    halves = rounded(WINDOW_PERIODS / 2 * SAMPLE_RATE / hz)
    for frame, centre, half in zip(frames, centres.tolist(), halves.tolist(), strict=True):
        segment = samples[centre - half : centre + half + 1] * _window(half)
        frame[: half + 1], frame[-half:] = segment[half:], segment[:half]
        if not segment.any():
            frame[0] = SILENCE
    return fft.rfft(frames)


@cache
def _window(half: int) -> Reals:
    window = np.blackman(2 * half + 1)
    return window / window.sum()


@kernel("void(f8[:, ::1], f8[::1], i8[::1], f8[:, ::1], f8[:, ::1])")
def _pick_peaks(levels: Reals, spacings: Reals, counts: Integers, bins: Reals, heights: Reals) -> None:
    """Each harmonic gets the nearest peak within half a spacing, or else the spectrum at its own place."""
    for row in range(len(levels)):
        level, spacing = levels[row], spacings[row]
        for k in range(counts[row]):
            bins[row, k] = place = (k + 1) * spacing
            heights[row, k] = level[int(place + 0.5)]
            nearest = spacing / 2
            for b in range(max(int(place - nearest), 1), min(int(place + nearest) + 2, len(level) - 1)):
                left, top, right = level[b - 1], level[b], level[b + 1]
                if top > left and top >= right:
                    shift = (right - left) / (2 * ((top - left) + (top - right)))
                    if abs(b + shift - place) < nearest:
                        nearest = abs(b + shift - place)
                        bins[row, k], heights[row, k] = b + shift, top + (right - left) * shift / 4
        for k in range(counts[row], bins.shape[1]):
            bins[row, k], heights[row, k] = bins[row, k - 1], heights[row, k - 1]
