"""The true envelope of a spectrum (Röbel and Rodet, DAFx 2005), as a mel cepstrum.

The valleys under a cepstrally smoothed spectrum are filled in, again and again, until it rests on the peaks.
"""

import numpy as np

from affectflow.features.audio.covarep.cepstra import mel_cepstrum
from affectflow.features.audio.covarep.compiled import kernel
from affectflow.features.audio.covarep.conventions import NYQUIST, Integers, Reals, rounded
from affectflow.features.audio.covarep.harmonics import MOST_HARMONICS, SIZE

MEL_ORDER = 24
TAPER_GROWTH = 1.2  # a tapered cepstrum needs this many times the terms of one that is cut off
MOST_ITERATIONS = 200
CLOSE_ENOUGH = 0.1 * np.log(10)  # 2 dB, in nepers
MOST_TERMS = round(TAPER_GROWTH * MOST_HARMONICS)
LAST_BIN, MIDDLE_BIN = SIZE // 2, SIZE // 4

# Few terms are needed, so sums over a table beat an FFT. About the middle bin, even terms are symmetric
# and odd ones antisymmetric, which halves the table.
COSINES = np.cos(2 * np.pi / SIZE * np.outer(np.arange(MOST_TERMS + 1), np.arange(MIDDLE_BIN))).astype(
    np.float32
)


def envelope_cepstrum(log_spectra: Reals, hz: Integers) -> Reals:
    """MCEP [B, MEL_ORDER + 1] from log magnitudes [B, LAST_BIN + 1] and each frame's pitch."""
    levels = log_spectra.astype(np.float32)
    terms = rounded(TAPER_GROWTH * rounded(NYQUIST / hz))
    # No harmonic holds the envelope up at the band's edges, so a smoother envelope stands in there.
    coarse = _true_envelopes(levels, rounded(TAPER_GROWTH * rounded(terms / 2)), COSINES)
    for level, smooth, edge in zip(levels, coarse, rounded(MIDDLE_BIN / terms).tolist(), strict=True):
        level[:edge], level[1 - edge :] = smooth[:edge], smooth[1 - edge :]
    return mel_cepstrum(np.exp(_true_envelopes(levels, terms, COSINES)), MEL_ORDER)


@kernel("f4[:, ::1](f4[:, ::1], i8[::1], f4[:, ::1])")
def _true_envelopes(levels: Reals, terms: Integers, cosines: Reals) -> Reals:
    result = np.zeros(levels.shape, np.float32)
    filled = np.empty(LAST_BIN + 1, np.float32)
    folded, change = np.empty((2, MIDDLE_BIN), np.float32), np.empty((2, MIDDLE_BIN), np.float32)
    for row in range(len(levels)):
        level, envelope, order = levels[row], result[row], terms[row]
        cepstrum, steps, taper = np.zeros(order + 1), np.empty(order + 1), np.empty(order + 1)
        for n in range(order + 1):
            taper[n] = 0.54 + 0.46 * np.cos(np.pi * n / order)
        for b in range(LAST_BIN + 1):
            filled[b] = level[b]

        for _ in range(MOST_ITERATIONS):
            centre = filled[MIDDLE_BIN]
            power = centre**2 - (filled[0] ** 2 + filled[LAST_BIN] ** 2) / 2.0
            for b in range(MIDDLE_BIN):
                low, high = filled[b], filled[LAST_BIN - b]
                folded[0, b], folded[1, b] = low + high, low - high
                change[0, b] = change[1, b] = 0
                power += np.float64(low) ** 2 + np.float64(high) ** 2
            folded[0, 0] /= 2
            folded[1, 0] /= 2

            # By Parseval's theorem, `outside` ends as the energy of the terms past `order`.
            inside, outside, centre_change = 0.0, 2 * power / LAST_BIN, 0.0
            for n in range(order + 1):
                cosine, source, target = cosines[n], folded[n % 2], change[n % 2]
                at_centre = (1 - n % 2) * (1 - n % 4)
                total = np.float32(0)
                for b in range(MIDDLE_BIN):
                    total += source[b] * cosine[b]
                term = (total + at_centre * centre) / (MIDDLE_BIN if n else LAST_BIN)
                inside += term**2
                outside -= term**2 * (1 if n else 2)
                steps[n] = taper[n] * (term - cepstrum[n])
                step = np.float32(steps[n])
                for b in range(MIDDLE_BIN):
                    target[b] += step * cosine[b]
                centre_change += at_centre * steps[n]

            gain = np.float32(1 + np.sqrt(max(outside, 0.0) / max(inside, 1e-30)))
            for n in range(order + 1):
                cepstrum[n] += gain * steps[n]
            envelope[MIDDLE_BIN] += gain * centre_change
            for b in range(MIDDLE_BIN):
                envelope[b] += gain * (change[0, b] + change[1, b])
            for b in range(MIDDLE_BIN):
                envelope[LAST_BIN - b] += gain * (change[0, b] - change[1, b])
            uncovered = 0
            for b in range(LAST_BIN + 1):
                filled[b] = max(filled[b], envelope[b])
                uncovered += level[b] - envelope[b] > np.float32(CLOSE_ENOUGH)
            if not uncovered:
                break
    return result
