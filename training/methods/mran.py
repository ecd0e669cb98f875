"""MRAN. Luo, Xu and Lai: Multimodal Reconstruct and Align Net for Missing Modality Problem in Sentiment
Analysis. MMM 2023.

Each modality's embedding is repaired by adding what the others and the presence mask suggest. All are then
moved into the space of word vectors, where the names of the classes are the anchors that classify them.
"""

from pathlib import Path
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from affectflow.pretrained.hub import fetch
from affectflow.store.recipe import Recipe
from affectflow.training.batch import Batch, Lesson
from affectflow.training.method import Dropout, Losses
from affectflow.training.methods import anchors
from affectflow.training.methods.embedding_repair import EmbeddingRepair, RepairOptions
from affectflow.training.nn.encoders import Named, mlp
from affectflow.training.nn.losses import divergence, task_loss
from affectflow.training.spec import Spec, TextSource
from affectflow.training.tasks.registry import task_of

USUAL_ANCHOR_MODEL = "google-bert/bert-base-uncased"


class MRAN(EmbeddingRepair):
    version = 1

    class Options(RepairOptions):
        glove: str | None = None
        """A GloVe text file, from which the anchors are taken."""
        anchor_model: str | None = None
        """Without `glove`, the model whose word embeddings are. Null: the text stream's, else BERT."""
        text_dropout: Dropout = 0.0
        """The alignment loss presses text's units to the edge of their ReLU. With dropout, its noise is
        what fires them, and half of them fall silent in testing."""
        hidden_width: PositiveInt = 256
        reconstruction_weight: NonNegativeFloat = 1.0
        alignment_weight: NonNegativeFloat = 0.1
        normalize_features: bool = False
        """Scale each modality's vector to unit length before it meets the anchors."""
        fixed_votes: bool = False
        """Keep each modality's weight in the logits at 1."""

    needs_one_class = True
    anchors: Tensor

    def __init__(self, options: Options, spec: Spec) -> None:
        vectors = torch.tensor(spec.prepared["anchors"])
        size, hidden, count = vectors.shape[1], options.hidden_width, len(spec.modalities)
        super().__init__(options, spec, text_width=size)
        widths = self.embeddings.widths.items()
        self.register_buffer("anchors", vectors)
        self.from_others = Named((m, mlp(self.width, hidden, width)) for m, width in widths)
        self.from_mask = Named((m, mlp(count, hidden, width)) for m, width in widths)
        self.project = Named[nn.Module](
            (m, nn.Identity() if m == "text" else mlp(width, hidden, size)) for m, width in widths
        )
        self.votes = nn.Parameter(torch.ones(count), requires_grad=not options.fixed_votes)
        self.score_head = (
            None if spec.labels.outputs_are_class_logits else nn.Linear(count * size, spec.outputs)
        )

    @classmethod
    def files(cls, options: Options) -> list[Path]:
        return [Path(options.glove).expanduser()] if options.glove else []

    @classmethod
    def prepare(cls, options: Options, info: Recipe) -> dict[str, Any]:
        names = task_of(info.corpus.target).class_names
        if options.glove:
            path = cls.files(options)[0]
            vectors, origin = anchors.from_glove(path, names), f"the GloVe file {path.name}"
        else:
            own = None if options.anchor_model else TextSource.of(info)
            model = (
                fetch(own.model, own.revision) if own else fetch(options.anchor_model or USUAL_ANCHOR_MODEL)
            )
            vectors, origin = (
                anchors.from_model(model, names),
                f"the word embeddings of {model.name}, not GloVe",
            )
        return {"anchors": vectors.tolist(), "notes": {"anchors": f"The class anchors come from {origin}."}}

    def repair(self, embedded: Tensor, present: Tensor) -> list[Tensor]:
        """f′ per modality."""
        widths = self.embeddings.widths
        return [
            own + self.from_others[m](embedded) + self.from_mask[m](present.float())
            for m, own in zip(widths, embedded.split(list(widths.values()), 1), strict=True)
        ]

    def align(self, repaired: list[Tensor]) -> Tensor:
        """q [B, M, anchor width]"""
        queries = torch.stack(
            [self.project[m](f) for m, f in zip(self.spec.modalities, repaired, strict=True)], 1
        )
        return nn.functional.normalize(queries, dim=2) if self.options.normalize_features else queries

    def logits(self, queries: Tensor) -> Tensor:
        return (self.votes[:, None] * queries).sum(1) @ self.anchors.T

    def forward(self, batch: Batch) -> Tensor:
        queries = self.align(self.repair(self.embeddings(batch), batch.present))
        return self.score_head(queries.flatten(1)) if self.score_head else self.logits(queries)

    def losses(self, lesson: Lesson) -> Losses:
        options, classes = self.options, self.spec.labels.as_classes(lesson.labels)
        repaired = self.repair(self.embeddings(lesson.batch), lesson.batch.present)
        queries = self.align(repaired)
        complete = self.teacher(lesson.view(lesson.available)).split([f.shape[1] for f in repaired], 1)
        errors = torch.stack([divergence("mse", *pair) for pair in zip(repaired, complete, strict=True)], 1)
        distances = (queries - self.anchors[classes, None]).square().sum((1, 2))
        terms = {
            "polarity" if self.score_head else "task": task_loss(self.logits(queries), classes),
            "reconstruction": options.reconstruction_weight * (errors * lesson.available).sum(1).mean(),
            "alignment": options.alignment_weight * distances.mean(),
        }
        if self.score_head:
            terms["task"] = task_loss(self.score_head(queries.flatten(1)), lesson.labels)
        return terms
