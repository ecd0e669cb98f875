"""A run's results: its predictions, scored by condition and fit, and the `metrics.json` that DVC shows.

A *fit* is one trained model: one seed on one fold.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from affectflow.errors import AffectflowError
from affectflow.files import atomic_path
from affectflow.records import Target
from affectflow.training.evaluation.rates import condition_name, parse_condition
from affectflow.training.metrics import METRICS, Floats, Indices, class_indices, from_tallies, tally

if TYPE_CHECKING:
    import pandas as pd

PREDICTIONS_FILE = "predictions.parquet"
VALIDATION_FILE = "validation.parquet"
TRIALS_FILE = "trials.parquet"
HISTORY_FILE = "history.parquet"
GENERATED_LABELS_FILE = "generated_labels.parquet"
METRICS_FILE = "metrics.json"

CAUTION = "Caution:"
FIXED = "P1"
FIXED_ORDER = ("avt", "av", "at", "vt", "a", "v", "t")
KEY_METRICS = ("mae", "non0_f1", "weighted_f1", "ua")
"""What summaries show. The first that a target has is its headline."""


@dataclass(frozen=True)
class Condition:
    name: str
    protocol: str
    rate: float | None
    realised_rate: float


@dataclass(frozen=True)
class Estimate:
    """A metric's mean and sample standard deviation over fits."""

    metric: str
    mean: float | None
    std: float | None = None

    @classmethod
    def over(cls, metric: str, values: Floats) -> "Estimate":
        """Undefined if any fit's value is: leaving out the fits that collapsed would flatter a method."""
        if np.isnan(values).any():
            return cls(metric, None)
        return cls(metric, float(values.mean()), float(values.std(ddof=1)) if len(values) > 1 else None)

    def __str__(self) -> str:
        if self.mean is None:
            return "–"
        return " ± ".join(shown(self.metric, value) for value in (self.mean, self.std) if value is not None)


def scale(metric: str) -> int:
    """What a value is multiplied by for display: shares are shown in per cent."""
    return 100 if METRICS[metric].is_share else 1


def shown(metric: str, value: float, sign: str = "") -> str:
    return f"{value * scale(metric):{sign}.{1 if METRICS[metric].is_share else 3}f}"


def mean_name(protocol: str) -> str:
    return f"{protocol}@mean"


class Predictions:
    """One run's `predictions.parquet`. Classes are held as indices."""

    def __init__(self, results_dir: Path, target: Target, without: Collection[str] = ()) -> None:
        """`without` names conditions that are left out."""
        from affectflow.store.parquet import ParquetFile

        file = ParquetFile(results_dir / PREDICTIONS_FILE)
        frame = file.table().to_pandas()
        if without:
            frame = frame[~frame["condition"].isin(without)]
        if frame.empty:
            raise AffectflowError(f"{results_dir / PREDICTIONS_FILE} has no rows: the test split is empty.")
        self.target = target
        self.about: dict[str, Any] = file.about or {}
        self.truth, self.prediction = (_labels(frame[name], target) for name in ("truth", "prediction"))
        self.id_index, ids = frame["id"].factorize(sort=True)
        self.ids: list[str] = ids.tolist()
        self._seed_index, seeds = frame["seed"].factorize(sort=True)
        self.seeds: list[int] = seeds.tolist()
        self.rows_of_fold: dict[int, Indices] = {
            int(fold): rows for fold, rows in sorted(frame.groupby("fold").indices.items())
        }
        self.conditions, self.condition_index = _conditions(frame)

    @property
    def fits(self) -> list[tuple[int, int]]:
        """Seed and fold, in the order of `values`."""
        return [(seed, fold) for fold in self.rows_of_fold for seed in self.seeds]

    def rows_of_fits(self) -> Iterator[Indices]:
        """In the order of `fits`."""
        for rows in self.rows_of_fold.values():
            yield from (rows[self._seed_index[rows] == seed] for seed in range(len(self.seeds)))

    @property
    def own_rate(self) -> str | None:
        """The condition that the models were trained under."""
        name = self.about.get("settings", {}).get("train_under")
        return name and condition_name(*parse_condition(name))

    @property
    def complete(self) -> Condition | None:
        """The condition in which nothing is taken away."""
        first = self.conditions[0]
        if first.protocol == FIXED:
            return first
        return next((condition for condition in self.conditions if condition.rate == 0), None)

    @cached_property
    def views(self) -> dict[str, list[int]]:
        """Each condition and each protocol's mean, as the conditions that it averages.

        The mean of P1 leaves the complete condition out. A mean over rates includes rate 0, and leaves out a
        rate that only `train_under` names, so that it is the same mean for every model.
        """
        views = {condition.name: [index] for index, condition in enumerate(self.conditions)}
        unlisted = self.about.get("unlisted", ())
        for index, condition in sorted(enumerate(self.conditions), key=lambda pair: pair[1].name in unlisted):
            if condition.protocol != FIXED or condition != self.complete:
                members = views.setdefault(mean_name(condition.protocol), [])
                if not members or condition.name not in unlisted:
                    members.append(index)
        return views

    def tallies(self, fold: int, groups: Indices | int = 0, count: int = 1) -> Floats:
        """[conditions, seeds, count, sums]. `groups` has one entry for each of `rows_of_fold[fold]`."""
        rows = self.rows_of_fold[fold]
        cells = (self.condition_index[rows] * len(self.seeds) + self._seed_index[rows]) * count + groups
        shape = (len(self.conditions), len(self.seeds), count)
        sums = tally(self.truth[rows], self.prediction[rows], self.target, cells, int(np.prod(shape)))
        return sums.reshape(*shape, -1)

    @cached_property
    def values(self) -> dict[str, dict[str, Floats]]:
        """By view and metric, each fit's value."""
        tallies = np.concatenate([self.tallies(fold)[:, :, 0] for fold in self.rows_of_fold], axis=1)
        metrics = from_tallies(tallies, self.target)
        return {
            view: {metric: values[members].mean(axis=0) for metric, values in metrics.items()}
            for view, members in self.views.items()
        }


def _labels(column: "pd.Series", target: Target) -> Any:
    if not target.classes:
        return column.to_numpy(np.float64)
    codes, names = column.factorize(use_na_sentinel=False)
    return class_indices(np.asarray(names), target)[codes]


def condition_order(condition: Condition) -> tuple[str, float]:
    rank = FIXED_ORDER.index(condition.name) if condition.rate is None else condition.rate
    return condition.protocol, rank


def _conditions(frame: "pd.DataFrame") -> tuple[list[Condition], Indices]:
    codes, names = frame["condition"].factorize()
    realised = frame["realised_rate"].astype(float).groupby(codes).mean()
    # `factorize` numbers the names as they first appear.
    firsts = frame.iloc[np.searchsorted(np.maximum.accumulate(codes), np.arange(len(names)))]
    found = [
        Condition(name, protocol, None if protocol == FIXED else float(rate), float(mean))
        for name, protocol, rate, mean in zip(
            names, firsts["protocol"], firsts["rate"], realised, strict=True
        )
    ]
    ordered = sorted(found, key=condition_order)
    return ordered, np.array([ordered.index(condition) for condition in found])[codes]


def write_metrics(
    results_dir: Path, target: Target, data_cautions: Sequence[str] = (), cautions: Sequence[str] = ()
) -> Path:
    """Write `metrics.json`. DVC shows each number as a column, so the rest is left to the report.

    It shows no lists, so the cautions on the data and on the method stay out of its tables.
    """
    predictions = Predictions(results_dir, target)
    values = predictions.values
    metrics = list(next(iter(values.values())))
    keys = [metric for metric in KEY_METRICS if metric in metrics]
    summary: dict[str, Any] = {}
    if predictions.complete:
        summary["complete"] = {name: _entry(name, values[predictions.complete.name]) for name in metrics}
    if predictions.own_rate in values:
        summary["own_rate"] = {name: _entry(name, values[predictions.own_rate]) for name in keys}
    if mean_name(FIXED) in values:
        summary["incomplete"] = {name: _entry(name, values[mean_name(FIXED)]) for name in keys}
    summary[keys[0]] = {
        condition.name: _entry(keys[0], values[condition.name])["mean"]
        for condition in predictions.conditions
    }
    summary["fits"] = len(predictions.fits)
    summary |= {
        key: texts for key, texts in (("data_cautions", data_cautions), ("cautions", cautions)) if texts
    }
    with atomic_path(results_dir / METRICS_FILE) as partial:
        partial.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")
    return results_dir / METRICS_FILE


def _entry(metric: str, values: dict[str, Floats]) -> dict[str, float | None]:
    estimate = Estimate.over(metric, values[metric])
    return {"mean": estimate.mean} | ({} if estimate.std is None else {"std": estimate.std})


@dataclass(frozen=True)
class Summary:
    """The defined estimates of `metrics.json`, by metric."""

    complete: dict[str, Estimate]
    own_rate: dict[str, Estimate]
    incomplete: dict[str, Estimate]
    fits: int
    data_cautions: list[str]
    cautions: list[str]

    def named_cautions(self, corpus: str, method: str) -> list[str]:
        """Those on the data read the same for every method of a corpus."""
        return [
            *(f"{corpus}: {caution}" for caution in self.data_cautions),
            *(f"{corpus}, {method}: {caution}" for caution in self.cautions),
        ]


def read_summary(results_dir: Path) -> Summary:
    path = results_dir / METRICS_FILE
    try:
        stored = json.loads(path.read_bytes())
        complete, own_rate, incomplete = (
            {
                metric: Estimate(metric, **entry)
                for metric, entry in stored.get(part, {}).items()
                if entry["mean"] is not None
            }
            for part in ("complete", "own_rate", "incomplete")
        )
        data_cautions, cautions = stored.get("data_cautions", []), stored.get("cautions", [])
        return Summary(complete, own_rate, incomplete, stored["fits"], data_cautions, cautions)
    except FileNotFoundError:
        raise AffectflowError(f"{path} does not exist. Build it with `affectflow run`.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise AffectflowError(f"{path} is damaged, or was not written by affectflow.") from None


def headline(results_dir: Path) -> dict[str, str]:
    """A few formatted scores of a finished run, by their names."""
    summary = read_summary(results_dir)
    lines = {
        METRICS[metric].label: str(estimate)
        for metric, estimate in summary.complete.items()
        if metric in (*KEY_METRICS, "corr", "wa")
    }
    for part, estimates in (("own rate", summary.own_rate), ("incomplete", summary.incomplete)):
        for metric, estimate in list(estimates.items())[:1]:
            lines[f"{METRICS[metric].label}, {part}"] = str(estimate)
    return lines
