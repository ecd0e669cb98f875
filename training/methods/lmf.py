"""LMF. Liu, Shen, Lakshminarasimhan, Liang, Zadeh and Morency: Efficient Low-rank Multimodal Fusion with
Modality-Specific Factors. ACL 2018.

TFN's linear layer over the outer product, with its weights held as a few factors per modality, so that
the product is never formed.
"""

from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from affectflow.training.batch import Batch
from affectflow.training.method import Method
from affectflow.training.methods.tfn import with_one
from affectflow.training.nn.encoders import mlp
from affectflow.training.nn.summaries import Summaries, SummaryOptions
from affectflow.training.spec import Spec


class LMF(Method):
    version = 1

    class Options(SummaryOptions):
        rank: PositiveInt = 4

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        self.summaries, width = Summaries(options, spec), options.fusion_width
        self.factors = nn.ParameterList(
            torch.randn(options.rank, columns + 1, width) / (columns + 1) ** 0.5
            for columns in self.summaries.widths.values()
        )
        self.head = mlp(width, width, spec.outputs, dropout=options.dropout)

    def fuse(self, summaries: Sequence[Tensor]) -> Tensor:
        """[B, fusion_width]"""
        projected = [
            with_one(summary) @ factor for summary, factor in zip(summaries, self.factors, strict=True)
        ]
        return torch.stack(projected).prod(0).sum(0)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.fuse(self.summaries(batch)))
