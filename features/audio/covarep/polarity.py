"""Drugman, "Residual excitation skewness for automatic speech polarity detection", IEEE SPL 2013.

The residual and a rough glottal flow derivative are skewed in opposite directions.
"""

from affectflow.features.audio.covarep.conventions import HighPass, Reals
from affectflow.features.audio.covarep.prediction import residual

ORDER = 18
WITHOUT_GLOTTAL_BAND = HighPass(order=9, edge_hz=480)


def upright(samples: Reals) -> tuple[Reals, Reals]:
    """The signal and its prediction residual, both turned so that closures are positive residual peaks."""
    derivative_skewness = _skewness(residual(samples, ORDER, WITHOUT_GLOTTAL_BAND(samples)))
    excitation = residual(samples, ORDER)
    if _skewness(excitation) < derivative_skewness:
        return -samples, -excitation
    return samples, excitation


def _skewness(values: Reals) -> float:
    centred = values - values.mean()
    squares = centred * centred
    return float(squares @ centred / len(values) / (squares.mean() ** 1.5 or 1.0))
