"""The metrics of one score that are functions of its moments."""

import numpy as np

from affectflow.errors import AffectflowError
from affectflow.training.tasks.base import Floats, Indices

MOMENTS = 8
CONSTANT_BELOW = 1e-12  # variance as a share of the mean square; under it, only rounding is left


def require_finite(*scores: Floats) -> None:
    if not all(np.isfinite(each).all() for each in scores):
        raise AffectflowError("Cannot score values that are not finite. Training may have diverged.")


def moment_tallies(true: Floats, predicted: Floats, groups: Indices, count: int) -> Floats:
    """[count, MOMENTS]"""
    # Moments about a value of the data lose no digits to a large mean.
    y, p, error = true - true[:1], predicted - predicted[:1], true - predicted
    terms = [np.ones(len(true)), np.abs(error), error, y, p, y * y, p * p, y * p]
    return np.stack([np.bincount(groups, term, count) for term in terms], axis=1).astype(np.float64)


def moment_metrics(sums: Floats) -> dict[str, Floats]:
    """`sums` is [MOMENTS, ...]. CCC is the concordance of Lin (Biometrics, 1989), with variances over n."""
    rows, distance, error, y, p, yy, pp, yp = sums
    y_spread, p_spread, joint = yy - y * y / rows, pp - p * p / rows, yp - y * p / rows
    y_varies, p_varies = y_spread > CONSTANT_BELOW * yy, p_spread > CONSTANT_BELOW * pp
    return {
        "ccc": np.where(y_varies, 2 * joint * p_varies / (y_spread + p_spread + error**2 / rows), np.nan),
        "corr": np.where(y_varies & p_varies, np.clip(joint / np.sqrt(y_spread * p_spread), -1, 1), np.nan),
        "mae": distance / rows,
    }
