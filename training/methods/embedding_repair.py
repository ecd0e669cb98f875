"""What MMIN, IF-MMIN and MRAN share: MMIN's encoders and its two phases.

First the encoders learn on complete rows, and a copy becomes the teacher. Then they go on learning on
rows that lack modalities, together with whatever repairs their embeddings.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from affectflow.records import Modality
from affectflow.training.batch import Batch, Flags, Lesson, Stream, shared_by_conditions
from affectflow.training.masks import choose_subsets
from affectflow.training.method import (
    Criterion,
    Dropout,
    Group,
    Losses,
    Method,
    Phase,
    Teacher,
    UnscaledOptions,
    Update,
    by_corpus,
)
from affectflow.training.nn.encoders import Named, Recurrent, TextCnn, mlp
from affectflow.training.nn.losses import task_loss
from affectflow.training.nn.statistics import AddedStatistics, StatisticsOptions
from affectflow.training.spec import Spec

ABSENT_STEPS = 5  # of zero input for an absent modality: the widest text convolution
HEAD_WIDTHS = (128, 128)


class RepairOptions(UnscaledOptions, StatisticsOptions):
    epochs: PositiveInt = 60
    """Of the second phase. In both, the learning rate falls over the second half."""
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = by_corpus(2e-4, msp_improv=5e-4)
    patience: PositiveInt | None = None
    criterion: Criterion = by_corpus("ua", msp_improv="macro_f1")
    teacher_epochs: PositiveInt = 20
    teacher_batch_size: PositiveInt = by_corpus(128, msp_improv=64)
    teacher_dropout: Dropout = 0.3
    text_dropout: Dropout = 0.5
    width: PositiveInt = 128
    """Of each modality's embedding."""
    include_complete: bool = False
    """Let the second phase also train and validate on complete rows."""


class Embeddings(nn.Module):
    """Max-pooled LSTMs for audio and vision, and convolutions for text. What is absent is a zero input."""

    def __init__(self, options: RepairOptions, spec: Spec, text_width: int) -> None:
        super().__init__()
        width, dropout = options.width, options.text_dropout
        self.widths: dict[Modality, int] = {m: text_width if m == "text" else width for m in spec.modalities}
        self.encoders = Named[nn.Module](
            (
                m,
                TextCnn(columns, width, text_width, dropout)
                if m == "text"
                else Recurrent(columns, width, "max"),
            )
            for m, columns in spec.widths.items()
        )
        self.statistics = AddedStatistics(options, spec, self.widths)

    def forward(self, batch: Batch) -> Tensor:
        """h [B, sum of the widths]"""
        return torch.cat([self.statistics(batch, m, self._encode(batch[m], m)) for m in self.widths], 1)

    @shared_by_conditions
    def _encode(self, stream: Stream, modality: Modality) -> Tensor:
        return self.encoders[modality](stream.or_zeros(ABSENT_STEPS))

    def columns(self, flags: Tensor) -> Tensor:
        """Flags per modality [B, M] as flags per column of h."""
        return flags.repeat_interleave(torch.tensor(list(self.widths.values()), device=flags.device), 1)


class EmbeddingRepair(Method):
    """A subclass writes `forward` and `losses` for the second phase, and may use `self.teacher` there."""

    version = 1
    min_modalities = 2
    search_on = "all"
    first_phase_compares_rows: ClassVar[bool] = False
    teacher: Teacher

    def __init__(
        self, options: RepairOptions, spec: Spec, text_width: int | None = None, views: int = 1
    ) -> None:
        """`views` counts the vectors as wide as h that the first phase's head reads."""
        super().__init__(options, spec)
        self.embeddings = Embeddings(options, spec, text_width or options.width)
        self.width = sum(self.embeddings.widths.values())
        self.first_head = mlp(views * self.width, *HEAD_WIDTHS, spec.outputs, dropout=options.teacher_dropout)

    def first_forward(self, batch: Batch) -> Tensor:
        return self.first_head(self.embeddings(batch))

    def first_losses(self, lesson: Lesson) -> Losses:
        return {"task": task_loss(self.first_forward(lesson.batch), lesson.labels)}

    def freeze(self) -> None:
        self.teacher = Teacher(self.embeddings)

    def groups(self) -> list[Group]:
        """One per module, since each is clipped on its own."""
        others = [module for module in self.children() if module is not self.embeddings]
        encoders = [*self.embeddings.encoders.children(), self.embeddings.statistics]
        parts = [module.parameters() for module in (*encoders, *others)]
        rate, decay = self.options.learning_rate, self.options.weight_decay
        return [Group(parameters, rate, decay) for parameters in (*parts, self.parameters(recurse=False))]

    def phases(self) -> Iterator[Phase]:
        options = self.options
        yield Phase(
            "teacher",
            [Update(self.first_losses, self.groups(), clip=0.5)],
            options.teacher_epochs,
            options.teacher_batch_size,
            decays=True,
            compares_rows=self.first_phase_compares_rows,
            trains_teacher=True,
            forward=self.first_forward,
        )
        self.freeze()
        yield Phase(
            "student",
            [Update(self.losses, self.groups(), beta1=0.5, clip=1.0)],
            options.epochs,
            options.batch_size,
            decays=True,
            sampler=self._sample,
            validate_on="all" if options.include_complete else "incomplete",
        )

    def _sample(self, available: Flags, generator: np.random.Generator) -> Flags:
        fewest = 0 if self.options.include_complete else 1
        return choose_subsets(available, generator.random(len(available)), range(fewest, available.shape[1]))
