"""The features that the acoustic model was trained on, by its `feat.params` and Sphinx's defaults."""

from functools import cache

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from affectflow.features.media.audio import SAMPLE_RATE
from affectflow.features.media.pcm import FULL_SCALE
from affectflow.features.timing.hmm.model import CEPSTRA, Singles

HOP, WINDOW, FFT_SIZE = 160, 410, 512  # samples
PRE_EMPHASIS = 0.97
BANDS, LOWEST, HIGHEST = 25, 130, 6800  # Hz
LIFTER = 22
LEAST_POWER = 1e-4
BLOCK_FRAMES = 512

# Noise is suppressed as in Kim and Stern (2016), "Power-normalized cepstral coefficients".
SMOOTHING, RISING, FALLING = 0.7, 0.995, 0.5  # the share of a running value that is kept each frame
PEAK_DECAY, MASKED = 0.85, 0.2
MOST_GAIN = 20.0
GAIN_REACH = 4  # bands on each side


def cepstra(samples: NDArray[np.float32]) -> NDArray[np.float64]:
    """[T, 13]. Frame k starts at k hops, and the last one is filled up with silence."""
    count = max(0, (len(samples) - WINDOW) // HOP + 1) + 1
    signal = np.zeros((count - 1) * HOP + WINDOW, np.float32)
    signal[: len(samples)] = samples * FULL_SCALE
    signal[1 : len(samples)] -= PRE_EMPHASIS * signal[: len(samples) - 1]
    windows = sliding_window_view(signal, WINDOW)[::HOP]
    taper, bands, smoothing, cosines = _matrices()
    spectra = (
        np.fft.rfft(windows[first : first + BLOCK_FRAMES] * taper, FFT_SIZE)
        for first in range(0, count, BLOCK_FRAMES)
    )
    power = np.concatenate([(spectrum.real**2 + spectrum.imag**2) @ bands for spectrum in spectra])
    return np.log(power * (_gains(power) @ smoothing) + LEAST_POWER) @ cosines


def features(samples: NDArray[np.float32]) -> Singles:
    """[3, 13, T]: the cepstra less their mean, their slopes and their curvatures."""
    plain = cepstra(samples)
    sounding = plain[:, 0] >= 0  # Digital silence would pull the mean far down.
    plain -= plain[sounding if sounding.any() else slice(None)].mean(axis=0)
    padded = np.pad(plain.T, ((0, 0), (3, 3)), "edge")
    slopes = padded[:, 4:] - padded[:, :-4]
    return np.array([plain.T, slopes[:, 1:-1], slopes[:, 2:] - slopes[:, :-2]], np.float32)


@cache
def _matrices() -> tuple[NDArray[np.float64], ...]:
    """The taper, [bins, bands] of unit area, [bands, bands] to smooth gains, and [bands, cepstra]."""
    mels = np.linspace(np.log1p(LOWEST / 700), np.log1p(HIGHEST / 700), BANDS + 2)
    step = SAMPLE_RATE / FFT_SIZE
    edges = np.round(700 * np.expm1(mels) / step) * step
    hertz = np.arange(FFT_SIZE // 2 + 1) * step
    bands = [np.interp(hertz, edge, (0, 2 / np.ptp(edge), 0)) for edge in sliding_window_view(edges, 3)]
    band, order = np.arange(BANDS)[:, None], np.arange(CEPSTRA)
    near = np.abs(band - band.T) <= GAIN_REACH
    cosines = np.cos(np.pi / BANDS * order * (band + 0.5)) * np.sqrt(np.where(order, 2, 1) / BANDS)
    lifter = 1 + LIFTER / 2 * np.sin(np.pi * order / LIFTER)
    return np.hamming(WINDOW), np.transpose(bands), near / near.sum(axis=0), cosines * lifter


@njit(cache=True, error_model="numpy")
def _gains(power: NDArray[np.float64]) -> NDArray[np.float64]:
    """[T, bands]: the share of the smoothed power that stands above the noise and is not masked."""
    gains = np.empty_like(power)
    for band in range(BANDS):
        smooth, peak = power[0, band], 0.0
        noise = floor = smooth / MOST_GAIN
        for frame in range(len(power)):
            smooth += (1 - SMOOTHING) * (power[frame, band] - smooth)
            noise += (1 - (RISING if smooth >= noise else FALLING)) * (smooth - noise)
            signal = max(smooth - noise, 1.0)
            floor += (1 - (RISING if signal >= floor else FALLING)) * (signal - floor)
            peak *= PEAK_DECAY
            heard = signal if signal >= PEAK_DECAY * peak else MASKED * peak
            peak = max(peak, signal)
            gains[frame, band] = min(max(max(heard, floor) / smooth, 1 / MOST_GAIN), MOST_GAIN)
    return gains
