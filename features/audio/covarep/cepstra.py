"""What is derived from the real cepstrum of a half spectrum, sampled evenly from 0 to 8000 Hz."""

from functools import cache

import numpy as np
from scipy import fft

from affectflow.features.audio.covarep.conventions import NYQUIST, Integers, Reals

MEL_CORNER_HZ = 700


def minimum_phase(log_magnitude: Reals) -> Reals:
    """The phase of the minimum-phase system with this magnitude, along the last axis."""
    middle = log_magnitude.shape[-1] - 1
    # The first and middle terms are real in every bin, so they add nothing to the phase.
    return 2 * fft.rfft(fft.irfft(log_magnitude)[..., :middle], 2 * middle).imag


def mel_cepstrum(magnitude: Reals, order: int) -> Reals:
    """[B, order + 1] from [B, bins]. The axis is warped by interpolation, so these are not MFCCs."""
    below, share, basis = _mel_transform(magnitude.shape[1], order, magnitude.dtype)
    lower = magnitude.take(below, axis=1)
    return np.log(lower + share * (magnitude.take(below + 1, axis=1) - lower)) @ basis


@cache
def _mel_transform(bins: int, order: int, dtype: np.dtype) -> tuple[Integers, Reals, Reals]:
    index = np.arange(bins)
    mel = np.log1p(np.linspace(0, NYQUIST, bins) / MEL_CORNER_HZ)
    source = np.interp(np.linspace(0, mel[-1], bins), mel, index)
    below = np.minimum(source.astype(np.int64), bins - 2)
    basis = 2 * np.cos(np.pi * np.outer(index, np.arange(order + 1)) / (bins - 1)) / (bins - 1)
    basis[[0, -1]] /= 2
    basis[:, 0] /= 2
    return below, (source - below).astype(dtype), basis.astype(dtype)
