"""Phase distortion, with its mean and deviation over time (Degottex and Erro, EURASIP JASMP 2014).

It is the shape of the source's pulse: the harmonics' phases without the vocal tract's, and without a delay.
"""

import numpy as np

from affectflow.features.audio.covarep.cepstra import mel_cepstrum, minimum_phase
from affectflow.features.audio.covarep.compiled import kernel
from affectflow.features.audio.covarep.conventions import NYQUIST, Integers, Reals, blocks, sample_rows, wrap
from affectflow.features.audio.covarep.harmonics import Harmonics, harmonic_count
from affectflow.features.audio.covarep.prediction import add_scaled

BINS = 513
GRID_HZ = np.linspace(0, NYQUIST, BINS)
BAND_EDGES = np.array([*range(9), 10, 13, 17, 22, 28, 36, 46, 58, 72, 89, 110, 135, 166, 207, 264, 358, 512])
BANDS = (BAND_EDGES[:-1, None] <= np.arange(BINS)) & (np.arange(BINS) < BAND_EDGES[1:, None])
MEAN_FRAMES, DEVIATION_FRAMES = 25, 9
MEAN_WINDOW, DEVIATION_WINDOW = np.ones(MEAN_FRAMES), np.ones(DEVIATION_FRAMES)
TREND_WINDOW = np.hanning(DEVIATION_FRAMES)
REACH = MEAN_FRAMES - 1  # frames on each side that a result depends on; the deviation's reach is less
DEVIATION_ORDER = 12
ROUNDING_DEVIATION, LEAST_DEVIATION = 1e-6, 1e-3  # radians; one below the first is given the second
ROUNDING_LENGTH = 1e-12  # a shorter phasor has no direction
SEED, DRAWS = 0, 8  # of the random phases above the last harmonic
FRAMES_AT_ONCE, VALUES_AT_ONCE = 2**10, 2**13  # what the processor's cache holds


def phase_distortion(harmonics: Harmonics, hz: Integers) -> Reals:
    """[B, BINS], in radians. Above the last harmonic it stays level."""
    spacing, count = harmonics.hz[:, None], harmonics.count
    tract = minimum_phase(sample_rows(harmonics.log_amplitude, GRID_HZ / spacing - 1))
    numbers = np.arange(1, count.max() + 1)
    source = harmonics.phase - sample_rows(tract, numbers * spacing / GRID_HZ[1])

    # Column k stands at k times the pitch. The first two are zero.
    distortion = np.zeros((len(hz), count.max() + 1))
    distortion[:, 2:] = np.diff(source) - source[:, :1]
    unwrapped = np.cumsum(wrap(np.diff(distortion, prepend=0)), axis=1)
    return sample_rows(unwrapped, np.minimum(GRID_HZ / hz[:, None], count[:, None]))


def distortion_statistics(distortion: Reals, hz: Integers) -> tuple[Reals, Reals]:
    """HMPDM [frames, bands] and HMPDD [frames, DEVIATION_ORDER + 1] from all frames' [frames, BINS]."""
    turns = np.random.default_rng(SEED).uniform(-np.pi, np.pi, (DRAWS, len(hz)))
    mean, deviation = np.empty((len(hz), len(BANDS))), np.empty((len(hz), DEVIATION_ORDER + 1), np.float32)
    for block in blocks(len(hz), FRAMES_AT_ONCE):
        before = min(REACH, block.start)
        heard = slice(block.start - before, block.stop + REACH)
        parts = _statistics(distortion[heard], hz[heard], turns[:, heard])
        mean[block], deviation[block] = (part[before:][:FRAMES_AT_ONCE] for part in parts)
    return mean, deviation


def _statistics(distortion: Reals, hz: Integers, turns: Reals) -> tuple[Reals, Reals]:
    frames = len(distortion)
    sums, deviation = np.zeros((2, len(BANDS), frames)), np.empty((frames, BINS), np.float32)
    count = harmonic_count(hz)
    for bins in blocks(BINS, VALUES_AT_ONCE // frames):
        # Past the last harmonic the phase heads for a random one, as that of noise would. A single draw
        # moves the top band's mean visibly in a high voice, so several are averaged.
        beyond = np.maximum(GRID_HZ[bins, None] / hz - count, 0)
        drawn = beyond > 0
        draws = turns if drawn.any() else turns[:1]
        angles = distortion[:, bins].T.astype(np.float64, order="C")
        phasors = _phasors(angles)
        means = np.zeros_like(phasors)
        for turn in draws:
            phasors[0][drawn], phasors[1][drawn] = _phasors((angles + beyond * turn)[drawn])
            means += _unit(_smooth(phasors, MEAN_WINDOW))
        sums += BANDS[:, bins] @ means / len(draws)
        deviation[:, bins] = _deviation(phasors).T
    deviation[:, 0] = deviation[:, 1]
    cepstra = [mel_cepstrum(deviation[block], DEVIATION_ORDER) for block in blocks(frames)]
    return np.arctan2(sums[1], sums[0]).T, np.concatenate(cepstra)


def _deviation(phasors: Reals) -> Reals:
    """The circular standard deviation about the trend. Phasors are [2, bins, frames]: cosines and sines."""
    cosine, sine = phasors
    trend_cosine, trend_sine = _unit(_smooth(_running_median(phasors), TREND_WINDOW))
    detrended = np.stack(
        [cosine * trend_cosine + sine * trend_sine, sine * trend_cosine - cosine * trend_sine]
    )
    real, imaginary = _smooth(detrended, DEVIATION_WINDOW)
    deviation = np.sqrt(-np.log(np.clip(real**2 + imaginary**2, np.finfo(float).tiny, 1)))
    return np.where(deviation < ROUNDING_DEVIATION, LEAST_DEVIATION, deviation)


def _phasors(angles: Reals) -> Reals:
    return np.stack([np.cos(angles), np.sin(angles)])


def _unit(phasors: Reals) -> Reals:
    length = np.sqrt(phasors[0] ** 2 + phasors[1] ** 2)
    empty = length < ROUNDING_LENGTH
    phasors[0][empty] = length[empty] = 1
    return phasors / length


def _smooth(values: Reals, window: Reals) -> Reals:
    """Filter the last axis forwards and backwards, with as much odd reflection at its ends as it allows."""
    both_ways = np.convolve(window, window) / window.sum() ** 2
    return _reflected_filter(values.reshape(-1, values.shape[-1]), both_ways).reshape(values.shape)


@kernel("f8[:, ::1](f8[:, ::1], f8[::1])")
def _reflected_filter(rows: Reals, taps: Reals) -> Reals:
    reach, last = len(taps) // 2, rows.shape[1] - 1
    result, padded = np.zeros(rows.shape), np.empty(rows.shape[1] + 2 * reach)
    for index in range(len(rows)):
        row = rows[index]
        for n in range(len(row)):
            padded[reach + n] = row[n]
        for n in range(1, reach + 1):
            padded[reach - n] = 2 * row[0] - row[min(n, last)]
            padded[reach + last + n] = 2 * row[last] - row[last - min(n, last)]
        for lag in range(len(taps)):
            add_scaled(result[index], padded[lag:], taps[lag])
    return result


def _running_median(values: Reals) -> Reals:
    """Of nine, with zeros past the ends, and many times faster than SciPy's general filter.

    Of three sorted triples, it is the median of the largest low, the median middle and the smallest high.
    """
    edge = np.zeros((*values.shape[:-1], DEVIATION_FRAMES // 2))
    low, middle, high = _sorted(*_shifts(np.concatenate([edge, values, edge], -1), 1))
    lows, highs = _shifts(low, 3), _shifts(high, 3)
    largest_low = np.maximum(np.maximum(lows[0], lows[1]), lows[2])
    smallest_high = np.minimum(np.minimum(highs[0], highs[1]), highs[2])
    return _sorted(largest_low, _sorted(*_shifts(middle, 3))[1], smallest_high)[1]


def _shifts(values: Reals, step: int) -> tuple[Reals, Reals, Reals]:
    return values[..., : -2 * step], values[..., step:-step], values[..., 2 * step :]


def _sorted(a: Reals, b: Reals, c: Reals) -> tuple[Reals, Reals, Reals]:
    low, high = np.minimum(a, b), np.maximum(a, b)
    return np.minimum(low, c), np.maximum(low, np.minimum(high, c)), np.maximum(high, c)
