"""One result, read and checked against its store."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError
from affectflow.training.evaluation.conditions import Condition
from affectflow.training.evaluation.estimates import Estimate
from affectflow.training.evaluation.results import Predictions
from affectflow.training.report.standing import Standing
from affectflow.training.tasks.base import Floats

LABEL_TOLERANCE = 1e-5  # relative; training may hold labels as float32


@dataclass(frozen=True)
class Result:
    """One method trained on one corpus."""

    corpus: str
    method: str
    store: Path
    folder: Path


@dataclass(frozen=True)
class Measured:
    """A result's metrics on its test rows or on its validation rows."""

    rows: dict[int, list[int]]
    """The store's rows, by fold."""
    values: dict[str, dict[str, Floats]]
    """By view and metric, each fit's value."""

    @classmethod
    def of(
        cls, result: Result, predictions: Predictions, row_of: dict[str, int], labels: NDArray[Any]
    ) -> Self:
        """`row_of` and `labels` are the store's."""
        rows = np.array([row_of.get(id_, -1) for id_ in predictions.ids])[predictions.id_index]
        if (rows < 0).any() or not np.allclose(predictions.truth, labels[rows], rtol=LABEL_TOLERANCE):
            raise AffectflowError(
                f"The results of '{result.method}' have other rows or labels than the store of "
                f"'{result.corpus}'. Rebuild with `affectflow run`."
            )
        by_fold = predictions.rows_of_fold.items()
        return cls(
            {fold: np.flatnonzero(np.bincount(rows[members])).tolist() for fold, members in by_fold},
            predictions.values,
        )

    def estimate(self, view: str, metric: str, fits: slice = slice(None)) -> Estimate:
        if view not in self.values:
            return Estimate(metric, None)
        return Estimate.over(metric, self.values[view][metric][fits])


@dataclass(frozen=True)
class Reported:
    """What the report keeps of a result. The predictions of all results would not fit in memory."""

    result: Result
    about: dict[str, Any]
    fits: list[tuple[int, int]]
    realised_rates: dict[Condition, float]
    test: Measured
    validation: Measured
    resampled: dict[str, dict[str, Floats]]
    confusion: list[Floats]
    """For each output: [true, predicted] counts of test rows in the complete condition, over all fits."""

    def standing_of_fit(self, view: str, metric: str, index: int) -> Standing:
        """`index` is a position in `fits`."""
        fit = slice(index, index + 1)
        return Standing(self.test.estimate(view, metric, fit), self.validation.estimate(view, metric, fit))
