"""Self-MM. Yu, Xu, Yuan and Wu: Learning Modality-Specific Representations with Self-Supervised
Multi-Task Learning for Multimodal Sentiment Analysis. AAAI 2021.

Beside the fused head, each modality has a head of its own. Its labels are generated during training,
from how far the modality's representation lies from the positive and the negative centre.
"""

from collections.abc import Iterator
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from affectflow.records import Modality
from affectflow.training.batch import Batch, Lesson
from affectflow.training.method import Dropout, Losses, Method, Phase, Update, by_corpus
from affectflow.training.nn.encoders import Named, mlp
from affectflow.training.nn.losses import task_loss
from affectflow.training.nn.summaries import SelfMMEncoderOptions, SelfMMEncoders
from affectflow.training.spec import Spec
from affectflow.training.tasks.scores import SCORE_LIMIT

EPSILON = 1e-8
FUSION = "fusion"


class Head(nn.Module):
    """One head, with each training row's latest representation and label, and the two centres.

    Labels are [rows, K]. A score has K = 1; a class is K scores of ±1, each with its own two centres.
    """

    stored: Tensor
    labels: Tensor
    seen: Tensor
    centres: Tensor

    def __init__(self, columns: int, width: int, dropout: float, spec: Spec) -> None:
        super().__init__()
        self.represent = nn.Sequential(nn.Dropout(dropout), nn.Linear(columns, width), nn.ReLU())
        self.predict = mlp(width, width, spec.outputs)
        rows = len(spec.training_ids)
        self.register_buffer("stored", torch.zeros(rows, width))
        self.register_buffer("labels", torch.zeros(rows, spec.outputs))
        self.register_buffer("seen", torch.zeros(rows, dtype=torch.bool))
        self.register_buffer("centres", torch.zeros(2, spec.outputs, width))

    def current_labels(self, rows: Tensor, truth: Tensor) -> Tensor:
        return self.labels[rows].where(self.seen[rows, None], truth)

    def relative_distance(self, vectors: Tensor, squared: bool) -> Tensor:
        """α [B, K]: how much nearer the positive centre is than the negative one."""
        positive, negative = (vectors[:, None] - self.centres[:, None]).norm(dim=3).pow(2 if squared else 1)
        return (negative - positive) / (positive + EPSILON)

    def remember(self, rows: Tensor, vectors: Tensor, labels: Tensor) -> None:
        self.stored[rows], self.labels[rows], self.seen[rows] = vectors, labels, True
        # A zero label, which is also that of a row not yet seen, belongs to neither centre.
        members = torch.stack([self.labels.T > 0, self.labels.T < 0]).float()
        counts = members.sum(2, keepdim=True)
        self.centres.copy_((members @ self.stored / counts).where(counts > 0, self.centres))


def proposed_label(truth: Tensor, unimodal: Tensor, fused: Tensor) -> Tensor:
    """The mean of the label scaled and the label shifted by the two relative distances, before clipping."""
    return (truth * unimodal / (fused + EPSILON) + truth + unimodal - fused) / 2


class SelfMM(Method):
    version = 1

    class Options(SelfMMEncoderOptions):
        batch_size: PositiveInt = by_corpus(16, mosei=32)
        distance: Literal["plain", "squared"] = "plain"
        """The label generator's distance to a centre."""
        fusion_head_width: PositiveInt = 128
        text_head_width: PositiveInt = 32
        audio_head_width: PositiveInt = 16
        vision_head_width: PositiveInt = 32
        fusion_dropout: Dropout = by_corpus(0.0, mosei=0.1)
        text_dropout: Dropout = by_corpus(0.1, mosei=0.0)
        audio_dropout: Dropout = by_corpus(0.1, mosei=0.0)
        vision_dropout: Dropout = 0.0

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        self.encoders = SelfMMEncoders(options, spec)
        inputs = [(FUSION, sum(self.encoders.widths.values())), *self.encoders.widths.items()]
        # The paper calls its heads tasks, and checkpoints hold their weights under that name.
        self.tasks = Named(
            (
                name,
                Head(
                    columns, getattr(options, f"{name}_head_width"), getattr(options, f"{name}_dropout"), spec
                ),
            )
            for name, columns in inputs
        )

    @classmethod
    def fine_tunes(cls, options: Options) -> bool:
        return options.fine_tune

    def forward(self, batch: Batch) -> Tensor:
        fusion = self.tasks[FUSION]
        return fusion.predict(fusion.represent(torch.cat(list(self.encoders(batch).values()), 1)))

    def phases(self) -> Iterator[Phase]:
        options, update = self.options, Update(self.losses, self.encoders.groups([self.tasks]))
        yield Phase("train", [update], options.epochs, options.batch_size, options.accumulation)

    def losses(self, lesson: Lesson) -> Losses:
        features = self.encoders(lesson.batch)
        fused = self.tasks[FUSION].represent(torch.cat(list(features.values()), 1))
        vectors = {m: self.tasks[m].represent(feature) for m, feature in features.items()}
        truth = self.spec.labels.as_scores(lesson.labels)
        terms = {"task": task_loss(self.tasks[FUSION].predict(fused), lesson.labels)}
        for modality, vector in vectors.items():
            head = self.tasks[modality]
            labels = head.current_labels(lesson.rows, truth)
            weights = (labels - truth).abs().tanh() * lesson.batch[modality].present[:, None]
            terms[modality] = (weights * (head.predict(vector) - labels).abs()).mean()
        self._generate(lesson, truth, fused, vectors)
        return terms

    @torch.no_grad()
    def _generate(
        self, lesson: Lesson, truth: Tensor, fused: Tensor, vectors: dict[Modality, Tensor]
    ) -> None:
        """Update the labels, then the stored vectors and centres. A lesson may hold several batches."""
        n, squared = lesson.epoch, self.options.distance == "squared"
        clipped = truth.new_zeros(())
        for batch in torch.arange(len(truth), device=truth.device).split(self.options.batch_size):
            fused_distance = self.tasks[FUSION].relative_distance(fused[batch], squared)
            for modality, vector in vectors.items():
                head, present = self.tasks[modality], lesson.batch[modality].present[batch]
                own = batch[present]
                labels = head.current_labels(lesson.rows[own], truth[own])
                if n > 1:
                    distance = head.relative_distance(vector[own], squared)
                    proposed = proposed_label(truth[own], distance, fused_distance[present])
                    clipped += (proposed.abs() > SCORE_LIMIT).sum()
                    labels = ((n - 1) * labels + 2 * proposed.clamp(-SCORE_LIMIT, SCORE_LIMIT)) / (n + 1)
                head.remember(lesson.rows[own], vector[own], labels)
            self.tasks[FUSION].remember(lesson.rows[batch], fused[batch], truth[batch])
        lesson.logged["clipped_share"] = clipped / (lesson.batch.present.sum() * truth.shape[1]).clamp(min=1)

    def generated_labels(self) -> dict[Modality, tuple[Tensor, Tensor]]:
        heads = {modality: self.tasks[modality] for modality in self.spec.modalities}
        return {m: (head.seen.nonzero()[:, 0], head.labels[head.seen]) for m, head in heads.items()}
