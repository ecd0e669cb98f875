"""All runs on one corpus: scored, checked against each other, and ranked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from affectflow.errors import AffectflowError
from affectflow.store.parquet import ParquetFile
from affectflow.store.store import Store
from affectflow.training.data.coverage import Coverage
from affectflow.training.evaluation.bootstrap import Bootstrap, Difference
from affectflow.training.evaluation.cautions import data_cautions, prediction_cautions
from affectflow.training.evaluation.conditions import FIXED, Condition
from affectflow.training.evaluation.estimates import Estimate
from affectflow.training.evaluation.results import PREDICTIONS_FILE, Predictions, mean_name
from affectflow.training.metrics import METRICS
from affectflow.training.tasks.base import Floats
from affectflow.training.tasks.registry import task_of

LABEL_TOLERANCE = 1e-5  # relative; training may hold labels as float32


@dataclass(frozen=True)
class Result:
    """One method trained on one corpus."""

    corpus: str
    method: str
    store: Path
    results: Path


@dataclass(frozen=True)
class Standing:
    """An estimate, and how it stands against the best of its column."""

    estimate: Estimate
    is_best: bool = False
    difference: Difference | None = None

    @property
    def is_close(self) -> bool:
        """It is not the best, but the bootstrap cannot tell it from the best."""
        return self.difference is not None and not self.difference.is_clear


@dataclass(frozen=True)
class Scored:
    """What the report keeps of a run. The predictions of all runs would not fit in memory."""

    run: Result
    about: dict[str, Any]
    fits: list[tuple[int, int]]
    realised_rates: dict[Condition, float]
    values: dict[str, dict[str, Floats]]
    resampled: dict[str, dict[str, Floats]]
    confusion: Floats | None
    """[true, predicted] counts in the complete condition, over all fits."""


class CorpusResults:
    def __init__(self, runs: Sequence[Result]) -> None:
        self.name = runs[0].corpus
        self.store = Store(runs[0].store)
        self.target = self.store.info.corpus.target
        self.row_of = {id_: row for row, id_ in enumerate(self.store.ids)}
        self.task = task_of(self.target)
        self.labels = self.target.as_numbers(self.store.column("label"))
        self.bins = self.task.bins(self.labels)
        self.complete: str | None = None
        self.runs: list[Scored] = []
        about = ParquetFile(runs[0].results / PREDICTIONS_FILE).about or {}
        self.coverage = Coverage(self.store, about.get("settings", {}).get("streams", "words"))
        self.cautions = data_cautions(self.coverage)
        for run in runs:
            predictions = Predictions(run.results, self.target)
            tested = self._tested(run, predictions)
            if not self.runs:
                self.tested = tested
                self.bootstrap = self._bootstrap(predictions.ids)
            elif tested != self.tested:
                raise AffectflowError(
                    f"'{run.method}' and '{runs[0].method}' were tested on different rows of '{self.name}', "
                    "so they cannot be compared. Rebuild with `affectflow run`."
                )
            self.cautions += [
                f"{run.method}: {each}" for each in prediction_cautions(predictions, self.store)
            ]
            if predictions.complete:
                self.complete = self.complete or predictions.complete.name
            self.runs.append(
                Scored(
                    run,
                    predictions.about,
                    predictions.fits,
                    predictions.realised_rates,
                    predictions.values,
                    self.bootstrap.resample(predictions) if len(runs) > 1 else {},
                    self._confusion(predictions),
                )
            )
        if len(self.tested) < len(self.store.folds):
            self.cautions.append(f"Only {len(self.tested)} of the {len(self.store.folds)} folds were run.")
        self.methods = [run.method for run in runs]
        self.unlisted = {name for run in self.runs for name in run.about.get("unlisted", ())}
        self.metrics = [
            metric
            for metric in next(iter(self.runs[0].values.values()))
            if metric == "corr"
            or any(np.isfinite(view[metric]).any() for run in self.runs for view in run.values.values())
        ]
        self.key_metrics = [metric for metric in self.task.key_metrics if metric in self.metrics]
        self.protocols = self._protocols()

    def views(self, protocol: str) -> list[str]:
        """A protocol's conditions, then their mean where there is one."""
        has_mean = any(mean_name(protocol) in run.values for run in self.runs)
        return [condition.name for condition in self.protocols[protocol]] + [mean_name(protocol)] * has_mean

    def realised_rate(self, condition: Condition) -> float:
        """The mean over the results that have the condition."""
        rates = [run.realised_rates[condition] for run in self.runs if condition in run.realised_rates]
        return float(np.mean(rates))

    def estimates(self, view: str, metric: str) -> list[Estimate]:
        """One for each method."""
        return [
            Estimate.over(metric, run.values[view][metric]) if view in run.values else Estimate(metric, None)
            for run in self.runs
        ]

    def standings(self, view: str, metric: str) -> list[Standing]:
        """One for each method. A method with no rival is not marked as the best."""
        estimates = self.estimates(view, metric)
        means = {index: each.mean for index, each in enumerate(estimates) if each.mean is not None}
        standings = [Standing(estimate) for estimate in estimates]
        if len(means) < 2:
            return standings
        best = (max if METRICS[metric].higher_is_better else min)(means, key=means.__getitem__)
        for index, mean in means.items():
            if np.isclose(mean, means[best], rtol=1e-12, atol=0):
                standings[index] = Standing(estimates[index], is_best=True)
            else:
                gaps = self.runs[index].resampled[view][metric] - self.runs[best].resampled[view][metric]
                difference = self.bootstrap.difference(metric, mean - means[best], gaps)
                standings[index] = Standing(estimates[index], difference=difference)
        return standings

    def notes(self) -> list[tuple[str, str, str]]:
        """Each note that training recorded: the methods that it is about, its topic and its text."""
        methods: dict[tuple[str, str], list[str]] = {}
        for run in self.runs:
            for topic, note in run.about.get("notes", {}).items():
                methods.setdefault((topic, note), []).append(run.run.method)
        return [
            ("all methods" if len(names) == len(self.runs) > 1 else ", ".join(names), topic, note)
            for (topic, note), names in methods.items()
        ]

    def _tested(self, run: Result, predictions: Predictions) -> dict[int, list[int]]:
        """The store's rows that each fold was tested on."""
        rows = np.array([self.row_of.get(id_, -1) for id_ in predictions.ids])[predictions.id_index]
        if (rows < 0).any() or not np.allclose(predictions.truth, self.labels[rows], rtol=LABEL_TOLERANCE):
            raise AffectflowError(
                f"The results of '{run.method}' have other rows or labels than the store of '{self.name}'. "
                "Rebuild with `affectflow run`."
            )
        return {
            fold: np.flatnonzero(np.bincount(rows[members])).tolist()
            for fold, members in predictions.rows_of_fold.items()
        }

    def _bootstrap(self, ids: list[str]) -> Bootstrap:
        speakers, recordings = (
            [cells[self.row_of[id_]] for id_ in ids]
            for cells in map(self.store.column, ("speaker", "recording"))
        )
        return Bootstrap(ids, speakers, recordings)

    def _confusion(self, predictions: Predictions) -> Floats | None:
        if predictions.complete is None:
            return None
        rows, size = predictions.is_complete, len(self.bins.names)
        true, predicted = self.bins.of(predictions.truth[rows]), self.bins.of(predictions.prediction[rows])
        return np.bincount(true * size + predicted, minlength=size**2).reshape(size, size).astype(np.float64)

    def _protocols(self) -> dict[str, list[Condition]]:
        """Every condition that any result has."""
        protocols: dict[str, list[Condition]] = {}
        for condition in sorted({c for run in self.runs for c in run.realised_rates}, key=lambda c: c.order):
            protocols.setdefault(condition.protocol, []).append(condition)
        # With one modality, P1 is the complete condition and nothing else.
        if len(protocols.get(FIXED, ())) == 1:
            del protocols[FIXED]
        return protocols
