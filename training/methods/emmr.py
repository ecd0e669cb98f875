"""EMMR. Zeng, Zhou and Liu: Mitigating Inconsistencies in Multimodal Sentiment Analysis under Uncertain
Missing Modalities. EMNLP 2022.

The absent modality is reconstructed. If having it would change the label it is *key*, and an ensemble of
three reconstructions decides. Otherwise the Transformer backbone does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from affectflow.training.batch import Batch, Lesson, Stream
from affectflow.training.method import Losses
from affectflow.training.methods.common_space import (
    CommonSpace,
    CommonSpaceOptions,
    Encoded,
    GatedPooling,
    block,
)
from affectflow.training.nn.cascade import Autoencoder, Cascade
from affectflow.training.nn.encoders import Named
from affectflow.training.nn.losses import task_loss
from affectflow.training.spec import Spec

BRANCHES = ("transformer", "autoencoder", "cascade")


@dataclass(frozen=True)
class Verdicts:
    """A branch's view of M + 1 subsets: each without one modality, in the store's order, and then all."""

    vectors: Tensor
    """[B, M + 1, width]"""
    logits: Tensor
    """[B, M + 1, classes]"""


def recover(encoded: Encoded, reconstruction: Stream, present: Tensor) -> Stream:
    """X with the absent modalities' slots taken from the reconstruction."""
    kept = encoded.steps(present)[..., None]
    return Stream(encoded.inputs.values.where(kept, reconstruction.values), encoded.inputs.mask)


def subset_shares(logits: Tensor, confidence: Literal["probability", "logit"]) -> Tensor:
    """a [B, subsets], from logits [B, subsets, classes]."""
    return (logits.softmax(2) if confidence == "probability" else logits).amax(2).softmax(1)


class Judges(nn.Module):
    """One branch's block, pooling and classifier for each subset."""

    def __init__(self, options: CommonSpaceOptions, spec: Spec) -> None:
        super().__init__()
        count, classes = len(spec.modalities) + 1, len(spec.labels.class_names)
        self.readers = nn.ModuleList(
            nn.Sequential(block(options.width, options), GatedPooling(options.width)) for _ in range(count)
        )
        self.heads = nn.ModuleList(nn.Linear(options.width, classes) for _ in range(count))

    def forward(self, recovered: Stream, encoded: Encoded) -> Verdicts:
        count = len(encoded.sizes)
        subsets = encoded.steps(~torch.eye(count + 1, count, dtype=torch.bool, device=recovered.mask.device))
        vectors = [
            read(Stream(recovered.values, recovered.mask & steps))
            for read, steps in zip(self.readers, subsets, strict=True)
        ]
        logits = [head(vector) for head, vector in zip(self.heads, vectors, strict=True)]
        return Verdicts(torch.stack(vectors, 1), torch.stack(logits, 1))


class EMMR(CommonSpace):
    version = 1

    class Options(CommonSpaceOptions):
        epochs: PositiveInt = 10
        blocks: PositiveInt = 5
        """Autoencoders in the cascade branch."""
        subset_weight: NonNegativeFloat = 0.1
        confidence: Literal["probability", "logit"] = "probability"

    tagged = False
    needs_one_class = True
    steps_per_pass = 4096

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        width = options.width
        self.autoencoder = Autoencoder(width, leaky=True)
        self.cascade = Cascade((Autoencoder(width, leaky=True) for _ in range(options.blocks)), nn.Identity())
        self.judges = Named((branch, Judges(options, spec)) for branch in BRANCHES)
        self.branch_score = nn.Linear(width, 1, bias=False)

    def consult(self, branch: str, encoded: Encoded, present: Tensor) -> tuple[Stream, Verdicts]:
        """A branch's reconstruction, and its verdicts on the recovered input."""
        if branch == "transformer":
            reconstruction = self.decoder(encoded.states)
        elif branch == "autoencoder":
            reconstruction = encoded.inputs.map(self.autoencoder)
        else:
            reconstruction = encoded.inputs.map(lambda steps: self.cascade(steps)[0])
        return reconstruction, self.judges[branch](recover(encoded, reconstruction, present), encoded)

    def is_key(self, verdicts: Verdicts, backbone: Tensor, present: Tensor) -> Tensor:
        """[B]: whether the recovered input gets another label than what is present."""
        labels, absent = verdicts.logits.argmax(2), (~present).sum(1)
        own = self.spec.labels.predicted_classes(backbone)
        available = labels.take_along_dim(present.int().argmin(1, keepdim=True), 1)[:, 0]
        return (absent > 0) & (labels[:, -1] != available.where(absent == 1, own))

    def ensemble(self, verdicts: Sequence[Verdicts]) -> Tensor:
        """[B, width]"""
        mixes = [
            (subset_shares(v.logits[:, :-1], self.options.confidence)[..., None] * v.vectors[:, :-1]).sum(1)
            for v in verdicts
        ]
        branches = torch.stack(mixes, 1).tanh()
        return (self.branch_score(branches).softmax(1) * branches).sum(1)

    def forward(self, batch: Batch) -> Tensor:
        """A branch reads just the rows whose output it can change."""
        encoded, present = self.trunk(batch), batch.present
        backbone = self.head(self.pool(encoded.states))
        if present.all():
            return backbone
        first = self.consult(BRANCHES[0], encoded.of_rows(~present.all(1)), present)[1]
        key = self.is_key(first, backbone, present)
        others = [self.consult(branch, encoded.of_rows(key), present)[1] for branch in BRANCHES[1:]]
        return self.head(self.ensemble([first, *others])).where(key[:, None], backbone)

    def student_losses(self, lesson: Lesson) -> Losses:
        encoded, present = self.trunk(lesson.batch), lesson.batch.present
        reconstructions, verdicts = zip(*(self.consult(b, encoded, present) for b in BRANCHES), strict=True)
        backbone = self.head(self.pool(encoded.states))
        key = self.is_key(verdicts[0], backbone, present)
        outputs = self.head(self.ensemble(verdicts)).where(key[:, None], backbone)
        lesson.logged["key_share"] = key.float().mean()
        logits = torch.cat([v.logits for v in verdicts], 1)
        classes = self.spec.labels.as_classes(lesson.labels).repeat_interleave(logits.shape[1])
        return {
            "task": task_loss(outputs, lesson.labels),
            "forward": self.forward_loss(lesson, encoded),
            **{
                f"backward_{branch}": self.backward_loss(lesson, encoded, reconstruction)
                for branch, reconstruction in zip(BRANCHES, reconstructions, strict=True)
            },
            "subsets": self.options.subset_weight * task_loss(logits.flatten(0, 1), classes),
        }
