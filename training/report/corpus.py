"""All results on one corpus: checked against each other, and ranked."""

from collections.abc import Sequence

import numpy as np

from affectflow.errors import AffectflowError
from affectflow.store.store import Store
from affectflow.training.data.coverage import Coverage
from affectflow.training.evaluation.bootstrap import Bootstrap
from affectflow.training.evaluation.cautions import data_cautions, prediction_cautions
from affectflow.training.evaluation.conditions import FIXED, Condition
from affectflow.training.evaluation.estimates import Estimate
from affectflow.training.evaluation.results import VALIDATION_FILE, Predictions, mean_name
from affectflow.training.report.result import Measured, Reported, Result
from affectflow.training.report.standing import Standing, best_of
from affectflow.training.tasks.base import Floats
from affectflow.training.tasks.registry import task_of


class CorpusResults:
    def __init__(self, results: Sequence[Result]) -> None:
        self.name = results[0].corpus
        self.store = Store(results[0].store)
        self.target = self.store.info.corpus.target
        self.row_of = {id_: row for row, id_ in enumerate(self.store.ids)}
        self.task = task_of(self.target)
        self.labels = self.target.as_numbers(self.store.column("label"))
        self.bins = self.task.bins(self.labels)
        self.reported: list[Reported] = []
        self.cautions: list[str] = []
        for result in results:
            self._add(result, has_rivals=len(results) > 1)
        self.coverage = Coverage(
            self.store, self.reported[0].about.get("settings", {}).get("streams", "words")
        )
        self.cautions = [*data_cautions(self.coverage), *self.cautions]
        self.tested = self.reported[0].test.rows
        self.methods = [result.method for result in results]
        self.unlisted = {name for reported in self.reported for name in reported.about.get("unlisted", ())}
        views = [view for reported in self.reported for view in reported.test.values.values()]
        self.metrics = [
            metric
            for metric in views[0]
            if metric == "corr" or any(np.isfinite(view[metric]).any() for view in views)
        ]
        self.overall_metrics = [metric for metric in self.metrics if metric in self.task.metrics]
        """Without each output's own."""
        self.key_metrics = [metric for metric in self.task.key_metrics if metric in self.metrics]
        self.protocols = self._protocols()

    def _add(self, result: Result, has_rivals: bool) -> None:
        predictions = Predictions(result.folder, self.target)
        test, validation = (
            Measured.of(result, each, self.row_of, self.labels)
            for each in (predictions, Predictions(result.folder, self.target, VALIDATION_FILE))
        )
        if not self.reported:
            self.bootstrap, self.complete = self._bootstrap(predictions.ids), predictions.complete.name
        elif (test.rows, validation.rows) != ((first := self.reported[0]).test.rows, first.validation.rows):
            verb = "validated" if test.rows == first.test.rows else "tested"
            raise AffectflowError(
                f"'{result.method}' and '{first.result.method}' were {verb} on different rows of "
                f"'{self.name}', so they cannot be compared. Rebuild with `affectflow run`."
            )
        self.cautions += [f"{result.method}: {each}" for each in prediction_cautions(predictions, self.store)]
        resampled = self.bootstrap.resample(predictions) if has_rivals else {}
        about, fits, rates = predictions.about, predictions.fits, predictions.realised_rates
        self.reported.append(
            Reported(result, about, fits, rates, test, validation, resampled, self._confusion(predictions))
        )

    def views(self, protocol: str) -> list[str]:
        """A protocol's conditions, then their mean where there is one."""
        has_mean = any(mean_name(protocol) in reported.test.values for reported in self.reported)
        return [condition.name for condition in self.protocols[protocol]] + [mean_name(protocol)] * has_mean

    def realised_rate(self, condition: Condition) -> float:
        """The mean over the results that have the condition."""
        rates = [
            reported.realised_rates[condition]
            for reported in self.reported
            if condition in reported.realised_rates
        ]
        return float(np.mean(rates))

    def estimates(self, view: str, metric: str) -> list[Estimate]:
        """One for each method, on the test rows."""
        return [reported.test.estimate(view, metric) for reported in self.reported]

    def standings(self, view: str, metric: str) -> list[Standing]:
        """One for each method. Differences are from the first of those that are best on validation."""
        tests = self.estimates(view, metric)
        validations = [reported.validation.estimate(view, metric) for reported in self.reported]
        best = best_of(validations)
        base = tests[best[0]].mean if best else None
        standings = []
        for index, (test, validation) in enumerate(zip(tests, validations, strict=True)):
            difference = None
            if base is not None and test.mean is not None and index != best[0]:
                own, other = (self.reported[each].resampled[view][metric] for each in (index, best[0]))
                difference = self.bootstrap.difference(metric, test.mean - base, own - other)
            standings.append(Standing(test, validation, index in best, difference))
        return standings

    def notes(self) -> list[tuple[str, str, str]]:
        """Each note that training recorded: the methods that it is about, its topic and its text."""
        methods: dict[tuple[str, str], list[str]] = {}
        for reported in self.reported:
            for topic, note in reported.about.get("notes", {}).items():
                methods.setdefault((topic, note), []).append(reported.result.method)
        return [
            ("all methods" if len(names) == len(self.reported) > 1 else ", ".join(names), topic, note)
            for (topic, note), names in methods.items()
        ]

    def _bootstrap(self, ids: list[str]) -> Bootstrap:
        speakers, recordings = (
            [cells[self.row_of[id_]] for id_ in ids]
            for cells in map(self.store.column, ("speaker", "recording"))
        )
        return Bootstrap(ids, speakers, recordings)

    def _confusion(self, predictions: Predictions) -> list[Floats]:
        rows, found = predictions.is_complete, []
        for bins in self.bins:
            size = len(bins.names)
            cells = bins.of(predictions.truth[rows]) * size + bins.of(predictions.prediction[rows])
            found.append(np.bincount(cells, minlength=size**2).reshape(size, size).astype(np.float64))
        return found

    def _protocols(self) -> dict[str, list[Condition]]:
        """Every condition that any result has."""
        protocols: dict[str, list[Condition]] = {}
        for condition in sorted(
            {c for reported in self.reported for c in reported.realised_rates}, key=lambda c: c.order
        ):
            protocols.setdefault(condition.protocol, []).append(condition)
        # With one modality, P1 is the complete condition and nothing else.
        if len(protocols.get(FIXED, ())) == 1:
            del protocols[FIXED]
        return protocols
