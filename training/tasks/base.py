"""What a kind of label must supply. Only methods that take tensors may import torch, and only inside."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from affectflow.records import Label, Target

if TYPE_CHECKING:
    from torch import Tensor

    from affectflow.store.store import Store
    from affectflow.store.tables import Fold
    from affectflow.training.evaluation.results import Predictions

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Metric:
    label: str
    is_share: bool = True
    """A fraction of rows, which tables show in per cent."""
    higher_is_better: bool = True


@dataclass(frozen=True)
class Judgement:
    """How good a model's outputs on validation rows are."""

    name: str
    value: float
    higher_is_better: bool
    rank: tuple[float, float]
    """Lower is better, and the loss breaks ties."""


@dataclass(frozen=True)
class Bins:
    """The rows of a confusion matrix."""

    names: Sequence[str]
    of: Callable[[NDArray[Any]], NDArray[Any]]
    """From labels as numbers to positions in `names`."""
    note: str = ""


@dataclass(frozen=True)
class MmsaLabels:
    """A store's labels as an MMSA pickle holds them, and what its user must know."""

    scores: NDArray[Any]
    class_numbers: Indices | None
    annotations: Sequence[str]
    """The name of each row's class."""
    notes: Sequence[str]


class LabelCoding(BaseModel, ABC):
    """Between a store's labels and what one fit's model sees. Checkpoints hold these fields."""

    model_config = ConfigDict(frozen=True)

    classes: tuple[str, ...] = ()
    neutral: float = 0.0
    unit: float = 1.0
    """A score is `neutral + unit * output`."""
    prior: tuple[float, ...]
    """The outputs for a row with no modality."""

    outputs_are_class_logits: ClassVar[bool]
    """A classifier of `class_names` needs no further head."""

    @abstractmethod
    def encode(self, labels: Sequence[Any]) -> NDArray[Any]:
        """N labels as `loss` takes them."""

    @abstractmethod
    def decode(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """Outputs [N, K] as N labels."""

    def columns(self, outputs: NDArray[Any]) -> dict[str, Any]:
        """The columns of `predictions.parquet` that come from outputs [N, K]."""
        return {"prediction": self.decode(outputs)}

    @abstractmethod
    def beliefs(self, outputs: NDArray[Any]) -> Floats:
        """Outputs [N, K] in a form that can be averaged over fits, for `Task.answer`."""

    @staticmethod
    @abstractmethod
    def loss(outputs: Tensor, labels: Tensor) -> Tensor:
        """The batch mean, for outputs [B, K] and encoded labels."""

    @abstractmethod
    def judge(self, outputs: NDArray[Any], labels: NDArray[Any], criterion: str) -> Judgement:
        """`labels` are encoded, and `criterion` is the method's option."""

    def _loss_of(self, outputs: NDArray[Any], labels: NDArray[Any]) -> float:
        import torch

        return float(self.loss(torch.tensor(outputs), torch.tensor(labels)))

    @property
    @abstractmethod
    def class_names(self) -> tuple[str, ...]:
        """The classes for a method that classifies, whatever the labels are."""

    @abstractmethod
    def as_classes(self, labels: Tensor) -> Tensor:
        """Encoded labels as positions [B] in `class_names`."""

    @abstractmethod
    def predicted_classes(self, outputs: Tensor) -> Tensor:
        """Outputs [B, K] as positions [B] in `class_names`."""

    @abstractmethod
    def as_scores(self, labels: Tensor) -> Tensor:
        """Encoded labels as a signed score for each output, [B, K]."""


@dataclass(frozen=True)
class Task(ABC):
    """All that a kind of label implies. "Labels as numbers" are those of `Target.as_numbers`."""

    target: Target

    Coding: ClassVar[type[LabelCoding]]
    metrics: ClassVar[Mapping[str, Metric]]
    key_metrics: ClassVar[tuple[str, ...]]
    """What summaries show. The first is the headline, by which results are ranked."""
    noun: ClassVar[str]
    """What messages call the labels."""
    prior_words: ClassVar[str]
    """What messages call the prior."""
    has_scale: ClassVar[bool]
    """A reader may give the labels `bounds`, or cut them into classes."""
    generated_views: ClassVar[tuple[str, ...]]
    """How the report shows the labels that a method generates, by the names in `report/generated.py`."""

    @abstractmethod
    def coding(self, labels: Sequence[Any]) -> LabelCoding:
        """From the labels of a fit's training rows."""

    @property
    def class_names(self) -> tuple[str, ...]:
        """Those of its codings, which are the same whatever the training rows are."""
        return self.coding([self.target.placeholder]).class_names

    @abstractmethod
    def answer(self, belief: Floats) -> tuple[Label, dict[str, float] | None]:
        """One row's prediction, and any probabilities, from its mean belief."""

    @abstractmethod
    def tally(self, true: NDArray[Any], predicted: NDArray[Any], groups: Indices, count: int) -> Floats:
        """[count, sums]: what the metrics need of each group of rows, from labels as numbers."""

    @abstractmethod
    def from_sums(self, sums: Floats) -> dict[str, Floats]:
        """From [sums, ...] to each metric as [...], with NaN where it is undefined."""

    @abstractmethod
    def bins(self, labels: NDArray[Any]) -> Bins:
        """`labels` are all the corpus's, as numbers."""

    def check_parts(self, train: Counter[Label], test: Counter[Label], where: str) -> None:  # noqa: B027
        """Refuse a fold whose test labels cannot be learnt. `where` names the fold."""

    @abstractmethod
    def label_cautions(self, store: Store) -> Iterator[str]:
        """What makes a metric on these labels doubtful."""

    def error_cautions(self, predictions: Predictions, store: Store) -> Iterator[str]:
        """What shows that a fit went astray."""
        return iter(())

    @abstractmethod
    def inventory(
        self, labels: Mapping[str, Label], folds: Sequence[Fold], counted: Callable[[str, int], str]
    ) -> Iterator[str]:
        """Lines for `affectflow check`. `labels` is by id, and `counted` words a class's size."""

    @abstractmethod
    def to_mmsa(self, store: Store) -> MmsaLabels:
        """For every row of the store."""

    @abstractmethod
    def from_mmsa(self, column: Callable[[str], list[float]]) -> Sequence[Label]:
        """The labels of one part of a pickle. `column` reads the numbers under a key."""


def in_folds(folds: Sequence[int], store: Store) -> str:
    """The words that place a caution, if the store has several folds."""
    return f" in fold {', '.join(map(str, folds))}" * (len(store.folds) > 1)
