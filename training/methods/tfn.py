"""TFN. Zadeh, Chen, Poria, Cambria and Morency: Tensor Fusion Network for Multimodal Sentiment Analysis.
EMNLP 2017.

The outer product of the modalities' summaries, each extended by a 1, holds every product of one, two or
three modalities. An MLP reads it.
"""

import math
from collections.abc import Sequence

from pydantic import PositiveInt
from torch import Tensor, nn

from affectflow.training.batch import Batch
from affectflow.training.method import Method
from affectflow.training.nn.encoders import mlp
from affectflow.training.nn.summaries import Summaries, SummaryOptions
from affectflow.training.spec import Spec


def with_one(summary: Tensor) -> Tensor:
    return nn.functional.pad(summary, (1, 0), value=1.0)


def outer_product(summaries: Sequence[Tensor]) -> Tensor:
    """[B, the product of the widths, each plus one]"""
    product, *others = map(with_one, summaries)
    for summary in others:
        product = (product[:, :, None] * summary[:, None]).flatten(1)
    return product


class TFN(Method):
    version = 1

    class Options(SummaryOptions):
        audio_width: PositiveInt = 16
        vision_width: PositiveInt = 16

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        self.summaries = Summaries(options, spec)
        size, width = math.prod(width + 1 for width in self.summaries.widths.values()), options.fusion_width
        self.head = mlp(size, width, width, spec.outputs, dropout=options.dropout)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(outer_product(self.summaries(batch)))
