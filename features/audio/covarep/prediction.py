"""Linear prediction by the autocorrelation method, and the residual that it leaves."""

import numpy as np

from affectflow.features.audio.covarep.compiled import kernel, subroutine
from affectflow.features.audio.covarep.conventions import Reals

WINDOW, SHIFT = 401, 80  # samples


@subroutine
def dot(first: Reals, second: Reals) -> float:
    """Over the length of `first`."""
    total = 0.0
    for n in range(len(first)):
        total += first[n] * second[n]
    return total


@subroutine
def add_scaled(target: Reals, source: Reals, gain: float) -> None:
    """Over the length that both have."""
    for n in range(min(len(target), len(source))):
        target[n] += gain * source[n]


@subroutine
def product(first: Reals, second: Reals) -> Reals:
    """Over the length of `first`. Numba's own array arithmetic takes far longer to compile."""
    result = np.empty(len(first))
    for n in range(len(first)):
        result[n] = first[n] * second[n]
    return result


@subroutine
def hann(length: int) -> Reals:
    """The Hann window without its zero end points."""
    window = np.empty(length)
    for n in range((length + 1) // 2):
        window[n] = window[length - 1 - n] = 0.5 - 0.5 * np.cos(2 * np.pi * (n + 1) / (length + 1))
    return window


@subroutine
def fir(taps: Reals, samples: Reals) -> Reals:
    """Causal filtering from rest."""
    result = np.zeros(len(samples))
    for lag in range(len(taps)):
        add_scaled(result[lag:], samples, taps[lag])
    return result


@subroutine
def predictor(samples: Reals, order: int) -> Reals:
    """[1, a₁, …] by Levinson's recursion. It stops early on silence or a wholly predictable signal."""
    correlation, taps = np.zeros(order + 1), np.zeros(order + 1)
    for lag in range(order + 1):
        correlation[lag] = dot(samples[lag:], samples)
    taps[0], error = 1.0, correlation[0]
    for step in range(1, order + 1):
        excess = 0.0
        for n in range(step):
            excess += taps[n] * correlation[step - n]
        if abs(excess) >= error:
            break
        reflection = -excess / error
        for n in range(step // 2 + 1):
            low, high = taps[n], taps[step - n]
            taps[n], taps[step - n] = low + reflection * high, high + reflection * low
        error *= 1 - reflection * reflection
    return taps


@kernel("f8[::1](f8[::1], f8[::1], i8)")
def _overlap_add(samples: Reals, model: Reals, order: int) -> Reals:
    window, result = hann(WINDOW), np.zeros(len(samples))
    for start in range(0, len(samples) - WINDOW, SHIFT):
        frame = product(window, samples[start:])
        error = fir(predictor(product(window, model[start:]), order), frame)
        energy = dot(error, error)
        if energy > 0:
            add_scaled(result[start:], error, np.sqrt(dot(frame, frame) / energy))
    return result


def residual(samples: Reals, order: int, model: Reals | None = None) -> Reals:
    """`samples` through the inverse filters fitted to `model` (by default, to itself), with a peak of 1."""
    result = _overlap_add(samples, samples if model is None else model, order)
    result /= max(result.max(), -result.min()) or 1.0
    return result
