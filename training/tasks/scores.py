"""One score a row. A model gives that score, on MOSI's scale."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from affectflow.records import POLARITIES, SCALE, Label, polarity
from affectflow.training.tasks.base import (
    Bins,
    Floats,
    Indices,
    Judgement,
    LabelCoding,
    Metric,
    MmsaLabels,
    Task,
    in_folds,
)
from affectflow.training.tasks.classes import class_metrics, class_tallies
from affectflow.training.tasks.moments import MOMENTS, moment_metrics, moment_tallies, require_finite

if TYPE_CHECKING:
    from torch import Tensor

    from affectflow.store.store import Store
    from affectflow.store.tables import Fold
    from affectflow.training.evaluation.results import Predictions

SCORE_LIMIT = SCALE[1]  # methods see scores on MOSI's scale, for which their defaults were set
# By the number of classes, the highest score of each but the last, as in MMSA's metrics for CH-SIMS.
SIMS_EDGES = {2: (0.0,), 3: (-0.1, 0.1), 5: (-0.7, -0.1, 0.1, 0.7)}
RANGES = 5  # of a confusion matrix on a scale other than the seven-point one
OUTLYING_ABOVE = 20  # times a label's usual distance from the median
ERROR_ABOVE = 2  # times the error of always answering the training rows' median

METRICS = {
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


class ScoreCoding(LabelCoding):
    """A method sees scores within ±3. The prior is the median score."""

    outputs_are_class_logits = False

    def encode(self, labels: Sequence[Any]) -> NDArray[Any]:
        return ((np.array(labels, float) - self.neutral) / self.unit).astype(np.float32)

    def decode(self, outputs: NDArray[Any]) -> NDArray[Any]:
        return self.neutral + self.unit * outputs[:, 0].astype(float)

    def beliefs(self, outputs: NDArray[Any]) -> Floats:
        return self.decode(outputs)

    def loss(self, outputs: Tensor, labels: Tensor, squared: bool = False) -> Tensor:
        return mean_error(outputs[:, 0], labels, squared)

    def judge(self, outputs: NDArray[Any], labels: NDArray[Any], criterion: str) -> Judgement:
        loss = self._loss_of(outputs, labels)
        return Judgement("mae", loss * self.unit, False, (loss, loss))

    @property
    def class_names(self) -> tuple[str, ...]:
        return POLARITIES

    def as_classes(self, labels: Tensor) -> Tensor:
        return labels.sign().long() + 1

    def predicted_classes(self, outputs: Tensor) -> Tensor:
        return self.as_classes(outputs[:, 0])

    def as_scores(self, labels: Tensor) -> Tensor:
        return labels[:, None]


class Scores(Task):
    Coding = ScoreCoding
    metrics = METRICS
    key_metrics = ("mae", "non0_f1")
    noun, prior_words = "scores", "median score"
    has_scale = True
    generated_views = ("scatter", "shifts", "most_moved")

    def coding(self, labels: Sequence[Any]) -> ScoreCoding:
        scores = np.array(labels, float)
        low, high = self.target.bounds or (scores.min(), scores.max())
        if (neutral := self.target.neutral(labels)) is None:
            neutral = scores.mean()
        unit = max(high - neutral, neutral - low) / SCORE_LIMIT or 1.0
        return ScoreCoding(neutral=neutral, unit=unit, prior=((np.median(scores) - neutral) / unit,))

    def answer(self, belief: Floats) -> tuple[float, None]:
        return float(belief), None

    def tally(self, true: Floats, predicted: Floats, groups: Indices, count: int) -> Floats:
        require_finite(true, predicted)
        if is_sims := self.target.convention == "sims":
            true, predicted = true.clip(-1, 1), predicted.clip(-1, 1)
            hits = [sims_classes(true, classes) == sims_classes(predicted, classes) for classes in (5, 3)]
            sides = true > 0, predicted > 0
        else:
            hits = [_rounded(true, limit) == _rounded(predicted, limit) for limit in (2, 3)]
            sides = true >= 0, predicted >= 0
        sums = np.stack([np.bincount(groups, each, count) for each in hits], axis=1).astype(np.float64)
        if not is_sims and tuple(self.target.bounds or ()) != SCALE:
            sums[:] = np.nan

        polar = true != 0
        has0 = class_tallies(*sides, 2, groups, count)
        non0 = class_tallies(true[polar] > 0, predicted[polar] > 0, 2, groups[polar], count)
        # On ratings from 1 to 5 every row is "positive", and any model would reach 100%.
        low, high = self.target.bounds or (true.min(initial=0), true.max(initial=0))
        if not low < 0 < high:
            has0[:], non0[:] = np.nan, np.nan
        return np.hstack([moment_tallies(true, predicted, groups, count), sums, has0, non0])

    def from_sums(self, sums: Floats) -> dict[str, Floats]:
        moments, (hits5, other_hits), two_class = np.split(sums, [MOMENTS, MOMENTS + 2])
        rows, plain = moments[0], moment_metrics(moments)
        has0, non0 = map(class_metrics, np.split(two_class, 2))
        is_sims = self.target.convention == "sims"
        return {
            "mae": plain["mae"],
            "corr": plain["corr"],
            "acc7": np.full_like(rows, np.nan) if is_sims else other_hits / rows,
            "acc5": hits5 / rows,
            **({"acc3": other_hits / rows} if is_sims else {}),
            "has0_acc2": has0["wa"],
            "has0_f1": has0["weighted_f1"],
            "non0_acc2": non0["wa"],
            "non0_f1": non0["weighted_f1"],
        }

    def bins(self, labels: Floats) -> list[Bins]:
        note = "Scores beyond the scale count with its ends."
        if self.target.bounds == SCALE:
            points = [str(point) for point in range(-3, 4)]
            return [Bins(points, lambda scores: _rounded(scores, 3).astype(np.int64) + 3, note)]
        low, high = self.target.bounds or (labels.min(), labels.max())
        edges = np.linspace(low, high, RANGES + 1)
        names = [f"{edges[index]:.3g} to {edges[index + 1]:.3g}" for index in range(RANGES)]
        return [Bins(names, lambda scores: _between(scores, edges[1:-1].tolist(), right=False), note)]

    def label_cautions(self, store: Store) -> Iterator[str]:
        yield from self.doubts(np.array(store.labels), store)
        if self.target.bounds is None:
            yield (
                "The labels' scale is not stated. Scores from -3 to 3 get Acc-7 and Acc-5 "
                "once the corpus has `bounds: [-3, 3]`."
            )

    def doubts(self, labels: Floats, store: Store) -> Iterator[str]:
        """The cautions that hold for any score. `labels` has one for each row of the store."""
        every = range(len(store.folds))
        if folds := [fold for fold in every if len(set(labels[store.rows("test", fold)])) == 1]:
            yield (
                f"Every test row{in_folds(folds, store)} has the same label, "
                "so a constant answer could be perfect, and Corr is undefined."
            )
        if self.target.bounds is None:
            distances = np.abs(labels - np.median(labels))
            if distances.any() and distances.max() > OUTLYING_ABOVE * np.median(distances[distances > 0]):
                row = int(distances.argmax())
                yield (
                    f"The label of '{store.ids[row]}', {labels[row]:g}, lies far from the others, and may "
                    "decide the MAE alone. Check that it is no slip, nor a code for a missing rating."
                )

    def error_cautions(self, predictions: Predictions, store: Store) -> Iterator[str]:
        labels = np.array(store.column("label"))
        plain = [
            np.abs(predictions.truth[rows] - np.median(labels[store.rows("train", fold)])).mean()
            for fold, rows in predictions.rows_of_fold.items()
        ]
        # In a small test set, the median may happen to be very near.
        floor = np.abs(labels - np.median(labels)).mean()
        baseline = np.repeat(np.maximum(plain, floor), len(predictions.seeds))
        errors = {each.name: predictions.values[each.name]["mae"] for each in predictions.conditions}
        if astray := [name for name, values in errors.items() if (values > ERROR_ABOVE * baseline).any()]:
            worst = max(astray, key=lambda name: errors[name].max())
            yield (
                f"A fit has an MAE of {errors[worst].max():.3f} under '{worst}', over {ERROR_ABOVE} times "
                "that of always answering the median. Check the learning rate, and the features for "
                "extreme values."
            )

    def inventory(
        self, labels: Mapping[str, Label], folds: Sequence[Fold], counted: Callable[[str, int], str]
    ) -> Iterator[str]:
        scores = self.target.as_numbers(list(labels.values())).tolist()
        yield f"scores: {spread_of(scores)}, {scores.count(0):,} at zero"

    def to_mmsa(self, store: Store) -> MmsaLabels:
        scores = store.column("label")
        neutral = self.target.neutral(scores)
        notes = []
        if self.target.convention == "sims":
            notes.append("The labels are CH-SIMS's: run MMSA with the dataset name 'sims'.")
        elif self.target.bounds != SCALE:
            notes.append(
                "MMSA's accuracies and F1 assume scores from -3 to 3. "
                "On another scale, use only MAE and Corr."
            )
            if neutral:
                notes.append(f"A score of {neutral:g}, the middle of the scale, is called neutral.")
        if neutral is None:
            notes.append("No row is called negative or positive, since the corpus has no `bounds`.")
            return MmsaLabels(np.array(scores), None, (), notes)
        sides = np.array([polarity(score - neutral) for score in scores], np.int64)
        return MmsaLabels(np.array(scores), sides, [POLARITIES[side].title() for side in sides], notes)

    def from_mmsa(self, column: Callable[[str], list[float]]) -> Sequence[Label]:
        return column("regression_labels")


def mean_error(outputs: Tensor, labels: Tensor, squared: bool) -> Tensor:
    from torch.nn.functional import l1_loss, mse_loss

    return (mse_loss if squared else l1_loss)(outputs, labels)


def spread_of(scores: Sequence[float]) -> str:
    return f"{min(scores):g} to {max(scores):g}, mean {fmean(scores):.2f}"


def sims_classes(scores: Floats, count: int) -> Indices:
    """Which of CH-SIMS's `count` classes each score is in."""
    return _between(scores, SIMS_EDGES[count], right=True)


def _between(scores: Floats, edges: Sequence[float], right: bool) -> Indices:
    # Rounded alike, a label and its float32 copy fall on the same side of an edge.
    return np.digitize(scores.astype(np.float32), np.array(edges, np.float32), right)


def _rounded(scores: Floats, limit: int) -> Floats:
    """The points of the scale from -`limit` to `limit`. Halves go to the even point, as in the papers."""
    return scores.clip(-limit, limit).round()
