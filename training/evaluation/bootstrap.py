"""A paired bootstrap over groups of test rows. All methods face the same resamples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from affectflow.training.evaluation.estimates import shown
from affectflow.training.evaluation.results import Predictions
from affectflow.training.metrics import from_tallies
from affectflow.training.tasks.base import Floats

RESAMPLES = 2000
RESAMPLES_AT_ONCE = 250
CONFIDENCE = 0.95
FEWEST_GROUPS = 5  # fewer have too few distinct resamples for an interval
RNG_SEED = 0


@dataclass(frozen=True)
class Difference:
    """A method's mean less the best one's, with its interval and two-sided p-value."""

    metric: str
    value: float
    low: float
    high: float
    p: float
    p_is_bound: bool
    """No resample crossed 0, so the true p may be far smaller."""

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0

    def __str__(self) -> str:
        value, low, high = (shown(self.metric, number, "+") for number in (self.value, self.low, self.high))
        return f"{value} [{low}, {high}]"


class Bootstrap:
    """Resamples speakers, else recordings, else rows. The three sequences are in step."""

    def __init__(
        self, ids: Sequence[str], speakers: Sequence[str | None], recordings: Sequence[str | None]
    ) -> None:
        units: dict[str, Sequence[str | None]] = {"speakers": speakers, "recordings": recordings, "rows": ids}
        self.caveat = ""
        while True:
            # A row with no speaker goes with its recording, and one with neither stands alone.
            keys = [
                next((unit, cells[row]) for unit, cells in units.items() if cells[row])
                for row in range(len(ids))
            ]
            number = {key: index for index, key in enumerate(sorted(set(keys)))}
            used = [unit for unit in units if any(key[0] == unit for key in number)]
            if len(number) >= FEWEST_GROUPS or used == ["rows"]:
                break
            self.caveat = self.caveat or (
                f"The test rows have too few {used[0]} to resample ({len(number)}), so the intervals "
                f"hold for these {used[0]} only."
            )
            del units[used[0]]
        if len(number) < FEWEST_GROUPS:
            self.caveat = "There are too few test rows for an interval."
        self.unit = " or ".join(used)
        self.groups = len(number)
        # Kish's effective number. MELD has a hundred test speakers, but six of them say nearly everything.
        sizes = np.bincount([number[key] for key in keys])
        self._effective = max(float(sizes.sum() ** 2 / (sizes**2).sum()), 2.0)
        self._group_of: Mapping[str, int] = {id_: number[key] for id_, key in zip(ids, keys, strict=True)}
        random = np.random.default_rng(RNG_SEED)
        self._draws = np.empty((RESAMPLES, self.groups), np.uint8)
        for draws in self._draws:
            draws[:] = np.bincount(random.integers(self.groups, size=self.groups), minlength=self.groups)

    def resample(self, predictions: Predictions) -> dict[str, dict[str, Floats]]:
        """By view and metric, the mean over fits in each resample.

        A fold counts by the share of its groups that were drawn. With every group drawn once that is
        the plain mean over fits, and with one speaker a fold it is a bootstrap of the folds.
        """
        group_of_id = np.array([self._group_of[id_] for id_ in predictions.ids])
        shape = (RESAMPLES, len(predictions.conditions))
        totals: dict[str, Floats] = {}
        weights: dict[str, Floats] = {}
        for fold, rows in predictions.rows_of_fold.items():
            groups = group_of_id[predictions.id_index[rows]]
            present = np.flatnonzero(np.bincount(groups))
            tallies = predictions.tallies(fold, np.searchsorted(present, groups), len(present))
            by_group = np.moveaxis(tallies, 2, 0).reshape(len(present), -1)
            for first in range(0, RESAMPLES, RESAMPLES_AT_ONCE):
                part = slice(first, first + RESAMPLES_AT_ONCE)
                draws = self._draws[part, present].astype(np.float64)
                sums = (draws @ by_group).reshape(len(draws), *tallies.shape[:2], -1)
                share = draws.mean(axis=1, keepdims=True)
                for metric, values in from_tallies(sums, predictions.target).items():
                    over_seeds = values.mean(axis=-1)
                    weight = share * ~np.isnan(over_seeds)
                    if metric not in totals:
                        totals[metric], weights[metric] = np.zeros(shape), np.zeros(shape)
                    totals[metric][part] += weight * np.nan_to_num(over_seeds)
                    weights[metric][part] += weight
        with np.errstate(invalid="ignore"):
            means = {metric: totals[metric] / weights[metric] for metric in totals}
        return {
            view: {metric: values[:, members].mean(axis=1) for metric, values in means.items()}
            for view, members in predictions.views.items()
        }

    def difference(self, metric: str, value: float, resampled: Floats) -> Difference | None:
        """`resampled` is the difference in each resample. None where there is too little to resample."""
        ordered = np.sort(resampled[~np.isnan(resampled)])
        if self.groups < FEWEST_GROUPS or not len(ordered):
            return None
        # Plain percentiles are too narrow for a few groups, such as IEMOCAP's ten speakers. These are
        # Hesterberg's expanded ones, which widen them as Student's t widens a normal interval.
        freedom, widening = self._effective - 1, np.sqrt(self._effective / (self._effective - 1))
        tail = ndtr(widening * stdtrit(freedom, (1 - CONFIDENCE) / 2))
        rank = max(int(tail * (len(ordered) + 1)) - 1, 0)
        beyond = min(np.count_nonzero(ordered <= 0), np.count_nonzero(ordered >= 0))
        share = min((beyond + 1) / (len(ordered) + 1), 0.5)
        p = 2 * stdtr(freedom, ndtri(share) / widening)
        return Difference(
            metric, value, float(ordered[rank]), float(ordered[-1 - rank]), float(p), not beyond
        )
