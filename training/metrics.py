"""The field's metrics, over a whole split. Each task defines its own.

Every metric is a function of sums over rows. `tally` makes the sums and `from_tallies` the metrics,
so the bootstrap, which only reweights the sums, shares each definition with `score`.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from affectflow.errors import AffectflowError
from affectflow.records import Target
from affectflow.training.tasks.base import OUTPUT_MARK, Floats, Indices, Metric
from affectflow.training.tasks.registry import TASKS, task_of


class _Metrics(dict[str, Metric]):
    def __missing__(self, name: str) -> Metric:
        """One output's own metric."""
        metric, _, output = name.partition(OUTPUT_MARK)
        if metric not in self:
            raise KeyError(name)
        return replace(self[metric], label=f"{self[metric].label} of {output}")


METRICS = _Metrics((name, metric) for task in TASKS for name, metric in task.metrics.items())
KEY_METRICS = tuple(dict.fromkeys(name for task in TASKS for name in task.key_metrics))


def score(truth: ArrayLike, prediction: ArrayLike, target: Target) -> dict[str, float | None]:
    """All metrics of one split. Both arguments are [rows]: scores, or classes by name or by index.
    Several scores or flags are [rows, outputs].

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
    if not true.ndim or true.shape[1:] != target.shape or true.shape != predicted.shape:
        raise AffectflowError(f"Cannot score {predicted.shape} predictions against {true.shape} labels.")
    if groups is None:
        groups = np.zeros(len(true), np.int64)
    return task_of(target).tally(target.as_numbers(true), target.as_numbers(predicted), groups, count)


def from_tallies(tallies: Floats, target: Target) -> dict[str, Floats]:
    """From [..., sums] to each metric as [...], with NaN where it is undefined."""
    # NumPy is slow to reduce a short last axis, so the sums come first.
    sums = np.ascontiguousarray(np.moveaxis(tallies, -1, 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        return task_of(target).from_sums(sums)
