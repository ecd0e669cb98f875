"""What TATE and EMMR share: the common space, its Transformer and pooling, and their two phases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from affectflow.records import Modality
from affectflow.training.batch import Batch, Flags, Lesson, Stream, shared_by_conditions
from affectflow.training.fitting.options import Share
from affectflow.training.masks import damage_rows
from affectflow.training.method import (
    Criterion,
    Dropout,
    Losses,
    Method,
    Phase,
    Teacher,
    UnscaledOptions,
    Update,
)
from affectflow.training.nn.attention import Transformer
from affectflow.training.nn.dropout import TextDropout
from affectflow.training.nn.encoders import Named
from affectflow.training.nn.losses import EXCLUDED_LOGIT, step_divergence
from affectflow.training.spec import Spec

HEADS = 4
ABSENT_SLOTS = 4  # steps of zero input that stand for an absent modality
TAG_ORDER: tuple[Modality, ...] = ("vision", "audio", "text")
TAG_WIDTH = 1 + len(TAG_ORDER)


class CommonSpaceOptions(UnscaledOptions):
    epochs: PositiveInt = 15
    """Of the second phase."""
    patience: PositiveInt | None = None
    criterion: Criterion = "macro_f1"
    teacher_epochs: PositiveInt | None = None
    """Null: as many as `epochs`."""
    width: int = Field(300, gt=0, multiple_of=HEADS)
    attention_dropout: Dropout = 0.2
    text_dropout: Dropout = 0.0
    """Of the stored vectors' values."""
    missing_rate: Share = 0.5
    missing: Literal["single", "multiple"] = "multiple"
    """The second phase damages its rows as P2 does, anew in each epoch."""
    divergence: Literal["sym_kl", "js"] = "sym_kl"
    teacher_input: Literal["masked", "complete"] = "masked"
    forward_weight: NonNegativeFloat = 0.1
    backward_weight: NonNegativeFloat = 0.1

    def for_damaged_rows(self) -> Self:
        return self.model_copy(update={"missing_rate": 0.0})


def block(width: int, options: CommonSpaceOptions) -> Transformer:
    return Transformer(width, HEADS, attention_dropout=options.attention_dropout)


def tags(batch: Batch) -> Tensor:
    """g [B, 4]: complete, vision absent, audio absent, text absent. A stream that is switched off is not."""
    complete = batch.present.all(1)
    absent = [~batch[m].present if m in batch.streams else torch.zeros_like(complete) for m in TAG_ORDER]
    return torch.stack([complete, *absent], 1).float()


@dataclass(frozen=True)
class Encoded:
    """X and Z, in which the modalities follow one another in time."""

    inputs: Stream
    states: Stream
    sizes: Sequence[int]
    """Each modality's steps, padding included."""

    def steps(self, flags: Tensor) -> Tensor:
        """Flags per modality [B, M] as flags per step [B, T]."""
        return flags.repeat_interleave(torch.tensor(self.sizes, device=flags.device), 1)

    def of_rows(self, rows: Tensor) -> Encoded:
        """With no valid step outside these rows [B]."""
        mask = self.inputs.mask & rows[:, None]
        inputs, states = (Stream(s.values * mask[..., None], mask) for s in (self.inputs, self.states))
        return Encoded(inputs, states, self.sizes)

    def parts(self) -> list[Stream]:
        """Z, modality by modality."""
        pairs = zip(
            self.states.values.split(self.sizes, 1), self.states.mask.split(self.sizes, 1), strict=True
        )
        return [Stream(*pair) for pair in pairs]

    def states_like(self, other: Encoded, present: Tensor) -> Stream:
        """Z with each modality's steps where `other` has them. `present` [B, M] is what `other` was shown.

        Without text, `other` has grid steps where this has words. None matches then, so each gets the mean.
        """
        matched = []
        for mine, theirs, shown in zip(self.parts(), other.parts(), present.T, strict=True):
            same = mine.resized(theirs.mask.shape[1])
            recut = (shown & (mine.mask.sum(1) != theirs.mask.sum(1)))[:, None]
            mean = mine.mean()[:, None] * theirs.mask[..., None]
            matched.append(
                Stream(mean.where(recut[..., None], same.values), theirs.mask.where(recut, same.mask))
            )
        return Stream.join(matched)


class Trunk(nn.Module):
    """Each modality through its own block, then the matrices that it shares with each other one, then Z."""

    def __init__(self, options: CommonSpaceOptions, spec: Spec, tagged: bool) -> None:
        super().__init__()
        width, self.tagged = options.width, tagged
        self.width = width + TAG_WIDTH * tagged
        self.text_dropout = TextDropout(options.text_dropout)
        self.project = Named((m, nn.Linear(columns, width, bias=False)) for m, columns in spec.widths.items())
        self.blocks = Named((modality, block(width, options)) for modality in spec.modalities)
        self.shared = Named(
            ("_".join(pair), nn.Linear(width, width // (len(spec.modalities) - 1), bias=False))
            for pair in combinations(spec.modalities, 2)
        )
        self.encoder = block(self.width, options)

    @shared_by_conditions
    def common(self, stream: Stream, modality: Modality) -> Stream:
        """C for one modality."""
        encoded = self.blocks[modality](stream.or_zeros(ABSENT_SLOTS).map(self.project[modality]))
        matrices = [matrix for pair, matrix in self.shared.named_children() if modality in pair.split("_")]
        return encoded.map(lambda steps: torch.cat([matrix(steps) for matrix in matrices], 1))

    def forward(self, batch: Batch) -> Encoded:
        parts = [
            self.common(stream, modality) for modality, stream in self.text_dropout(batch).streams.items()
        ]
        inputs = Stream.join(parts)
        if self.tagged:
            tag = tags(batch)[:, None].expand(-1, inputs.mask.shape[1], -1)
            inputs = inputs.with_values(torch.cat([inputs.values, tag], 2))
        return Encoded(inputs, self.encoder(inputs), [part.mask.shape[1] for part in parts])


class GatedPooling(nn.Module):
    """A mean over the steps, weighted by softmax(wᵀ(U z ⊙ σ(M z)))."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weigh = nn.Sequential(
            nn.Linear(width, 2 * width, bias=False), nn.GLU(), nn.Linear(width, 1, bias=False)
        )

    def forward(self, stream: Stream) -> Tensor:
        weights = stream.map(self.weigh).values.where(stream.mask[..., None], EXCLUDED_LOGIT).softmax(1)
        return (weights * stream.values).sum(1)


class CommonSpace(Method):
    """A subclass writes `forward`, and `student_losses` for the second phase."""

    version = 1
    min_modalities = 2
    search_on = "all"
    steps_per_pass = 8192
    tagged: ClassVar[bool]
    teacher: Teacher

    def __init__(self, options: CommonSpaceOptions, spec: Spec) -> None:
        super().__init__(options, spec)
        self.trunk = Trunk(options, spec, self.tagged)
        self.decoder = block(self.trunk.width, options)
        self.pool = GatedPooling(self.trunk.width)
        self.head = nn.Sequential(
            nn.Linear(self.trunk.width, options.width), nn.Linear(options.width, spec.outputs)
        )

    def student_losses(self, lesson: Lesson) -> Losses:
        raise NotImplementedError

    def forward_loss(self, lesson: Lesson, encoded: Encoded) -> Tensor:
        """d(Z, Z*), weighted."""
        complete = self.options.teacher_input == "complete"
        seen = self.teacher(lesson.view(lesson.available) if complete else lesson.batch)
        taught = seen.states_like(encoded, lesson.batch.present)
        return self.options.forward_weight * self._distance(encoded.states, taught, encoded, lesson)

    def backward_loss(self, lesson: Lesson, encoded: Encoded, reconstruction: Stream) -> Tensor:
        """d(R, X), weighted."""
        return self.options.backward_weight * self._distance(reconstruction, encoded.inputs, encoded, lesson)

    def _distance(self, first: Stream, second: Stream, encoded: Encoded, lesson: Lesson) -> Tensor:
        return step_divergence(self.options.divergence, first, second, encoded.steps(lesson.available)).mean()

    def phases(self) -> Iterator[Phase]:
        epochs, size = self.options.epochs, self.options.batch_size
        update = Update(self.losses, self.groups())
        yield Phase("teacher", [update], self.options.teacher_epochs or epochs, size, trains_teacher=True)
        self.teacher = Teacher(self.trunk)
        update = Update(self.student_losses, self.groups())
        yield Phase("student", [update], epochs, size, sampler=self._sample, validate_on="all")

    def _sample(self, available: Flags, generator: np.random.Generator) -> Flags:
        draws = generator.random((len(available), 2))
        return damage_rows(available, self.options.missing_rate, draws, self.options.missing)
