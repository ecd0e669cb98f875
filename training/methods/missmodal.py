"""MissModal. Lin and Hu: MissModal: Increasing Robustness to Missing Modality in Multimodal Sentiment
Analysis. TACL 2023.

Each subset of the modalities has its own fusion network, and one predictor serves them all. Nothing is
reconstructed: three losses pull each subset's representation towards the complete one.
"""

from collections.abc import Iterator, Mapping
from itertools import compress
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from affectflow.records import Modality
from affectflow.training.batch import Batch, Lesson
from affectflow.training.masks import subsets
from affectflow.training.method import Criterion, Losses, Method, Phase, Update
from affectflow.training.nn.encoders import Named, mlp
from affectflow.training.nn.losses import mean_of, task_loss
from affectflow.training.nn.summaries import SelfMMEncoderOptions, SelfMMEncoders
from affectflow.training.spec import Spec

Subset = tuple[Modality, ...]


def geometric_loss(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Each row of `first` [B, D] is to pick its own row of `second` from all other rows of both."""
    own = torch.eye(len(first), dtype=torch.bool, device=first.device)
    across, within = first @ second.T / temperature, first @ first.T / temperature
    return (
        torch.cat([across, within.masked_fill(own, -torch.inf)], 1).logsumexp(1) - across.diagonal()
    ).mean()


def distance_loss(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).square().sum(1).mean()


class MissModal(Method):
    version = 1

    class Options(SelfMMEncoderOptions):
        criterion: Criterion = "loss"
        accumulation: PositiveInt = 1
        width: PositiveInt = 128
        geometric_weight: NonNegativeFloat = 0.1
        distance_weight: NonNegativeFloat = 0.1
        temperature: PositiveFloat = 0.5
        similarity: Literal["dot", "cosine"] = "dot"
        detach_complete: bool = False
        """Let only the incomplete views move towards the complete one."""

    min_modalities = 2
    search_on = "all"

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        self.encoders, width = SelfMMEncoders(options, spec), options.width
        self.subsets = [tuple(compress(spec.modalities, flags)) for flags in subsets(len(spec.modalities))]
        inputs = {"_".join(subset): sum(self.encoders.widths[m] for m in subset) for subset in self.subsets}
        self.fusions = Named(
            (name, nn.Sequential(mlp(columns, width, width, activation=nn.Tanh), nn.Tanh()))
            for name, columns in inputs.items()
        )
        self.head = mlp(width, width, spec.outputs)

    @classmethod
    def fine_tunes(cls, options: Options) -> bool:
        return options.fine_tune

    def _flags(self, subset: Subset, like: Tensor) -> Tensor:
        return like.new_tensor([modality in subset for modality in self.spec.modalities])

    def _fuse(self, subset: Subset, features: Mapping[Modality, Tensor], rows: Tensor) -> Tensor:
        return self.fusions["_".join(subset)](torch.cat([features[modality][rows] for modality in subset], 1))

    def _route(self, features: Mapping[Modality, Tensor], present: Tensor) -> Tensor:
        """[B, width]: each row through the network of just the modalities that it has."""
        fused = torch.zeros(len(present), self.options.width, device=present.device)
        for subset in self.subsets:
            if (rows := (present == self._flags(subset, present)).all(1)).any():
                fused[rows] = self._fuse(subset, features, rows)
        return fused

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self._route(self.encoders(batch), batch.present))

    def losses(self, lesson: Lesson) -> Losses:
        options, present = self.options, lesson.batch.present
        features = textless = self.encoders(lesson.batch)
        if "text" in features:
            # Without text, audio and vision come from the grid, here as in testing.
            textless = self.encoders(lesson.view(~self._flags(("text",), present).expand_as(present)))
        complete = self._route(features, present)
        anchor = complete.detach() if options.detach_complete else complete
        semantic, geometric, distance = [], [], []
        for subset in self.subsets[:-1]:
            flags = self._flags(subset, present)
            if (rows := (present >= flags).all(1) & (present > flags).any(1)).any():
                view = self._fuse(subset, features if "text" in subset else textless, rows)
                semantic.append(task_loss(self.head(view), lesson.labels[rows]))
                distance.append(distance_loss(anchor[rows], view))
                geometric.append(self._contrast(anchor[rows], view))
        return {
            "task": task_loss(self.head(complete), lesson.labels),
            "semantic": mean_of(semantic, complete),
            "geometric": options.geometric_weight * mean_of(geometric, complete),
            "distance": options.distance_weight * mean_of(distance, complete),
        }

    def _contrast(self, first: Tensor, second: Tensor) -> Tensor:
        if self.options.similarity == "cosine":
            first, second = nn.functional.normalize(first), nn.functional.normalize(second)
        temperature = self.options.temperature
        return (geometric_loss(first, second, temperature) + geometric_loss(second, first, temperature)) / 2

    def phases(self) -> Iterator[Phase]:
        options, update = self.options, Update(self.losses, self.encoders.groups([self.fusions, self.head]))
        yield Phase(
            "train",
            [update],
            options.epochs,
            options.batch_size,
            options.accumulation,
            validate_on="all",
            compares_rows=True,
        )
