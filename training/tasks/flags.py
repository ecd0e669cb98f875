"""Several flags a row, such as the emotions that are present. A model gives a logit for each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from affectflow.records import Label, Split
from affectflow.training.tasks import classes
from affectflow.training.tasks.base import Bins, Floats, Indices, Judgement, Metric, in_folds
from affectflow.training.tasks.several import Several, SeveralCoding

if TYPE_CHECKING:
    from torch import Tensor

    from affectflow.store.store import Store
    from affectflow.store.tables import Fold

EVEN = 0.5  # the threshold where the validation rows cannot choose one
STATES = ("absent", "present")

METRICS = {
    "micro_f1": Metric("Micro-F1"),
    "macro_f1": classes.METRICS["macro_f1"],
    "jaccard": Metric("Jaccard"),
    "weighted_accuracy": Metric("W-Acc"),
    "f1": Metric("F1"),
}


class FlagCoding(SeveralCoding):
    """A method sees each flag as 0 or 1. The prior is their log odds."""

    flags: bool = True
    thresholds: tuple[float, ...] = ()
    """The probability above which each flag is present."""

    def encode(self, labels: Sequence[Any]) -> NDArray[Any]:
        return np.array(labels, np.int64)

    def decode(self, outputs: NDArray[Any]) -> NDArray[Any]:
        return (_probabilities(outputs) > (self.thresholds or EVEN)).astype(np.int64)

    def decode_scores(self, scores: NDArray[Any]) -> NDArray[Any]:
        return (scores > 0).astype(np.int64)

    def columns(self, outputs: NDArray[Any]) -> dict[str, Any]:
        present = _probabilities(outputs)
        return {**super().columns(outputs), "probabilities": np.stack([1 - present, present], 2)}

    def beliefs(self, outputs: NDArray[Any]) -> Floats:
        """[N, 2, K]: the probabilities, and their thresholds."""
        return np.stack(np.broadcast_arrays(_probabilities(outputs), self.thresholds or EVEN), 1)

    def loss(self, outputs: Tensor, labels: Tensor, squared: bool = False) -> Tensor:
        from torch.nn.functional import binary_cross_entropy_with_logits

        weights = None
        if self.options.class_weights:
            weights = 0.5 / (outputs.new_tensor(self.prior) * self.as_scores(labels)).sigmoid()
        return binary_cross_entropy_with_logits(outputs, labels.to(outputs.dtype), weights)

    def disagreement(self, teacher: Tensor, student: Tensor, temperature: float) -> Tensor:
        import torch

        pairs = (torch.stack([each, torch.zeros_like(each)], 2) for each in (teacher, student))
        return classes.kullback_leibler(*(pair / temperature for pair in pairs)).mean(1)

    def judge(self, outputs: NDArray[Any], labels: NDArray[Any], criterion: str) -> Judgement:
        name = "macro_f1" if self.options.thresholds == "f1" else self.options.thresholds
        predicted = self.calibrated(outputs, labels).decode(outputs)
        sums = _tallies(labels, predicted, np.zeros(len(labels), np.int64), 1)[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            value = float(np.nan_to_num(_metrics(sums)[0][name]))
        return Judgement(name, value, True, (-value, self._loss_of(outputs, labels)))

    @property
    def calibrates(self) -> bool:
        return True

    def calibrated(self, outputs: NDArray[Any], labels: NDArray[Any]) -> Self:
        pairs = zip(_probabilities(outputs).T, labels.T, strict=True)
        chosen = tuple(best_threshold(*pair, self.options.thresholds) for pair in pairs)
        return self.model_copy(update={"thresholds": chosen})

    def calibrated_as(self, other: Self) -> Self:
        return self.model_copy(update={"thresholds": other.thresholds})

    def as_scores(self, labels: Tensor) -> Tensor:
        return labels * 2.0 - 1


class MultiLabel(Several):
    Coding = FlagCoding
    metrics = METRICS
    key_metrics = ("micro_f1", "weighted_accuracy")
    uses = ("class_weights", "thresholds")
    noun, prior_words = "several flags", "shares of each flag"
    has_scale = False
    generated_views = ("changed",)

    def coding(self, labels: Sequence[Any]) -> FlagCoding:
        # Half a count keeps the odds finite for a flag that no training row has, or that all have.
        present = np.sum(labels, 0, float).clip(0.5, len(labels) - 0.5)
        return FlagCoding(
            outputs=self.target.outputs, prior=np.log(present / (len(labels) - present)).tolist()
        )

    def answer(self, belief: Floats) -> tuple[dict[str, bool], dict[str, float]]:
        names, (probabilities, thresholds) = self.target.outputs, belief
        present = dict(zip(names, (probabilities > thresholds).tolist(), strict=True))
        return present, dict(zip(names, probabilities.tolist(), strict=True))

    def tally(self, true: NDArray[Any], predicted: NDArray[Any], groups: Indices, count: int) -> Floats:
        return _tallies(true, predicted, groups, count)

    def from_sums(self, sums: Floats) -> dict[str, Floats]:
        overall, own = _metrics(sums)
        return overall | self.by_output(own)

    def bins(self, labels: NDArray[Any]) -> list[Bins]:
        return [Bins(STATES, np.asarray, output=name, column=n) for n, name in enumerate(self.target.outputs)]

    def notes(self) -> dict[str, str]:
        return {
            "thresholds": "Each flag's threshold was chosen on the validation rows, with no test damage, "
            "and serves every condition. That flatters the validation metrics."
        }

    def label_cautions(self, store: Store) -> Iterator[str]:
        labels, every = np.array(store.column("label")), range(len(store.folds))
        effects: dict[Split, tuple[str, str]] = {
            "train": ("training", "it cannot be learnt"),
            "valid": ("validation", f"its threshold is {EVEN}"),
            "test": ("test", "it has no weighted accuracy, and Macro-F1 counts a flag with no row as 0"),
        }
        for split, (part, effect) in effects.items():
            same = np.array([np.ptp(labels[store.rows(split, fold)], axis=0) == 0 for fold in every])
            for name, in_fold in zip(self.target.outputs, same.T, strict=True):
                if folds := np.flatnonzero(in_fold).tolist():
                    where = in_folds(folds, store)
                    yield f"The flag '{name}' is the same in every {part} row{where}, so {effect}."

    def inventory(
        self, labels: Mapping[str, Label], folds: Sequence[Fold], counted: Callable[[str, int], str]
    ) -> Iterator[str]:
        flags = self.target.as_numbers(list(labels.values()))
        sizes = zip(self.target.outputs, flags.sum(0).tolist(), strict=True)
        yield "flags: " + ", ".join(f"{name} {counted(name, size)}" for name, size in sizes)
        yield f"rows with no flag: {(~flags.any(1)).sum():,}"


def best_threshold(probabilities: Floats, true: Indices, metric: str) -> float:
    """Halfway between the two probabilities at which a cut gives the most. Of equals, the highest."""
    if true.min() == true.max():
        return EVEN
    levels, places, sizes = np.unique(-probabilities, return_inverse=True, return_counts=True)
    found = _own_metrics(np.bincount(places, true).cumsum(), true.sum(), sizes.cumsum(), len(true))
    best = int(found[metric].argmax())
    return float(-(levels[best] + np.append(levels, 0)[best + 1]) / 2)


def _probabilities(logits: NDArray[Any]) -> Floats:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))


def _tallies(true: Indices, predicted: Indices, groups: Indices, count: int) -> Floats:
    """[count, 2 + 3K]: rows and their Jaccard indices, then each flag's hits, true and predicted rows."""
    both, either = true & predicted, (true | predicted).sum(1)
    jaccard = np.where(either, both.sum(1) / np.maximum(either, 1), 1)
    terms = [np.ones(len(true)), jaccard, *both.T, *true.T, *predicted.T]
    return np.stack([np.bincount(groups, term, count) for term in terms], axis=1).astype(np.float64)


def _own_metrics(hits: Any, true: Any, predicted: Any, rows: Any) -> dict[str, Floats]:
    """Weighted accuracy is that of Tong and others (ACL 2017): the mean recall of present and absent."""
    return {
        "weighted_accuracy": (hits / true + 1 - (predicted - hits) / (rows - true)) / 2,
        "f1": np.where(rows > 0, classes.f1_of(hits, true, predicted), np.nan),
    }


def _metrics(sums: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Those over all flags as [...], and each flag's own as [K, ...]."""
    (rows, jaccard), counts = sums[:2], np.split(sums[2:], 3)
    own = _own_metrics(*counts, rows=rows)  # type: ignore[misc]
    balanced = own["weighted_accuracy"]
    overall = {
        "micro_f1": np.where(rows > 0, classes.f1_of(*(each.sum(0) for each in counts)), np.nan),
        "macro_f1": own["f1"].mean(0),
        "jaccard": jaccard / rows,
        "weighted_accuracy": np.nansum(balanced, 0) / (~np.isnan(balanced)).sum(0),
    }
    return overall, own
