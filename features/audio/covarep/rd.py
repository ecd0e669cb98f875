"""The glottal shape Rd by phase minimisation (Degottex, Roebel and Rodet, IEEE TASLP 2011).

Speech divided by the right glottal pulse is minimum-phase but for a delay, which a difference across
harmonics removes.
"""

from functools import cache

import numpy as np

from affectflow.features.audio.covarep.cepstra import minimum_phase
from affectflow.features.audio.covarep.compiled import kernel, subroutine
from affectflow.features.audio.covarep.conventions import NYQUIST, Integers, Reals
from affectflow.features.audio.covarep.harmonics import MOST_HARMONICS, Harmonics
from affectflow.features.audio.covarep.lf_model import lf_spectrum

LOWEST, HIGHEST = 0.3, 2.5
TOLERANCE = 0.01
TABLE_STEPS = 1100  # the pulse's spectrum is interpolated between this many steps of Rd
COMPARED = 8  # harmonics whose phases enter the cost
GOLDEN_SECTION = (3 - 5**0.5) / 2
RELATIVE_TOLERANCE = 1.5e-8  # the square root of the machine's precision


def fit_rd(harmonics: Harmonics, conjugate: bool) -> Reals:
    """[B, 2]: Rd and its confidence. COVAREP has divided by the pulse's `conjugate` since version 1.4.2."""
    counts = np.clip((NYQUIST / harmonics.hz).astype(np.int64), COMPARED + 1, harmonics.count)
    log_pulses, pulse_phases = _pulses(conjugate)
    return _search(harmonics.log_amplitude, harmonics.phase, counts, log_pulses, pulse_phases, _hilbert())


@cache
def _pulses(conjugate: bool) -> tuple[Reals, Reals]:
    spectra = lf_spectrum(np.linspace(LOWEST, HIGHEST, TABLE_STEPS + 1), MOST_HARMONICS)
    phases = np.unwrap(np.angle(spectra[:, :COMPARED]), axis=0)
    return np.log(np.abs(spectra)), np.ascontiguousarray(-phases if conjugate else phases)


@cache
def _hilbert() -> Reals:
    """[K, COMPARED, harmonics]: the linear map from K log amplitudes to the first minimum phases."""
    table = np.zeros((MOST_HARMONICS + 1, COMPARED, MOST_HARMONICS))
    for count in range(COMPARED + 1, MOST_HARMONICS + 1):
        # The first harmonic also stands at 0 Hz, and the last but one also stands for the last.
        spectra = np.eye(count)[:, [0, *range(count - 1), count - 2]]
        table[count, :, :count] = minimum_phase(spectra)[:, 1 : COMPARED + 1].T
    return table


@subroutine
def _cost(
    rd: float, log_amplitude: Reals, phase: Reals, log_pulses: Reals, pulse_phases: Reals, hilbert: Reals
) -> float:
    position = (rd - LOWEST) / (HIGHEST - LOWEST) * TABLE_STEPS
    step = min(int(position), TABLE_STEPS - 1)
    share, lower, upper = position - step, log_pulses[step], log_pulses[step + 1]
    total = first = previous = 0.0
    for k in range(COMPARED):
        excess = phase[k] - (1 - share) * pulse_phases[step, k] - share * pulse_phases[step + 1, k]
        for n in range(len(log_amplitude)):
            excess -= hilbert[k, n] * (log_amplitude[n] - (1 - share) * lower[n] - share * upper[n])
        if k == 0:
            first = excess
        else:
            error = excess - previous - first
            total += (error - 2 * np.pi * np.rint(error / (2 * np.pi))) ** 2
        previous = excess
    return total / (COMPARED - 1)


@kernel("f8[:, ::1](f8[:, ::1], f8[:, ::1], i8[::1], f8[:, ::1], f8[:, ::1], f8[:, :, ::1])")
def _search(
    log_amplitudes: Reals,
    phases: Reals,
    counts: Integers,
    log_pulses: Reals,
    pulse_phases: Reals,
    hilbert: Reals,
) -> Reals:
    """Brent's bounded search (1973). The cost has several minima, so another search would find others."""
    result = np.empty((len(counts), 2))
    for row in range(len(counts)):
        frame = (
            log_amplitudes[row][: counts[row]],
            phases[row],
            log_pulses,
            pulse_phases,
            hilbert[counts[row]],
        )
        low, high = LOWEST, HIGHEST
        best = second = third = low + GOLDEN_SECTION * (high - low)
        best_cost = second_cost = third_cost = _cost(best, *frame)
        step = earlier_step = 0.0
        while True:
            middle, least = (low + high) / 2, RELATIVE_TOLERANCE * best + TOLERANCE / 3
            if abs(best - middle) <= 2 * least - (high - low) / 2:
                break
            near, far = (best - second) * (best_cost - third_cost), (best - third) * (best_cost - second_cost)
            to_vertex = ((best - second) * near - (best - third) * far) / (2 * (far - near))
            converging = abs(earlier_step) > least and abs(to_vertex) < abs(earlier_step) / 2
            if converging and low < best + to_vertex < high:
                earlier_step, step = step, to_vertex
                if min(best + step - low, high - best - step) < 2 * least:
                    step = least if middle >= best else -least
            else:
                earlier_step = (low if best >= middle else high) - best
                step = GOLDEN_SECTION * earlier_step

            trial = best + (max(step, least) if step >= 0 else min(step, -least))
            cost = _cost(trial, *frame)
            if cost <= best_cost:
                low, high = (best, high) if trial >= best else (low, best)
                third, second, best = second, best, trial
                third_cost, second_cost, best_cost = second_cost, best_cost, cost
                continue
            low, high = (trial, high) if trial < best else (low, trial)
            if cost <= second_cost or second == best:
                third, third_cost, second, second_cost = second, second_cost, trial, cost
            elif cost <= third_cost or third in (best, second):
                third, third_cost = trial, cost
        result[row, 0], result[row, 1] = best, 1 - np.sqrt(best_cost) / np.pi
    return result
