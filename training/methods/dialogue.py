"""What GCNet, MoMKE and SDT share: a vector for each row and modality, in whole dialogues.

A text model can first be tuned on the training rows, one at a time. It is then frozen, and its vectors take
the place of the stored ones.
"""

from collections.abc import Callable, Iterator
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from affectflow.errors import AffectflowError
from affectflow.records import Modality
from affectflow.training.batch import Batch, Flags, Lesson
from affectflow.training.data.dialogues import Turns
from affectflow.training.evaluation.conditions import LETTERS
from affectflow.training.evaluation.protocols import slot_chance
from affectflow.training.fitting.options import HIGHEST_TENTH, Share
from affectflow.training.masks import drop_slots, subsets
from affectflow.training.method import Group, Losses, Method, Phase, Update
from affectflow.training.nn.conversation import Conversation
from affectflow.training.nn.losses import task_loss
from affectflow.training.nn.summaries import FineTuningOptions
from affectflow.training.nn.text_model import TEXT_MODEL_DROPOUT, TextModel
from affectflow.training.spec import Spec


class DialogueOptions(FineTuningOptions):
    context: bool = True
    """With false, every row stands alone. The batches stay the same."""
    patience: PositiveInt | None = None
    weight_decay: NonNegativeFloat = 1e-5
    fine_tune: bool = False
    """First tune the text model on the training rows, and read its vectors in place of the stored ones."""
    text_epochs: PositiveInt = 3
    text_batch_size: PositiveInt = 32
    """In rows. `batch_size` counts dialogues."""
    text_learning_rate: PositiveFloat = 2e-5
    text_weight_decay: NonNegativeFloat = 0.0


class MixedOptions(DialogueOptions):
    train_rate: Share | None = None
    """Damage every training dialogue as P3 does at this rate, in place of a mix of all damages."""
    train_subset: Annotated[str, Field(pattern="^[avt]{1,3}$")] | None = None
    """Show every training dialogue just these modalities, as in `av`."""

    @model_validator(mode="after")
    def _one_damage(self) -> Self:
        if self.train_rate is not None and self.train_subset:
            raise ValueError("give `train_rate` or `train_subset`, and not both.")
        return self

    def for_damaged_rows(self) -> Self:
        is_mixed = self.train_rate is None and not self.train_subset
        return self.model_copy(update={"train_rate": 0.0}) if is_mixed else self


class DialogueMethod(Method):
    """A subclass writes `converse`, `losses` and `dialogue_phases`, with modules of `self.widths`."""

    version = 1
    independent_rows = False
    by_dialogue = True
    steps_per_pass = 65_536

    def __init__(self, options: DialogueOptions, spec: Spec) -> None:
        super().__init__(options, spec)
        self.widths: dict[Modality, int] = dict(spec.widths)
        self.text = TextModel(spec.text_model, spec.vocabulary, "mean") if spec.text_model else None
        if self.text:
            self.widths["text"] = self.text.width
            self.text_head = nn.Sequential(
                nn.Dropout(TEXT_MODEL_DROPOUT), nn.Linear(self.text.width, spec.outputs)
            )

    @classmethod
    def fine_tunes(cls, options: DialogueOptions) -> bool:
        return options.fine_tune

    @classmethod
    def reads_context(cls, options: DialogueOptions) -> bool:
        return options.context

    def conversation(self, batch: Batch) -> Conversation:
        vectors = {
            m: self.text.frozen(batch) if m == "text" and self.text else stream.mean()
            for m, stream in batch.streams.items()
        }
        turns = batch.turns if self.options.context else None
        return Conversation(vectors, batch.present, turns or Turns.alone(len(batch.present)))

    def converse(self, talk: Conversation) -> Tensor:
        """[N, spec.outputs], in spoken order."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        talk = self.conversation(batch)
        return talk.restore(self.converse(talk))

    def text_forward(self, batch: Batch) -> Tensor:
        assert self.text
        return self.text_head(self.text(batch))

    def text_losses(self, lesson: Lesson) -> Losses:
        return {"task": task_loss(self.text_forward(lesson.batch), lesson.labels)}

    def dialogue_phases(self) -> Iterator[Phase]:
        raise NotImplementedError

    def phases(self) -> Iterator[Phase]:
        options = self.options
        if self.text:
            groups = self.text.groups(options.text_learning_rate, options.text_weight_decay)
            groups.append(Group(self.text_head.parameters(), options.text_learning_rate))
            yield Phase(
                "text",
                [Update(self.text_losses, groups, clip=1.0)],
                options.text_epochs,
                options.text_batch_size,
                trains_teacher=True,
                forward=self.text_forward,
            )
            for module in (self.text, self.text_head):
                module.requires_grad_(False)
        yield from self.dialogue_phases()

    def mixed_phase(self, name: str, losses: Callable[[Lesson], Losses]) -> Phase:
        """With `MixedOptions`."""
        options, subset = self.options, self._subset()
        return Phase(
            name,
            [Update(losses, self.groups())],
            options.epochs,
            options.batch_size,
            sampler=self._damage,
            validate_on=subset or "all",
            by_dialogue=True,
        )

    def _subset(self) -> tuple[Modality, ...]:
        letters = self.options.train_subset or ""
        subset = tuple(modality for modality in self.spec.modalities if LETTERS[modality] in letters)
        if len(subset) < len(set(letters)):
            raise AffectflowError(
                f"`train_subset` is '{letters}', but the training rows have only "
                f"{' and '.join(self.spec.modalities)}."
            )
        return subset

    def _damage(self, available: Flags, generator: np.random.Generator) -> Flags:
        """One dialogue's rows all show one subset, or share a rate of P3. No row is left with nothing."""
        rate, subset = self.options.train_rate, self._subset()
        if subset:
            keep = np.isin(self.spec.modalities, subset)
        elif rate is None and generator.random() < 0.5:
            keep = generator.permutation(subsets(available.shape[1]))[0]
        else:
            rate = generator.integers(HIGHEST_TENTH["P3"] + 1) / 10 if rate is None else rate
            return drop_slots(
                available, slot_chance(available, rate), generator.random((*available.shape, 2))
            )
        return np.where((available & keep).any(1, keepdims=True), available & keep, available)
