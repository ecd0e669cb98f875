"""Several scores a row, such as valence and arousal. A model gives each on MOSI's scale."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError
from affectflow.records import Label, Target
from affectflow.training.tasks import scores
from affectflow.training.tasks.base import Bins, Floats, Indices, Judgement, Metric
from affectflow.training.tasks.moments import MOMENTS, moment_metrics, moment_tallies, require_finite
from affectflow.training.tasks.several import Several, SeveralCoding

if TYPE_CHECKING:
    from torch import Tensor

    from affectflow.store.store import Store
    from affectflow.store.tables import Fold

EPSILON = 1e-8  # keeps the loss finite for a batch of one row that is predicted exactly

METRICS = {
    "ccc": Metric("CCC", is_share=False),
    "corr": scores.METRICS["corr"],
    "mae": scores.METRICS["mae"],
}


class DimensionCoding(SeveralCoding):
    """A method sees each score within ±3. The prior is their medians."""

    neutrals: tuple[float, ...] = ()
    units: tuple[float, ...] = ()
    """The scores are `neutrals + units * outputs`."""

    @property
    def compares_rows(self) -> bool:
        return self.options.loss == "ccc"

    def encode(self, labels: Sequence[Any]) -> NDArray[Any]:
        return ((np.array(labels, float) - self.neutrals) / self.units).astype(np.float32)

    def decode(self, outputs: NDArray[Any]) -> NDArray[Any]:
        return outputs.astype(float) * self.units + self.neutrals

    def beliefs(self, outputs: NDArray[Any]) -> Floats:
        return self.decode(outputs)

    def loss(self, outputs: Tensor, labels: Tensor, squared: bool = False) -> Tensor:
        if self.options.loss == "mae":
            return scores.mean_error(outputs, labels, squared)
        # The squared error is the concordance's denominator less twice the covariance.
        error = (outputs - labels).square().mean(0)
        covariance = ((outputs - outputs.mean(0)) * (labels - labels.mean(0))).mean(0)
        return (error / (error + 2 * covariance + EPSILON)).mean()

    def judge(self, outputs: NDArray[Any], labels: NDArray[Any], criterion: str) -> Judgement:
        name, loss = self.options.criterion, self._loss_of(outputs, labels)
        sums = _tallies(self.decode(labels), self.decode(outputs), np.zeros(len(labels), np.int64), 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            value = float(np.nan_to_num(_metrics(sums[0])[name]).mean())
        higher = METRICS[name].higher_is_better
        return Judgement(name, value, higher, (-value if higher else value, loss))

    def as_scores(self, labels: Tensor) -> Tensor:
        return labels


class Dimensions(Several):
    Coding = DimensionCoding
    metrics = METRICS
    key_metrics = ("ccc", "mae")
    uses = ("loss", "criterion")
    noun, prior_words = "several scores", "median scores"
    has_scale = True
    generated_views = ("scatter", "shifts")

    @cached_property
    def _parts(self) -> list[scores.Scores]:
        scales = self.target.scales or (None,) * len(self.target.outputs)
        return [scores.Scores(Target(n, bounds=s)) for n, s in zip(self.target.outputs, scales, strict=True)]

    def _with_columns(self, labels: Any) -> Iterator[tuple[scores.Scores, Floats]]:
        return zip(self._parts, np.array(labels, float).T, strict=True)

    def coding(self, labels: Sequence[Any]) -> DimensionCoding:
        own = [part.coding(column.tolist()) for part, column in self._with_columns(labels)]
        return DimensionCoding(
            outputs=self.target.outputs,
            neutrals=tuple(each.neutral for each in own),
            units=tuple(each.unit for each in own),
            prior=tuple(each.prior[0] for each in own),
        )

    def answer(self, belief: Floats) -> tuple[dict[str, float], None]:
        return dict(zip(self.target.outputs, belief.tolist(), strict=True)), None

    def tally(self, true: Floats, predicted: Floats, groups: Indices, count: int) -> Floats:
        require_finite(true, predicted)
        return _tallies(true, predicted, groups, count)

    def from_sums(self, sums: Floats) -> dict[str, Floats]:
        own = _metrics(sums)
        return {name: values.mean(0) for name, values in own.items()} | self.by_output(own)

    def bins(self, labels: Floats) -> list[Bins]:
        return [
            replace(bins, output=part.target.name, column=number)
            for number, (part, column) in enumerate(self._with_columns(labels))
            for bins in part.bins(column)
        ]

    def check_parts(self, train: Counter[Label], test: Counter[Label], where: str) -> None:
        for part, column in self._with_columns(list(train)):
            if column.min() == column.max():
                raise AffectflowError(
                    f"Every training row{where} has {column[0]:g} for {part.target.name}, so there is "
                    "nothing to learn. Correct that label, or leave it out."
                )

    def label_cautions(self, store: Store) -> Iterator[str]:
        for part, column in self._with_columns(store.column("label")):
            yield from (f"{part.target.name}: {each}" for each in part.doubts(column, store))

    def inventory(
        self, labels: Mapping[str, Label], folds: Sequence[Fold], counted: Callable[[str, int], str]
    ) -> Iterator[str]:
        for part, column in self._with_columns(list(labels.values())):
            yield f"{part.target.name}: {scores.spread_of(column.tolist())}"


def _tallies(true: Floats, predicted: Floats, groups: Indices, count: int) -> Floats:
    return np.hstack([moment_tallies(*pair, groups, count) for pair in zip(true.T, predicted.T, strict=True)])


def _metrics(sums: Floats) -> dict[str, Floats]:
    """From [K × MOMENTS, ...] to each metric as [K, ...]."""
    return moment_metrics(sums.reshape(-1, MOMENTS, *sums.shape[1:]).swapaxes(0, 1))
