"""The field's metrics, over a whole split.

Every metric is a function of sums over rows. `tally` makes the sums and `from_tallies` the metrics,
so the bootstrap, which only reweights the sums, shares each definition with `score`.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from affectflow.errors import AffectflowError
from affectflow.records import Target

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

SEVEN_POINT_SCALE = (-3.0, 3.0)
# By the number of classes, the highest score of each but the last, as in MMSA's metrics for CH-SIMS.
SIMS_EDGES = {2: (0.0,), 3: (-0.1, 0.1), 5: (-0.7, -0.1, 0.1, 0.7)}
MOMENTS = 9  # a score's sums, before those of its two two-class tasks
CONSTANT_BELOW = 1e-12  # variance as a share of the mean square; under it, only rounding is left


@dataclass(frozen=True)
class Metric:
    label: str
    is_share: bool = True
    """A fraction of rows, which tables show in per cent."""
    higher_is_better: bool = True


SCORE_METRICS = {
    "mae": Metric("MAE", is_share=False, higher_is_better=False),
    "corr": Metric("Corr", is_share=False),
    "acc7": Metric("Acc-7"),
    "acc5": Metric("Acc-5"),
    "acc3": Metric("Acc-3"),
    "has0_acc2": Metric("Has-0 Acc-2"),
    "has0_f1": Metric("Has-0 F1"),
    "non0_acc2": Metric("Non-0 Acc-2"),
    "non0_f1": Metric("Non-0 F1"),
}
CLASS_METRICS = {
    "wa": Metric("WA"),
    "ua": Metric("UA"),
    "macro_f1": Metric("Macro-F1"),
    "weighted_f1": Metric("Weighted F1"),
}
METRICS = SCORE_METRICS | CLASS_METRICS


def score(truth: ArrayLike, prediction: ArrayLike, target: Target) -> dict[str, float | None]:
    """All metrics of one split. Both arguments are [rows]: scores, or classes by name or by index.

    A metric is None where it is undefined: Corr of a constant, Acc-7 and Acc-5 off the scale from
    -3 to 3, and the two-class metrics on a scale that has no negative side. CH-SIMS has an Acc-5 of its
    own, and Acc-3 in place of Acc-7.
    """
    values = from_tallies(tally(truth, prediction, target)[0], target)
    return {name: None if np.isnan(value) else float(value) for name, value in values.items()}


def tally(
    truth: ArrayLike, prediction: ArrayLike, target: Target, groups: Indices | None = None, count: int = 1
) -> Floats:
    """[count, sums]: the sums over the rows of each group. `groups` is [rows], from 0 to `count` - 1."""
    true, predicted = np.asarray(truth), np.asarray(prediction)
    if true.ndim != 1 or true.shape != predicted.shape:
        raise AffectflowError(f"Cannot score {predicted.shape} predictions against {true.shape} labels.")
    if groups is None:
        groups = np.zeros(len(true), np.int64)
    if target.classes:
        true, predicted = class_indices(true, target), class_indices(predicted, target)
        return _class_tallies(true, predicted, len(target.classes), groups, count)
    return _score_tallies(true.astype(np.float64), predicted.astype(np.float64), target, groups, count)


def from_tallies(tallies: Floats, target: Target) -> dict[str, Floats]:
    """From [..., sums] to each metric as [...], with NaN where it is undefined."""
    # NumPy is slow to reduce a short last axis, so the sums come first.
    sums = np.ascontiguousarray(np.moveaxis(tallies, -1, 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        if target.classes:
            return _class_metrics(sums)
        rows, error, y, p, yy, pp, yp, hits5, other_hits = sums[:MOMENTS]
        y_spread, p_spread = yy - y * y / rows, pp - p * p / rows
        varies = (y_spread > CONSTANT_BELOW * yy) & (p_spread > CONSTANT_BELOW * pp)
        corr = np.clip((yp - y * p / rows) / np.sqrt(y_spread * p_spread), -1, 1)
        has0, non0 = map(_class_metrics, np.split(sums[MOMENTS:], 2))
        is_sims = target.convention == "sims"
        return {
            "mae": error / rows,
            "corr": np.where(varies, corr, np.nan),
            "acc7": np.full_like(rows, np.nan) if is_sims else other_hits / rows,
            "acc5": hits5 / rows,
            **({"acc3": other_hits / rows} if is_sims else {}),
            "has0_acc2": has0["wa"],
            "has0_f1": has0["weighted_f1"],
            "non0_acc2": non0["wa"],
            "non0_f1": non0["weighted_f1"],
        }


def class_indices(labels: NDArray[np.generic], target: Target) -> Indices:
    """Positions in `target.classes`. Integers are taken to be positions already."""
    if labels.dtype.kind in "iu":
        indices = labels.astype(np.int64)
    else:
        position = {name: index for index, name in enumerate(target.classes)}
        indices = np.array([position.get(label, -1) for label in labels.tolist()], np.int64)
    unknown = (indices < 0) | (indices >= len(target.classes))
    if unknown.any():
        raise AffectflowError(f"'{labels[unknown][0]}' is none of the classes {', '.join(target.classes)}.")
    return indices


def rounded(scores: Floats, limit: int) -> Floats:
    """The points of the scale from -`limit` to `limit`. Halves go to the even point, as in the papers."""
    return scores.clip(-limit, limit).round()


def sims_classes(scores: Floats, count: int) -> Indices:
    """Which of CH-SIMS's `count` classes each score is in."""
    # Rounded alike, a label and its float32 copy fall on the same side of an edge.
    return np.digitize(scores.astype(np.float32), np.array(SIMS_EDGES[count], np.float32), right=True)


def _class_tallies(true: NDArray, predicted: NDArray, classes: int, groups: Indices, count: int) -> Floats:
    """[count, 3 * classes]: per group and class, its hits, its true rows and its predicted rows."""
    by_truth, by_prediction = groups * classes + true, groups * classes + predicted
    cells = by_truth[true == predicted], by_truth, by_prediction
    counts = [np.bincount(each, minlength=count * classes).reshape(count, classes) for each in cells]
    return np.concatenate(counts, axis=1, dtype=np.float64)


def _score_tallies(true: Floats, predicted: Floats, target: Target, groups: Indices, count: int) -> Floats:
    if not (np.isfinite(true).all() and np.isfinite(predicted).all()):
        raise AffectflowError("Cannot score values that are not finite. Training may have diverged.")
    if is_sims := target.convention == "sims":
        true, predicted = true.clip(-1, 1), predicted.clip(-1, 1)
        hits = [sims_classes(true, classes) == sims_classes(predicted, classes) for classes in (5, 3)]
        sides = true > 0, predicted > 0
    else:
        hits = [rounded(true, limit) == rounded(predicted, limit) for limit in (2, 3)]
        sides = true >= 0, predicted >= 0
    # Corr ignores a shift, and moments about a value of the data lose no digits to a large mean.
    y, p = true - true[:1], predicted - predicted[:1]
    terms = [np.ones(len(true)), np.abs(true - predicted), y, p, y * y, p * p, y * p, *hits]
    sums = np.stack([np.bincount(groups, term, count) for term in terms], axis=1).astype(np.float64)
    if not is_sims and tuple(target.bounds or ()) != SEVEN_POINT_SCALE:
        sums[:, -2:] = np.nan

    polar = true != 0
    has0 = _class_tallies(*sides, 2, groups, count)
    non0 = _class_tallies(true[polar] > 0, predicted[polar] > 0, 2, groups[polar], count)
    # On ratings from 1 to 5 every row is "positive", and any model would score 100%.
    low, high = target.bounds or (true.min(initial=0), true.max(initial=0))
    if not low < 0 < high:
        has0[:], non0[:] = np.nan, np.nan
    return np.concatenate([sums, has0, non0], axis=1)


def _class_metrics(sums: Floats) -> dict[str, Floats]:
    """`sums` is [3 * classes, ...]."""
    hits, true, predicted = np.split(sums, 3)
    rows = true.sum(0)
    # Counts are whole numbers, so the floor of 1 changes only 0/0, to 0.
    f1 = 2 * hits / np.maximum(true + predicted, 1)
    return {
        "wa": hits.sum(0) / rows,
        "ua": (hits / np.maximum(true, 1)).sum(0) / (true > 0).sum(0),
        "macro_f1": np.where(rows > 0, f1.mean(0), np.nan),
        "weighted_f1": (f1 * true).sum(0) / rows,
    }
