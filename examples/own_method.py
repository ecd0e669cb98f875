"""A method of one's own: a gate weighs the modalities that a row has.

Put this file in a workspace, and name it in params.yaml as `gated: {kind: "own_method:GatedFusion"}`.
"""

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from affectflow.training.batch import Batch, Lesson
from affectflow.training.method import Losses, Method, MethodOptions
from affectflow.training.nn.encoders import Named, Recurrent, mlp
from affectflow.training.nn.losses import EXCLUDED_LOGIT, task_loss
from affectflow.training.spec import Spec


class GatedFusion(Method):
    class Options(MethodOptions):
        width: PositiveInt = 32
        balance_weight: NonNegativeFloat = 0.1
        """Discourages the gate from leaning on one modality."""

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        self.encoders = Named((m, Recurrent(columns, options.width)) for m, columns in spec.widths.items())
        self.gate = nn.Linear(options.width, 1)
        self.head = mlp(options.width, options.width, spec.outputs)

    def _fuse(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The outputs [B, K] and each modality's share [B, M]."""
        vectors = torch.stack([self.encoders[m](stream) for m, stream in batch.streams.items()], 1)
        shares = self.gate(vectors)[..., 0].where(batch.present, EXCLUDED_LOGIT).softmax(1)
        return self.head((shares[..., None] * vectors).sum(1)), shares

    def forward(self, batch: Batch) -> Tensor:
        return self._fuse(batch)[0]

    def losses(self, lesson: Lesson) -> Losses:
        outputs, shares = self._fuse(lesson.batch)
        return {
            "task": task_loss(outputs, lesson.labels),
            "balance": self.options.balance_weight * shares.square().sum(1).mean(),
        }
