"""The base of every method, and the records in which a method describes its training to the one loop."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, cast

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from pydantic.fields import FieldInfo
from torch import Tensor, nn

from affectflow.identity import departures
from affectflow.options import Options as BaseOptions
from affectflow.records import Modality
from affectflow.store.recipe import Recipe
from affectflow.training.batch import Batch, Lesson
from affectflow.training.fitting.entry import ValidateOn
from affectflow.training.masks import Sampler, show_all
from affectflow.training.nn.losses import task_loss
from affectflow.training.spec import Spec

Losses = dict[str, Tensor]
"""Named terms, each a batch mean that is already weighted. The loop minimises their sum."""
Dropout = Annotated[float, Field(ge=0, lt=1)]
Criterion = Literal["loss", "wa", "ua", "macro_f1", "weighted_f1"]


def by_corpus(usual: Any, **readers: Any) -> Any:
    """The default of an option that depends on the corpus's reader. In params.yaml it is null."""
    return Field(None, json_schema_extra={"usual": usual, **readers})


def since_added(default: Any, before: Any) -> Any:
    """The default of an option that changes a model's layers. A checkpoint that lacks it has `before`."""
    if isinstance(default, FieldInfo):  # from `by_corpus`
        return by_corpus(**cast(dict[str, Any], default.json_schema_extra), before=before)
    return Field(default, json_schema_extra={"before": before})


class MethodOptions(BaseOptions):
    """The options that every method has."""

    epochs: PositiveInt = 40
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0
    patience: PositiveInt | None = 8
    """Stop after so many epochs with no better validation metric. Null runs every epoch."""
    criterion: Criterion = "weighted_f1"
    """What chooses the checkpoint where labels are classes. For scores it is the mean absolute error."""
    modality_dropout: Annotated[float, Field(ge=0, le=1)] = 0.0
    """In each epoch, a row keeps one of its modalities and lacks each other one with this chance."""
    weight_averaging: Dropout = 0.0
    """Validate and keep a running average of the weights, in which each step leaves the past this share."""
    step_erasure: bool = False
    """Train with P4's damage: half of the rows lose a random share of their steps."""
    text_scale: PositiveFloat | None = None
    """The deviation that each column of stored text vectors is given. Null: less for wider vectors."""
    audio_scale: PositiveFloat = by_corpus(1.0, mosi=0.2)
    vision_scale: PositiveFloat = by_corpus(1.0, mosi=0.2)
    """At 1, a model tells MOSI's 52 training speakers apart before it has learnt from their words."""

    @classmethod
    def _marked(cls, key: str) -> dict[str, dict[str, Any]]:
        extras = {name: field.json_schema_extra for name, field in cls.model_fields.items()}
        return {name: extra for name, extra in extras.items() if isinstance(extra, dict) and key in extra}

    @classmethod
    def implied(cls) -> dict[str, Any]:
        """The options that a checkpoint means by lacking them."""
        return {name: extra["before"] for name, extra in cls._marked("before").items()}

    @model_validator(mode="before")
    @classmethod
    def _null_follows_the_corpus(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        open_ = cls._marked("usual")
        return {name: value for name, value in values.items() if value is not None or name not in open_}

    def for_corpus(self, reader: str) -> Self:
        """These options with every null that stands for a corpus's default filled in."""
        defaults = self._marked("usual").items()
        filled = {name: d.get(reader, d["usual"]) for name, d in defaults if getattr(self, name) is None}
        return self.model_validate({**self.model_dump(), **filled})

    def departures(self) -> dict[str, Any]:
        """Those that are not at their usual value."""
        usual = {name: defaults["usual"] for name, defaults in self._marked("usual").items()}
        return {n: v for n, v in departures(self).items() if n not in usual or getattr(self, n) != usual[n]}

    def for_damaged_rows(self) -> Self:
        """These options where `train_under` has damaged the rows already."""
        return self


class UnscaledOptions(MethodOptions):
    """For a method that is not known to gain from smaller values. MMIN lost by them."""

    text_scale: PositiveFloat | None = 1.0
    audio_scale: PositiveFloat = 1.0
    vision_scale: PositiveFloat = 1.0


@dataclass(frozen=True)
class Group:
    """Parameters with their options for Adam. Gradients are clipped group by group."""

    parameters: Iterable[nn.Parameter]
    learning_rate: float
    weight_decay: float = 0.0


@dataclass(frozen=True)
class Update:
    """One optimiser and what it minimises."""

    losses: Callable[[Lesson], Losses]
    groups: Sequence[Group]
    beta1: float = 0.9
    clip: float | None = None
    """The largest norm of a group's gradient."""


@dataclass(frozen=True)
class Phase:
    """A run of epochs, which ends with the weights that did best on the validation rows."""

    name: str
    updates: Sequence[Update]
    """Each takes one step on every batch, in order."""
    epochs: int
    batch_size: int
    accumulation: int = 1
    """Batches per step. Their gradients add up."""
    decays: bool = False
    """The learning rate falls linearly over the second half of the epochs."""
    sampler: Sampler = show_all
    validate_on: ValidateOn | tuple[Modality, ...] = "complete"
    """The fixed conditions that validation pools, or one. With modality dropout, `complete` becomes `all`."""
    compares_rows: bool = False
    """A loss compares the rows of a batch, so the loop may not regroup them by length."""
    trains_teacher: bool = False
    """A teacher sees complete rows: neither modality dropout nor step erasure applies."""
    forward: Callable[[Batch], Tensor] | None = None
    """What is validated, where that is not yet the method's own `forward`."""
    by_dialogue: bool = False
    """`batch_size` counts whole dialogues, and the sampler is asked for each on its own."""


class Teacher:
    """A frozen copy of a module, in evaluation mode. Being no module, it is never trained or saved."""

    def __init__(self, module: nn.Module) -> None:
        self.module = deepcopy(module).eval().requires_grad_(False)

    def __call__(self, *inputs: Any) -> Any:
        with torch.no_grad():
            return self.module(*inputs)


class Method(nn.Module):
    """A model and how it is trained. A subclass builds its modules and writes `forward`."""

    class Options(MethodOptions):
        pass

    version: ClassVar[int] = 3
    """Stands for a built-in class's code in a fit's key. This one is for the loop and shared layers."""
    min_modalities: ClassVar[int] = 1
    needs_aligned: ClassVar[bool] = False
    """Whether a row's streams must have the same steps."""
    independent_rows: ClassVar[bool] = True
    """False where a row's output depends on other rows. A part is then scored whole, once per condition."""
    by_dialogue: ClassVar[bool] = False
    """Such a dependence ends with the dialogue, so a part is scored in whole dialogues."""
    needs_one_class: ClassVar[bool] = False
    """It reads each row's class, or the sign of its score, so it cannot learn several labels a row."""
    search_on: ClassVar[ValidateOn] = "complete"
    """The fixed conditions that a search's criterion pools."""
    steps_per_pass: ClassVar[int] = 32_768
    """Batches with more steps than this, padding included, are computed in parts, to bound memory."""
    deterministic: ClassVar[bool] = True
    """False for a method that needs an operation for which a GPU has no deterministic kernel."""

    def __init__(self, options: Any, spec: Spec) -> None:
        super().__init__()
        self.options, self.spec = options, spec

    @classmethod
    def files(cls, options: Any) -> list[Path]:
        """The files outside the store that training reads."""
        return []

    @classmethod
    def fine_tunes(cls, options: Any) -> bool:
        """Whether to be given word pieces in place of stored vectors, where the text came from a model."""
        return False

    @classmethod
    def reads_context(cls, options: Any) -> bool:
        """Whether it needs to know the order of each dialogue's rows."""
        return cls.by_dialogue

    @classmethod
    def prepare(cls, options: Any, info: Recipe) -> dict[str, Any]:
        """Read what training needs from outside. The JSON values become `spec.prepared`, and are saved.

        Those under the key `notes` go into the results.
        """
        return {}

    def forward(self, batch: Batch) -> Tensor:
        """[B, spec.outputs]: logits, or a score."""
        raise NotImplementedError

    def losses(self, lesson: Lesson) -> Losses:
        return {"task": task_loss(self(lesson.batch), lesson.labels)}

    def groups(self) -> list[Group]:
        return [Group(self.parameters(), self.options.learning_rate, self.options.weight_decay)]

    def phases(self) -> Iterator[Phase]:
        """The loop runs each phase before it asks for the next, so a teacher can be made in between."""
        yield Phase(
            "train", [Update(self.losses, self.groups())], self.options.epochs, self.options.batch_size
        )

    def generated_labels(self) -> dict[Modality, tuple[Tensor, Tensor]]:
        """Labels that the method made: per modality, positions among the training rows and outputs [N, K]."""
        return {}
