"""MISA. Hazarika, Zimmermann and Poria: MISA: Modality-Invariant and -Specific Representations for
Multimodal Sentiment Analysis. ACM Multimedia 2020.

Each modality is split into a shared part, drawn towards the others', and a private part, kept apart from
all the rest. Together they have to give the modality back. Self-attention fuses the parts.
"""

from collections.abc import Iterator
from itertools import combinations

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from affectflow.training.batch import Batch, Lesson, Stream
from affectflow.training.method import Dropout, Group, Losses, Method, Phase, Update
from affectflow.training.nn.attention import Transformer
from affectflow.training.nn.encoders import Bidirectional, Named, mlp
from affectflow.training.nn.losses import divergence, pairwise_discrepancy, task_loss
from affectflow.training.nn.statistics import AddedStatistics, StatisticsOptions
from affectflow.training.nn.summaries import FineTuningOptions
from affectflow.training.nn.text_model import TextModel
from affectflow.training.spec import Spec

HEADS = 2


def overlap(first: Tensor, second: Tensor) -> Tensor:
    """‖AᵀB‖² per element, for batches [B, D] that are centred and have rows of unit length."""
    if len(first) < 2:
        return first.sum() * 0
    first, second = (nn.functional.normalize(vectors - vectors.mean(0)) for vectors in (first, second))
    return (first.T @ second).square().mean()


class MISA(Method):
    version = 1

    class Options(FineTuningOptions, StatisticsOptions):
        text_learning_rate: PositiveFloat = 2e-5
        text_weight_decay: NonNegativeFloat = 0.0
        width: int = Field(128, gt=0, multiple_of=HEADS)
        lstm_width: PositiveInt = 32
        dropout: Dropout = 0.2
        similarity_weight: NonNegativeFloat = 1.0
        difference_weight: NonNegativeFloat = 0.3
        reconstruction_weight: NonNegativeFloat = 1.0

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        width, modalities = options.width, spec.modalities
        self.text = TextModel(spec.text_model, spec.vocabulary, "mean") if spec.text_model else None
        recurrent = {
            modality: Bidirectional(columns, options.lstm_width)
            for modality, columns in spec.widths.items()
            if not (modality == "text" and self.text)
        }
        sizes = {m: lstm.width for m, lstm in recurrent.items()} | (
            {"text": self.text.width} if self.text else {}
        )
        self.recurrent = Named(recurrent.items())
        self.statistics = AddedStatistics(options, spec, {m: lstm.width for m, lstm in recurrent.items()})
        self.project = Named(
            (m, nn.Sequential(nn.Linear(sizes[m], width), nn.ReLU(), nn.LayerNorm(width))) for m in modalities
        )
        self.shared = nn.Sequential(nn.Linear(width, width), nn.Sigmoid())
        self.private = Named((m, nn.Sequential(nn.Linear(width, width), nn.Sigmoid())) for m in modalities)
        self.decoders = Named((modality, nn.Linear(width, width)) for modality in modalities)
        self.attention = Transformer(width, HEADS, dropout=options.dropout)
        self.head = mlp(
            2 * len(modalities) * width, len(modalities) * width, spec.outputs, dropout=options.dropout
        )

    @classmethod
    def fine_tunes(cls, options: Options) -> bool:
        return options.fine_tune

    def _split(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The modalities' vectors, their shared parts and their private parts, each [B, M, width]."""
        vectors = {
            m: self.text(batch) if m == "text" and self.text else self.recurrent[m](stream)
            for m, stream in batch.streams.items()
        }
        vectors = {m: self.project[m](self.statistics(batch, m, encoded)) for m, encoded in vectors.items()}
        whole = torch.stack(list(vectors.values()), 1)
        return whole, self.shared(whole), torch.stack([self.private[m](v) for m, v in vectors.items()], 1)

    def _fuse(self, shared: Tensor, private: Tensor, present: Tensor) -> Tensor:
        parts = Stream(torch.cat([private, shared], 1), present.repeat(1, 2))
        return self.head(self.attention(parts).values.flatten(1))

    def forward(self, batch: Batch) -> Tensor:
        return self._fuse(*self._split(batch)[1:], batch.present)

    def losses(self, lesson: Lesson) -> Losses:
        options, present = self.options, lesson.batch.present
        whole, shared, private = self._split(lesson.batch)
        numbers = range(present.shape[1])
        overlaps = [overlap(private[present[:, m], m], shared[present[:, m], m]) for m in numbers]
        for first, second in combinations(numbers, 2):
            both = present[:, first] & present[:, second]
            overlaps.append(overlap(private[both, first], private[both, second]))
        sums = zip(self.decoders.children(), (shared + private).unbind(1), strict=True)
        errors = divergence("mse", torch.stack([decode(part) for decode, part in sums], 1), whole)
        return {
            "task": task_loss(self._fuse(shared, private, present), lesson.labels),
            "similarity": options.similarity_weight * pairwise_discrepancy(shared.unbind(1), present),
            "difference": options.difference_weight * torch.stack(overlaps).sum(),
            "reconstruction": options.reconstruction_weight * (errors * present).mean(),
        }

    def phases(self) -> Iterator[Phase]:
        options = self.options
        rest = [module for module in self.children() if module is not self.text]
        groups = [Group(module.parameters(), options.learning_rate, options.weight_decay) for module in rest]
        if self.text:
            groups += self.text.groups(options.text_learning_rate, options.text_weight_decay)
        yield Phase(
            "train", [Update(self.losses, groups)], options.epochs, options.batch_size, compares_rows=True
        )
