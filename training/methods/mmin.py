"""MMIN. Zhao, Li and Jin: Missing Modality Imagination Network for Emotion Recognition with Uncertain
Missing Modalities. ACL 2021.

A cascade of autoencoders imagines the absent modalities' embeddings from the present ones, and a second
one imagines its way back. The label is predicted from the first cascade's bottlenecks.
"""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from affectflow.training.batch import Batch, Lesson
from affectflow.training.method import Dropout, Losses, by_corpus
from affectflow.training.methods.embedding_repair import HEAD_WIDTHS, EmbeddingRepair, RepairOptions
from affectflow.training.nn.cascade import BOTTLENECK, imagination
from affectflow.training.nn.encoders import mlp
from affectflow.training.nn.losses import divergence, task_loss
from affectflow.training.spec import Spec


class ImaginationOptions(RepairOptions):
    blocks: PositiveInt = 5
    dropout: Dropout = 0.5
    divergence: Literal["mse", "js"] = "mse"
    """Of the reconstruction losses. `js` compares softmaxed features, and needs its own weights."""


class MMIN(EmbeddingRepair):
    version = 1

    class Options(ImaginationOptions):
        forward_weight: NonNegativeFloat = by_corpus(4.0, msp_improv=2.0)
        cycle_weight: NonNegativeFloat = by_corpus(2.0, msp_improv=0.5)
        share_cycle: bool = by_corpus(False, msp_improv=True)
        """The way back uses the forward cascade's weights."""

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        self.cascade = imagination(self.width, options.blocks)
        self.cycle = None if options.share_cycle else imagination(self.width, options.blocks)
        self.head = mlp(options.blocks * BOTTLENECK, *HEAD_WIDTHS, spec.outputs, dropout=options.dropout)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.cascade(self.embeddings(batch))[1])

    def losses(self, lesson: Lesson) -> Losses:
        options, embedded = self.options, self.embeddings(lesson.batch)
        imagined, bottlenecks = self.cascade(embedded)
        returned, _ = (self.cycle or self.cascade)(imagined)
        hidden = self.teacher(lesson.view(~lesson.batch.present))
        real = self.embeddings.columns(lesson.available)
        return {
            "task": task_loss(self.head(bottlenecks), lesson.labels),
            "forward": options.forward_weight * divergence(options.divergence, imagined, hidden, real).mean(),
            "cycle": options.cycle_weight
            * divergence(options.divergence, returned, embedded.detach(), real).mean(),
        }
