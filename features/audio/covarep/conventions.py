"""The types, time grid and arithmetic that the algorithms share. Positions are in samples."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft, signal

from affectflow.features.media.audio import SAMPLE_RATE

Reals = NDArray[np.floating[Any]]
Integers = NDArray[np.int64]
Booleans = NDArray[np.bool_]

NYQUIST = SAMPLE_RATE // 2  # Hz
HOP = 160  # samples between frames, and between rows
BLOCK = 32  # frames transformed at once; it bounds memory and keeps them in the processor's cache
CONVOLUTION_SIZE = 8192  # points of a transform; several times the longest filter
TINY = 1e-15  # the floor under a magnitude whose logarithm is taken
RIPPLE_DB, ATTENUATION_DB = 3, 60


def blocks(count: int, size: int = BLOCK) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, count, size))


def rounded(values: ArrayLike) -> Integers:
    """The nearest integer, with halves sent away from zero and not to the even neighbour."""
    return np.trunc(values + np.copysign(0.5, values)).astype(np.int64)


def wrap(angles: Reals) -> Reals:
    return angles - 2 * np.pi * np.rint(angles / (2 * np.pi))


def interpolate(positions: Integers, knots: Integers, values: NDArray[Any]) -> Reals:
    """[P, D] from `values` [K, D] or [K] at `knots`: linear between them, and zero outside."""
    columns = values.reshape(len(knots), -1).T
    return np.column_stack([np.interp(positions, knots, column, left=0, right=0) for column in columns])


def sample_rows(rows: Reals, positions: Reals) -> Reals:
    """Read each of `rows` [B, N] at its own fractional `positions` [B, P], holding the end values."""
    count, width = rows.shape
    positions = np.clip(positions, 0, width - 1)
    below = np.minimum(positions.astype(np.int64), width - 2)
    flat, index = rows.ravel(), below + width * np.arange(count)[:, None]
    lower = flat.take(index)
    return lower + (positions - below) * (flat.take(index + 1) - lower)


def convolved(samples: Reals, taps: Reals) -> Reals:
    """Through an odd number of taps, with no delay. SciPy's `oaconvolve` holds all blocks at once."""
    result, reach = np.empty(len(samples)), len(taps) // 2
    response = fft.rfft(taps, CONVOLUTION_SIZE)
    for block in blocks(len(samples), CONVOLUTION_SIZE - 2 * reach):
        before = min(reach, block.start)
        heard = fft.rfft(samples[block.start - before : block.stop + reach], CONVOLUTION_SIZE)
        result[block] = fft.irfft(heard * response)[before + reach :][: len(result[block])]
    return result


class HighPass:
    """An elliptic filter, run forwards and then backwards."""

    def __init__(self, order: int, edge_hz: float) -> None:
        self._sections = signal.ellip(
            order, RIPPLE_DB, ATTENUATION_DB, edge_hz, "highpass", fs=SAMPLE_RATE, output="sos"
        )
        self._padding = 3 * order  # MATLAB's; SciPy's default is longer

    def __call__(self, samples: Reals) -> Reals:
        return np.ascontiguousarray(signal.sosfiltfilt(self._sections, samples, padlen=self._padding))
