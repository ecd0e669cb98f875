"""Phase distortion, with its mean and deviation over time (Degottex and Erro, EURASIP JASMP 2014).

It is the shape of the source's pulse: the harmonics' phases without the vocal tract's, and without a delay.
"""

import numpy as np
from scipy import ndimage

from affectflow.features.audio.covarep.cepstra import mel_cepstrum, minimum_phase
from affectflow.features.audio.covarep.conventions import NYQUIST, Floats, Integers, blocks, sample_rows, wrap
from affectflow.features.audio.covarep.harmonics import Harmonics, harmonic_count

BINS = 513
GRID_HZ = np.linspace(0, NYQUIST, BINS)
BAND_EDGES = np.array([*range(9), 10, 13, 17, 22, 28, 36, 46, 58, 72, 89, 110, 135, 166, 207, 264, 358, 512])
BANDS = (BAND_EDGES[:-1, None] <= np.arange(BINS)) & (np.arange(BINS) < BAND_EDGES[1:, None])
MEAN_FRAMES, DEVIATION_FRAMES = 25, 9
DEVIATION_ORDER = 12
ROUNDING_DEVIATION, LEAST_DEVIATION = 1e-6, 1e-3  # radians; one below the first is given the second
SEED, DRAWS = 0, 8  # of the random phases above the last harmonic
VALUES_AT_ONCE = 2**13


def phase_distortion(harmonics: Harmonics, hz: Integers) -> Floats:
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


def distortion_statistics(distortion: Floats, hz: Integers) -> tuple[Floats, Floats]:
    """HMPDM [frames, bands] and HMPDD [frames, DEVIATION_ORDER + 1] from all frames' [frames, BINS]."""
    frames = len(distortion)
    sums, deviation = np.zeros((2, len(BANDS), frames)), np.empty((frames, BINS), np.float32)
    turns = np.random.default_rng(SEED).uniform(-np.pi, np.pi, (DRAWS, frames))
    count = harmonic_count(hz)
    for bins in blocks(BINS, max(VALUES_AT_ONCE // frames, 1)):
        # Past the last harmonic the phase heads for a random one, as that of noise would. A single draw
        # moves the top band's mean visibly in a high voice, so several are averaged.
        beyond = np.maximum(GRID_HZ[bins, None] / hz - count, 0)
        draws = turns if beyond.any() else turns[:1]
        for turn in draws:
            angles = beyond * turn + distortion[:, bins].T
            phasors = np.stack([np.cos(angles), np.sin(angles)])
            sums += BANDS[:, bins] @ _unit(_smooth(phasors, np.ones(MEAN_FRAMES))) / len(draws)
        deviation[:, bins] = _deviation(phasors).T
    deviation[:, 0] = deviation[:, 1]
    cepstra = [mel_cepstrum(deviation[block], DEVIATION_ORDER) for block in blocks(frames)]
    return np.arctan2(sums[1], sums[0]).T, np.concatenate(cepstra)


def _deviation(phasors: Floats) -> Floats:
    """The circular standard deviation about the trend. Phasors are [2, bins, frames]: cosines and sines."""
    cosine, sine = phasors
    trend_cosine, trend_sine = _unit(_smooth(_running_median(phasors), np.hanning(DEVIATION_FRAMES)))
    detrended = np.stack(
        [cosine * trend_cosine + sine * trend_sine, sine * trend_cosine - cosine * trend_sine]
    )
    real, imaginary = _smooth(detrended, np.ones(DEVIATION_FRAMES))
    deviation = np.sqrt(-np.log(np.clip(real**2 + imaginary**2, np.finfo(float).tiny, 1)))
    return np.where(deviation < ROUNDING_DEVIATION, LEAST_DEVIATION, deviation)


def _unit(phasors: Floats) -> Floats:
    length = np.sqrt(phasors[0] ** 2 + phasors[1] ** 2)
    empty = length == 0
    phasors[0][empty] = length[empty] = 1
    return phasors / length


def _smooth(values: Floats, window: Floats) -> Floats:
    """Filter the last axis forwards and backwards, with as much odd reflection at its ends as it allows."""
    reach, frames = len(window) - 1, values.shape[-1]
    steps = np.minimum(np.arange(1, reach + 1), frames - 1)
    before = 2 * values[..., :1] - values[..., steps[::-1]]
    after = 2 * values[..., -1:] - values[..., frames - 1 - steps]
    both_ways = np.convolve(window, window) / window.sum() ** 2
    return ndimage.correlate1d(np.concatenate([before, values, after], -1), both_ways)[..., reach:-reach]


def _running_median(values: Floats) -> Floats:
    """Of nine, with zeros past the ends, and many times faster than SciPy's general filter.

    Of three sorted triples, it is the median of the largest low, the median middle and the smallest high.
    """
    edge = np.zeros((*values.shape[:-1], DEVIATION_FRAMES // 2))
    low, middle, high = _sorted(*_shifts(np.concatenate([edge, values, edge], -1), 1))
    lows, highs = _shifts(low, 3), _shifts(high, 3)
    largest_low = np.maximum(np.maximum(lows[0], lows[1]), lows[2])
    smallest_high = np.minimum(np.minimum(highs[0], highs[1]), highs[2])
    return _sorted(largest_low, _sorted(*_shifts(middle, 3))[1], smallest_high)[1]


def _shifts(values: Floats, step: int) -> tuple[Floats, Floats, Floats]:
    return values[..., : -2 * step], values[..., step:-step], values[..., 2 * step :]


def _sorted(a: Floats, b: Floats, c: Floats) -> tuple[Floats, Floats, Floats]:
    low, high = np.minimum(a, b), np.maximum(a, b)
    return np.minimum(low, c), np.maximum(low, np.minimum(high, c)), np.maximum(high, c)
