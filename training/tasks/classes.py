"""One class a row. A model gives a logit for each class."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError
from affectflow.records import Label, Target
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

if TYPE_CHECKING:
    from torch import Tensor

    from affectflow.store.store import Store
    from affectflow.store.tables import Fold

METRICS = {
    "wa": Metric("WA"),
    "ua": Metric("UA"),
    "macro_f1": Metric("Macro-F1"),
    "weighted_f1": Metric("Weighted F1"),
}


class ClassCoding(LabelCoding):
    """A method sees each class as its position. The prior is the classes' log shares."""

    outputs_are_class_logits = True

    def encode(self, labels: Sequence[Any]) -> NDArray[Any]:
        return Target("", self.classes).as_numbers(labels)

    def decode(self, outputs: NDArray[Any]) -> NDArray[Any]:
        return np.array(self.classes, object)[outputs.argmax(1)]

    def columns(self, outputs: NDArray[Any]) -> dict[str, Any]:
        return {**super().columns(outputs), "probabilities": self.beliefs(outputs).tolist()}

    def beliefs(self, outputs: NDArray[Any]) -> Floats:
        odds = np.exp(outputs.astype(np.float64) - outputs.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def loss(self, outputs: Tensor, labels: Tensor, squared: bool = False) -> Tensor:
        # torch lists NLLLoss, which its own cross-entropy calls, as refused on a GPU in deterministic mode.
        losses = -outputs.log_softmax(1).gather(1, labels[:, None])
        if self.options.class_weights:  # These average 1 over the training rows.
            losses = losses / (len(self.prior) * outputs.new_tensor(self.prior).exp()[labels, None])
        return losses.mean()

    def disagreement(self, teacher: Tensor, student: Tensor, temperature: float) -> Tensor:
        return kullback_leibler(teacher / temperature, student / temperature)

    def judge(self, outputs: NDArray[Any], labels: NDArray[Any], criterion: str) -> Judgement:
        loss = self._loss_of(outputs, labels)
        if criterion == "loss":
            return Judgement("loss", loss, False, (loss, loss))
        sums = class_tallies(labels, outputs.argmax(1), len(self.classes), np.zeros_like(labels), 1)
        value = float(class_metrics(sums[0])[criterion])
        return Judgement(criterion, value, True, (-value, loss))

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes

    def as_classes(self, labels: Tensor) -> Tensor:
        return labels

    def predicted_classes(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1)

    def as_scores(self, labels: Tensor) -> Tensor:
        from torch.nn.functional import one_hot

        return one_hot(labels, len(self.classes)) * 2.0 - 1


class Classes(Task):
    Coding = ClassCoding
    metrics = METRICS
    key_metrics = ("weighted_f1", "ua")
    uses = ("class_weights",)
    noun, prior_words = "classes", "commonest class"
    has_scale = False
    generated_views = ("matrix", "changed")

    def coding(self, labels: Sequence[Any]) -> ClassCoding:
        classes = self.target.classes
        # Half a count keeps the logarithm finite for a class that no training row has.
        counts = np.bincount(self.target.as_numbers(labels), minlength=len(classes)).clip(min=0.5)
        return ClassCoding(classes=classes, prior=np.log(counts / counts.sum()).tolist())

    def answer(self, belief: Floats) -> tuple[str, dict[str, float]]:
        classes = self.target.classes
        return classes[belief.argmax()], dict(zip(classes, belief.tolist(), strict=True))

    def tally(self, true: NDArray[Any], predicted: NDArray[Any], groups: Indices, count: int) -> Floats:
        return class_tallies(true, predicted, len(self.target.classes), groups, count)

    def from_sums(self, sums: Floats) -> dict[str, Floats]:
        return class_metrics(sums)

    def bins(self, labels: NDArray[Any]) -> list[Bins]:
        return [Bins(self.target.classes, np.asarray)]

    def check_parts(self, train: Counter[Label], test: Counter[Label], where: str) -> None:
        """One stray test row of a class that is never trained gets only a caution."""
        for name, count in test.items():
            if name not in train and count > 1:
                raise AffectflowError(
                    f"The class '{name}' has {count} test rows but no training row{where}, so no model can "
                    "predict it. Correct the label, choose a split that trains on the class, or remove "
                    "its rows."
                )

    def label_cautions(self, store: Store) -> Iterator[str]:
        labels, every = np.array(store.column("label")), range(len(store.folds))
        train, test = ([set(labels[store.rows(part, fold)]) for fold in every] for part in ("train", "test"))
        for name in self.target.classes:
            if folds := [fold for fold in every if name not in train[fold]]:
                where = in_folds(folds, store)
                yield f"The class '{name}' has no training row{where}, so it cannot be learnt."
            if folds := [fold for fold in every if name not in test[fold]]:
                yield (
                    f"The class '{name}' has no test row{in_folds(folds, store)}, "
                    "so UA leaves it out and Macro-F1 counts it as 0."
                )

    def inventory(
        self, labels: Mapping[str, Label], folds: Sequence[Fold], counted: Callable[[str, int], str]
    ) -> Iterator[str]:
        classes, sizes = self.target.classes, Counter(labels.values())
        yield "classes: " + ", ".join(f"{name} {counted(name, sizes[name])}" for name in classes)
        for number, fold in enumerate(folds):
            learnt = {label for id_, label in labels.items() if fold.get(id_) == "train"}
            if unseen := [name for name in classes if sizes[name] and name not in learnt]:
                yield f"classes with no training row in fold {number}: {', '.join(unseen)}"

    def to_mmsa(self, store: Store) -> MmsaLabels:
        """MMSA's metrics go by the sign of its `regression_labels`."""
        classes, labels = self.target.classes, store.column("label")
        positions = self.target.as_numbers(labels)
        if "score" not in store.columns:
            scores, read = positions, "MMSA treats the numbers as scores"
        elif min(store.column("score")) < 0:  # neutral at zero, unlike ratings of 1 to 5
            scores, read = np.array(store.column("score")), "MMSA reads the scores that they were made from"
        else:
            scores = 2 * positions / (len(classes) - 1) - 1
            read = "MMSA goes by sign, so it reads them as scores from -1 to 1"
        numbering = ", ".join(f"{index} {name}" for index, name in enumerate(classes))
        return MmsaLabels(scores, positions, labels, [f"Classes are numbered ({numbering}). {read}."])

    def from_mmsa(self, column: Callable[[str], list[float]]) -> Sequence[Label]:
        return [self.target.classes[int(index)] for index in column("classification_labels")]


def kullback_leibler(first: Tensor, second: Tensor) -> Tensor:
    """[...]: KL(p ‖ q) for their logits [..., classes]."""
    log_p = first.log_softmax(-1)
    return (log_p.exp() * (log_p - second.log_softmax(-1))).sum(-1)


def f1_of(hits: Floats, true: Floats, predicted: Floats) -> Floats:
    # Counts are whole numbers, so the floor of 1 changes only 0/0, to 0.
    return 2 * hits / np.maximum(true + predicted, 1)


def class_tallies(true: NDArray, predicted: NDArray, classes: int, groups: Indices, count: int) -> Floats:
    """[count, 3 * classes]: per group and class, its hits, its true rows and its predicted rows."""
    by_truth, by_prediction = groups * classes + true, groups * classes + predicted
    cells = by_truth[true == predicted], by_truth, by_prediction
    counts = [np.bincount(each, minlength=count * classes).reshape(count, classes) for each in cells]
    return np.concatenate(counts, axis=1, dtype=np.float64)


def class_metrics(sums: Floats) -> dict[str, Floats]:
    """`sums` is [3 * classes, ...]."""
    hits, true, predicted = np.split(sums, 3)
    rows, f1 = true.sum(0), f1_of(hits, true, predicted)
    return {
        "wa": hits.sum(0) / rows,
        "ua": (hits / np.maximum(true, 1)).sum(0) / (true > 0).sum(0),
        "macro_f1": np.where(rows > 0, f1.mean(0), np.nan),
        "weighted_f1": (f1 * true).sum(0) / rows,
    }
