"""What a kind of label must supply. Only methods that take tensors may import torch, and only inside."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from affectflow.records import Label, Target
from affectflow.training.tasks.options import TaskOptions

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

    from affectflow.store.parquet import ParquetFile
    from affectflow.store.store import Store
    from affectflow.store.tables import Fold
    from affectflow.training.evaluation.results import Predictions

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Answer = float | str | dict[str, float] | dict[str, bool]
"""A score, the name of a class, or each output's score or flag."""
OUTPUT_MARK = ":"


def of_output(metric: str, output: str) -> str:
    """What one output's own metric is called."""
    return f"{metric}{OUTPUT_MARK}{output}"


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
    place: Callable[[NDArray[Any]], NDArray[Any]]
    """From one output's labels as numbers to positions in `names`."""
    note: str = ""
    output: str = ""
    column: int = 0
    """Its output's name and position, where there are several."""

    def of(self, labels: NDArray[Any]) -> NDArray[Any]:
        return self.place(labels.reshape(len(labels), -1)[:, self.column])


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
    options: TaskOptions = Field(default=TaskOptions(), exclude_if=lambda options: options == TaskOptions())

    outputs_are_class_logits: ClassVar[bool]
    """A classifier of `class_names` needs no further head."""

    @property
    def compares_rows(self) -> bool:
        """The loss is no mean over rows, so a batch cannot be computed in parts."""
        return False

    def with_options(self, **options: Any) -> Self:
        return self.model_copy(update={"options": self.options.model_copy(update=options)})

    @abstractmethod
    def encode(self, labels: Sequence[Any]) -> NDArray[Any]:
        """N labels as `loss` takes them."""

    @abstractmethod
    def decode(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """Outputs [N, K] as N labels."""

    def decode_scores(self, scores: NDArray[Any]) -> NDArray[Any]:
        """The inverse of `as_scores`, for labels that a method has generated."""
        return self.decode(scores)

    def columns(self, outputs: NDArray[Any]) -> dict[str, Any]:
        """The columns of `predictions.parquet` that come from outputs [N, K]."""
        return {"prediction": self.decode(outputs)}

    @abstractmethod
    def beliefs(self, outputs: NDArray[Any]) -> Floats:
        """Outputs [N, K] in a form that can be averaged over fits, for `Task.answer`."""

    @abstractmethod
    def loss(self, outputs: Tensor, labels: Tensor, squared: bool = False) -> Tensor:
        """The batch mean, for outputs [B, K] and encoded labels. `squared` is for a score's error."""

    def disagreement(self, teacher: Tensor, student: Tensor, temperature: float) -> Tensor:
        """[B]: the loss of distillation between two outputs [B, K]."""
        return (student - teacher.detach()).square().mean(1)

    @abstractmethod
    def judge(self, outputs: NDArray[Any], labels: NDArray[Any], criterion: str) -> Judgement:
        """`labels` are encoded, and `criterion` is the method's option."""

    @property
    def calibrates(self) -> bool:
        """Something is chosen on the validation rows once the weights are."""
        return False

    def calibrated(self, outputs: NDArray[Any], labels: NDArray[Any]) -> Self:
        """With that choice made."""
        return self

    def calibrated_as(self, other: Self) -> Self:
        """With another fit's choice. A refit has no validation rows of its own."""
        return self

    def _loss_of(self, outputs: NDArray[Any], labels: NDArray[Any]) -> float:
        import torch

        return float(self.loss(torch.tensor(outputs), torch.tensor(labels)))

    @property
    def class_names(self) -> tuple[str, ...]:
        """The classes for a method that gives each row one. There are none where a row has several labels."""
        return ()

    def as_classes(self, labels: Tensor) -> Tensor:
        """Encoded labels as positions [B] in `class_names`."""
        raise NotImplementedError

    def predicted_classes(self, outputs: Tensor) -> Tensor:
        """Outputs [B, K] as positions [B] in `class_names`."""
        raise NotImplementedError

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
    uses: ClassVar[tuple[str, ...]] = ()
    """The options under `train.task` that have a meaning for it."""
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

    def chosen(self, options: TaskOptions) -> dict[str, Any]:
        """Those that it uses, and that are not at their default."""
        return options.model_dump(include=set(self.uses), exclude_defaults=True)

    def notes(self) -> dict[str, str]:
        """What a reader of the results has to know, by topic."""
        return {}

    def table(self, columns: Mapping[str, Any]) -> pd.DataFrame:
        """For a result file. A value is a scalar, or has an entry for each row, as `truth` has."""
        import pandas as pd

        return pd.DataFrame(columns)

    def read_table(
        self, file: ParquetFile, columns: Sequence[str]
    ) -> tuple[pd.DataFrame, NDArray[Any], NDArray[Any]]:
        """Such a file with a line for each row, and its `truth` and `prediction` as numbers."""
        frame = file.table(columns).to_pandas()
        distinct = (frame[key].factorize(use_na_sentinel=False) for key in ("truth", "prediction"))
        truth, prediction = (self.target.as_numbers(labels)[codes] for codes, labels in distinct)
        return frame, truth, prediction

    @property
    def class_names(self) -> tuple[str, ...]:
        """Those of its codings, which are the same whatever the training rows are."""
        return self.coding([self.target.placeholder]).class_names

    @abstractmethod
    def answer(self, belief: Floats) -> tuple[Answer, dict[str, float] | None]:
        """One row's prediction, and any probabilities, from its mean belief."""

    @abstractmethod
    def tally(self, true: NDArray[Any], predicted: NDArray[Any], groups: Indices, count: int) -> Floats:
        """[count, sums]: what the metrics need of each group of rows, from labels as numbers."""

    @abstractmethod
    def from_sums(self, sums: Floats) -> dict[str, Floats]:
        """From [sums, ...] to each metric as [...], with NaN where it is undefined."""

    @abstractmethod
    def bins(self, labels: NDArray[Any]) -> list[Bins]:
        """For each output. `labels` are all the corpus's, as numbers."""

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
