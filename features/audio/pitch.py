"""Pitch and voicing by autocorrelation, with the best path through each frame's candidates.

Boersma (1993), "Accurate short-term analysis of the fundamental frequency and the harmonics-to-noise
ratio of a sampled sound". The costs and thresholds are Praat's standard ones, for a 10 ms hop.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from affectflow.features.media.audio import SAMPLE_RATE

PERIODS_PER_WINDOW = 3  # of the lowest pitch
CANDIDATES = 8  # voiced ones, per frame
VOICING_THRESHOLD = 0.45  # autocorrelation
SILENCE_THRESHOLD = 0.03  # of the clip's peak
OCTAVE_COST = 0.01
OCTAVE_JUMP_COST = 0.35
VOICING_CHANGE_COST = 0.14
BLOCK_FRAMES = 256  # analysed at once
TINY = 1e-20


def track_pitch(samples: NDArray[np.float32], hop: int, lowest: float, highest: float) -> NDArray[np.float64]:
    """Hz, or 0 where unvoiced, for frames centred on samples 0, `hop`, 2 `hop` and so on."""
    half = round(PERIODS_PER_WINDOW * SAMPLE_RATE / lowest / 2)
    centred = samples - samples.mean()
    windows = sliding_window_view(np.pad(centred, half), 2 * half)[::hop]
    peak = max(float(np.abs(centred).max()), TINY)
    blocks = [
        _candidates(windows[first : first + BLOCK_FRAMES], peak, lowest, highest)
        for first in range(0, len(windows), BLOCK_FRAMES)
    ]
    hertz, strength = (np.concatenate(part) for part in zip(*blocks, strict=True))
    return hertz[np.arange(len(hertz)), _best_path(hertz, strength)]


def _candidates(windows: NDArray, peak: float, lowest: float, highest: float) -> tuple[NDArray, NDArray]:
    """Frequencies and strengths [T, 1 + CANDIDATES]. The first candidate is "unvoiced"."""
    size = windows.shape[1]
    taper = np.hanning(size).astype(np.float32)
    tapered = (windows - windows.mean(axis=1, keepdims=True)) * taper
    lags = np.arange(int(SAMPLE_RATE / highest), int(SAMPLE_RATE / lowest) + 2)
    curve = _autocorrelation(tapered, lags[-1] + 2) / _autocorrelation(taper, lags[-1] + 2)

    before, here, after = curve[:, lags - 1], curve[:, lags], curve[:, lags + 1]
    is_peak = (here > before) & (here >= after)
    shift = np.divide(
        after - before, 2 * (2 * here - before - after) + TINY, np.zeros_like(here), where=is_peak
    )
    hertz = SAMPLE_RATE / (lags + shift)
    height = here + shift * (after - before) / 4
    # Dividing by the taper's curve overshoots where loudness changes fast.
    height = np.where(height > 1, 1 / np.maximum(height, 1), height)
    usable = is_peak & (hertz >= lowest) & (hertz <= highest)
    strength = np.where(usable, height - OCTAVE_COST * np.log2(highest / hertz), -np.inf)
    best = np.argpartition(-strength, min(CANDIDATES, len(lags) - 1), axis=1)[:, :CANDIDATES]

    level = np.abs(tapered[:, size // 3 : -size // 3]).max(axis=1) / peak
    unvoiced = VOICING_THRESHOLD + np.maximum(0, 2 - level * (1 + VOICING_THRESHOLD) / SILENCE_THRESHOLD)
    return (
        np.column_stack([np.zeros(len(best)), np.take_along_axis(hertz, best, 1)]),
        np.column_stack([unvoiced, np.take_along_axis(strength, best, 1)]),
    )


def _autocorrelation(signal: NDArray, count: int) -> NDArray:
    size = fft.next_fast_len(signal.shape[-1] + int(count), real=True)
    curve = fft.irfft(np.abs(fft.rfft(signal, size)) ** 2, size)[..., :count]
    return curve / (curve[..., :1] + TINY)


def _best_path(hertz: NDArray, strength: NDArray) -> NDArray[np.intp]:
    """Viterbi: the candidate of each frame on the path of most strength, less the costs of its moves."""
    octaves = np.log2(np.maximum(hertz, 1))
    came_from = np.zeros(hertz.shape, np.intp)
    total = strength[0]
    for frame in range(1, len(hertz)):
        cost = OCTAVE_JUMP_COST * np.abs(octaves[frame][:, None] - octaves[frame - 1])
        cost[0, 1:] = cost[1:, 0] = VOICING_CHANGE_COST
        reached = total - cost
        came_from[frame] = reached.argmax(axis=1)
        total = reached.max(axis=1) + strength[frame]
    path = np.full(len(hertz), total.argmax())
    for frame in range(len(hertz) - 1, 0, -1):
        path[frame - 1] = came_from[frame, path[frame]]
    return path
