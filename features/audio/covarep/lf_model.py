"""The Liljencrants-Fant glottal pulse, set by the one shape parameter Rd (Fant, STL-QPSR 1995).

Its spectrum is in closed form (Doval, d'Alessandro and Henrich, Acta Acustica 2006). Time is in periods.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affectflow.features.audio.covarep.conventions import Reals

BISECTIONS = 60
LARGEST_GROWTH = 100.0  # per period; above α for any Rd from 0.3


def lf_spectrum(rd: Reals, harmonics: int) -> NDArray[np.complex128]:
    """[len(rd), harmonics]: the Fourier coefficients of the flow derivative, from the first harmonic."""
    rd = rd[:, None]
    ta = (4.8 * rd - 1) / 100
    rk = (22.4 + 11.8 * rd) / 100
    rg = rk / (4 * (0.11 * rd / (0.5 + 1.2 * rk) - ta))
    tp = 1 / (2 * rg)
    te, omega = tp * (1 + rk), np.pi / tp
    closed = 1 - te
    epsilon = _root(lambda e: -np.expm1(-e * closed) - e * ta, 2 / ta)
    remainder = np.exp(-epsilon * closed)

    def open_phase(alpha: Reals, s: Any) -> Any:
        sine, cosine = np.sin(omega * te), np.cos(omega * te)
        ends = np.exp(-s * te) * ((alpha - s) * sine - omega * cosine) + omega * np.exp(-alpha * te)
        return -ends / (sine * ((alpha - s) ** 2 + omega**2))

    # α is the growth at which the flow gained while open is all lost by the period's end.
    lost = ((1 - remainder) / epsilon - remainder * closed) / (epsilon * ta)
    alpha = _root(lambda a: open_phase(a, 0) - lost, np.full_like(rd, LARGEST_GROWTH))

    s = 2j * np.pi * np.arange(1, harmonics + 1)
    turn = np.exp(-s * closed)
    decay = (1 - remainder * turn) / (epsilon + s) - remainder * (1 - turn) / s
    return open_phase(alpha, s) - decay / (turn * epsilon * ta)


def _root(function: Callable[[Reals], Reals], high: Reals) -> Reals:
    """Where a function that is positive just above zero turns negative."""
    low = np.zeros_like(high)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        positive = function(middle) > 0
        low, high = np.where(positive, middle, low), np.where(positive, high, middle)
    return high
