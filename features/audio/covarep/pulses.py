"""Measures of each glottal pulse. NaN stands for a pulse that cannot be measured.

NAQ: Alku, Bäckström and Vilkman, JASA 2002. QOQ: Hacki, Folia Phoniatrica 1989. H1H2: Hanson, JASA 1997.
PSP: Alku, Strik and Vilkman, Speech Communication 1997.
"""

from functools import cache

import numpy as np
from scipy import fft

from affectflow.features.audio.covarep.compiled import kernel
from affectflow.features.audio.covarep.conventions import SAMPLE_RATE, TINY, Integers, Reals, blocks

LOWEST_HZ, HIGHEST_HZ = 20, 500  # a period outside these is a pause or a false closure
SLOPE_OVERRUN = 8  # samples after the closure in which the steepest fall may still lie
OPEN_MARGIN = 2  # samples at each end of a cycle that never count as open
FEWEST_PEAKS = 3  # in half of the spectrum, for H1H2
PARABOLA_SIZE = 2048  # points of PSP's transform
PARABOLA_ERROR = 0.01  # the relative squared error at which the parabola stops growing


def pulse_measures(flow: Reals, derivative: Reals, closures: Integers, periods: Integers) -> Reals:
    """[closures, 4]: NAQ, QOQ, H1H2 and PSP."""
    result = np.full((len(closures), 4), np.nan)
    hz = SAMPLE_RATE / periods
    measurable = np.flatnonzero((hz > LOWEST_HZ) & (hz < HIGHEST_HZ))
    starts = np.concatenate([[0], closures[:-1]])
    for block in blocks(len(measurable)):
        chosen = measurable[block]
        start, end, period = starts[chosen], closures[chosen], periods[chosen]
        result[chosen, :2] = _quotients(flow, derivative, start, end, period)
        result[chosen, 2] = _h1h2(derivative, end, period)
        result[chosen, 3] = _psp(flow, start, end, period)
    result[0, 3] = np.nan
    return result


@kernel("f8[:, ::1](f8[::1], f8[::1], i8[::1], i8[::1], i8[::1])")
def _quotients(flow: Reals, derivative: Reals, starts: Integers, ends: Integers, periods: Integers) -> Reals:
    result = np.empty((len(starts), 2))
    for k in range(len(starts)):
        start, end = starts[k], ends[k]
        pulse, top = np.empty(end - start + 1), 0
        for n in range(len(pulse)):
            pulse[n] = flow[start + n] - flow[start] - (flow[end] - flow[start]) * n / (end - start)
            if pulse[n] > pulse[top]:
                top = n
        steepest = 0.0
        for n in range(start, 1 + (end + SLOPE_OVERRUN if end + SLOPE_OVERRUN < len(flow) else end)):
            steepest = max(steepest, abs(derivative[n]))
        opening = closing = top
        while pulse[opening] > pulse[top] / 2 and opening > OPEN_MARGIN:
            opening -= 1
        while pulse[closing] > pulse[top] / 2 and closing < len(pulse) - 1 - OPEN_MARGIN:
            closing += 1
        result[k, 0] = pulse[top] / (periods[k] * steepest)
        result[k, 1] = (closing - opening) / periods[k]
    return result


def _h1h2(derivative: Reals, closures: Integers, periods: Integers) -> Reals:
    frames = np.zeros((len(closures), SAMPLE_RATE), np.float32)
    for frame, closure, period in zip(frames, closures.tolist(), periods.tolist(), strict=True):
        reach = (3 * period + 1) // 2
        segment = derivative[max(closure - reach, 0) : closure + reach + 1]
        frame[: len(segment)] = segment * _hamming(len(segment))
    return _harmonic_difference(np.abs(fft.rfft(frames)), SAMPLE_RATE / periods)


_hamming = cache(np.hamming)


@kernel("f8[::1](f4[:, ::1], f8[::1])")
def _harmonic_difference(spectra: Reals, hz: Reals) -> Reals:
    """In dB, from magnitudes [B, bins] that are 1 Hz apart."""
    result, peaks = np.empty(len(hz)), np.empty(spectra.shape[1], np.int64)
    for k in range(len(hz)):
        level, count = spectra[k], 0
        for b in range(1, len(level) - 1):
            if level[b] > level[b - 1] and level[b] >= level[b + 1]:
                peaks[count] = b
                count += 1
        # Each round removes the weaker of every two neighbours that are within half the pitch.
        before = count + 1
        while count < before:
            before, count, beaten = count, 0, False
            for n in range(before):
                here, following = peaks[n], peaks[min(n + 1, before - 1)]
                close = 0 < following - here <= hz[k] / 2
                if not (beaten or (close and level[here] < level[following])):
                    peaks[count] = here
                    count += 1
                beaten = close and level[here] >= level[following]
        first = second = peaks[0]
        for n in range(count):
            if abs(peaks[n] + 1 - hz[k]) < abs(first + 1 - hz[k]):
                first = peaks[n]
            if abs(peaks[n] + 1 - 2 * hz[k]) < abs(second + 1 - 2 * hz[k]):
                second = peaks[n]
        found = count >= FEWEST_PEAKS and first != second
        result[k] = 20 * np.log10(level[first] / level[second]) if found else np.nan
    return result


def _psp(flow: Reals, starts: Integers, ends: Integers, periods: Integers) -> Reals:
    pulses = np.zeros((len(starts), PARABOLA_SIZE))
    for row, start, end in zip(pulses, starts.tolist(), ends.tolist(), strict=True):
        pulse = flow[start : end + 1][:PARABOLA_SIZE]
        lifted = pulse - pulse.min()
        row[: len(pulse)] = lifted / (lifted.max() or 1.0)
    return _curvatures(np.abs(fft.rfft(pulses))) / [_flat_curvature(period) for period in periods.tolist()]


@cache
def _flat_curvature(period: int) -> float:
    """That of a constant flow, whose spectrum falls the fastest."""
    return _curvatures(np.abs(fft.rfft(np.full((1, period), 1 / period), PARABOLA_SIZE)))[0]


@kernel("f8[::1](f8[:, ::1])")
def _curvatures(spectra: Reals) -> Reals:
    """α of the fit αk² + β to the lowest bins in dB, which takes in bins until it no longer fits them."""
    result = np.empty(len(spectra))
    for row in range(len(spectra)):
        sum_x = sum_xx = sum_y = sum_xy = sum_yy = 0.0
        for k in range(spectra.shape[1]):
            x, y, count = float(k * k), 20 * np.log10(max(spectra[row, k], TINY)), k + 1
            sum_x, sum_xx = sum_x + x, sum_xx + x * x
            sum_y, sum_xy, sum_yy = sum_y + y, sum_xy + x * y, sum_yy + y * y
            if count >= 3:
                covariance = sum_xy - sum_x * sum_y / count
                result[row] = covariance / (sum_xx - sum_x * sum_x / count)
                if sum_yy - sum_y * sum_y / count - result[row] * covariance >= PARABOLA_ERROR * sum_yy:
                    break
    return result
