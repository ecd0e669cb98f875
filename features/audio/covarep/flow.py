"""The glottal flow by iterative adaptive inverse filtering (Alku, Speech Communication 1992).

Around each closure, the source's tilt and the vocal tract are estimated in turn, each with the other removed.
"""

import numpy as np
from scipy import signal

from affectflow.features.audio.covarep.compiled import kernel, subroutine
from affectflow.features.audio.covarep.conventions import NYQUIST, SAMPLE_RATE, Integers, Reals
from affectflow.features.audio.covarep.prediction import add_scaled, fir, hann, predictor, product

TILT_ORDER, SOURCE_ORDER, TRACT_ORDER = 1, 8, 20
RAMP = TRACT_ORDER + 1  # samples put before a segment, so that the filters do not start with a jump
LEAK = 0.99  # of the integrator that undoes lip radiation
RUMBLE_FILTER = signal.firls(301, [0, 40, 70, NYQUIST], [0, 0, 1, 1], fs=SAMPLE_RATE)


def glottal_flow(samples: Reals, closures: Integers, periods: Integers) -> tuple[Reals, Reals]:
    """The flow and its derivative, sample by sample."""
    flow, derivative = np.zeros((2, len(samples)))
    _overlap_add(samples, closures, periods, RUMBLE_FILTER, flow, derivative)
    return flow, derivative


@subroutine
def _integrated(samples: Reals) -> Reals:
    result, state = np.empty(len(samples)), 0.0
    for n in range(len(samples)):
        result[n] = state = samples[n] + LEAK * state
    return result


@subroutine
def _filtered_after_ramp(segment: Reals, taps: Reals) -> Reals:
    result = np.zeros(RAMP + len(segment))
    body, delay = result[RAMP:], len(taps) // 2
    for index in range(len(taps)):
        add_scaled(body[max(index - delay, 0) :], segment[max(delay - index, 0) :], taps[index])
    for n in range(RAMP):
        result[n] = body[0] * (2 * n / (RAMP - 1) - 1)
    return result


@subroutine
def _without(estimate: Reals, order: int, window: Reals, speech: Reals) -> Reals:
    """`speech` through the inverse of an all-pole model of `estimate`. Both start with the ramp."""
    return fir(predictor(product(window, estimate[RAMP:]), order), speech)


@kernel("void(f8[::1], i8[::1], i8[::1], f8[::1], f8[::1], f8[::1])")
def _overlap_add(
    samples: Reals, closures: Integers, periods: Integers, taps: Reals, flow: Reals, derivative: Reals
) -> None:
    # Typed, since Numba would compile a subroutine again for each literal argument.
    tilt, source, tract = np.int64(TILT_ORDER), np.int64(SOURCE_ORDER), np.int64(TRACT_ORDER)
    for k in range(len(closures)):
        first = max(closures[k] - 1 - periods[k], 0)
        length = min(closures[k] + periods[k], len(samples)) - first
        if length <= TRACT_ORDER:
            continue
        window = hann(length)
        speech = _filtered_after_ramp(product(window, samples[first:]), taps)
        rough_tract = _without(speech, tilt, window, speech)
        rough_flow = _integrated(_without(rough_tract, tract, window, speech))
        fine_tract = _integrated(_without(rough_flow, source, window, speech))
        pulse = _without(fine_tract, tract, window, speech)
        add_scaled(derivative[first:], pulse[RAMP:], 1.0)
        add_scaled(flow[first:], _integrated(pulse)[RAMP:], 1.0)
