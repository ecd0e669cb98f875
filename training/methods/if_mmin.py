"""IF-MMIN. Zuo, Liu, Zhao, Gao and Li: Exploiting Modality-Invariant Feature for Robust Multimodal Emotion
Recognition with Missing Modalities. ICASSP 2023.

MMIN, with one network that maps every modality's embedding into a common space. Those invariant features
guide each block of the cascade, and take the place of the cycle.
"""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from affectflow.training.batch import Batch, Lesson
from affectflow.training.method import Criterion, Losses, Teacher
from affectflow.training.methods.embedding_repair import HEAD_WIDTHS, EmbeddingRepair
from affectflow.training.methods.mmin import ImaginationOptions
from affectflow.training.nn.cascade import BOTTLENECK, imagination
from affectflow.training.nn.encoders import mlp
from affectflow.training.nn.losses import divergence, pairwise_discrepancy, task_loss
from affectflow.training.spec import Spec


class IFMMIN(EmbeddingRepair):
    version = 1

    class Options(ImaginationOptions):
        epochs: PositiveInt = 40
        learning_rate: PositiveFloat = 2e-4
        criterion: Criterion = "ua"
        teacher_batch_size: PositiveInt = 64
        cmd_weight: NonNegativeFloat = 1.0
        imagination_weight: NonNegativeFloat = 1.0
        invariance_weight: NonNegativeFloat = 100.0
        combine: Literal["add", "concat"] = "add"
        """Add the invariant features before every block, or join them to h before MMIN's cascade."""

    first_phase_compares_rows = True

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec, views=2)
        width = options.width
        self.invariance = nn.Sequential(
            nn.Unflatten(1, (-1, width)),
            mlp(width, width, width, activation=nn.LeakyReLU),
            nn.LeakyReLU(),
            nn.Flatten(1),
        )
        self.join = nn.Linear(2 * self.width, self.width) if options.combine == "concat" else None
        self.cascade = imagination(self.width, options.blocks)
        self.head = mlp(options.blocks * BOTTLENECK, *HEAD_WIDTHS, spec.outputs, dropout=options.dropout)

    def _encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """h and H, both [B, M × width]."""
        embedded = self.embeddings(batch)
        return embedded, self.invariance(embedded)

    def first_forward(self, batch: Batch) -> Tensor:
        return self.first_head(torch.cat(self._encode(batch), 1))

    def first_losses(self, lesson: Lesson) -> Losses:
        embedded, invariant = self._encode(lesson.batch)
        discrepancy = pairwise_discrepancy(invariant.split(self.options.width, 1), lesson.batch.present)
        return {
            "task": task_loss(self.first_head(torch.cat([embedded, invariant], 1)), lesson.labels),
            "cmd": self.options.cmd_weight * discrepancy,
        }

    def freeze(self) -> None:
        super().freeze()
        self.invariance_teacher = Teacher(self.invariance)

    def _imagine(self, embedded: Tensor, invariant: Tensor) -> tuple[Tensor, Tensor]:
        if self.join:
            return self.cascade(self.join(torch.cat([embedded, invariant], 1)))
        return self.cascade(embedded, invariant)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self._imagine(*self._encode(batch))[1])

    def losses(self, lesson: Lesson) -> Losses:
        options, real = self.options, self.embeddings.columns(lesson.available)
        embedded, invariant = self._encode(lesson.batch)
        imagined, bottlenecks = self._imagine(embedded, invariant)
        hidden = self.teacher(lesson.view(~lesson.batch.present))
        complete = self.invariance_teacher(self.teacher(lesson.view(lesson.available)))
        return {
            "task": task_loss(self.head(bottlenecks), lesson.labels),
            "imagination": options.imagination_weight
            * divergence(options.divergence, imagined, hidden, real).mean(),
            "invariance": options.invariance_weight
            * divergence(options.divergence, invariant, complete, real).mean(),
        }
