"""Late fusion: an MLP over one summary per modality. The baseline that every other method should beat."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from affectflow.training.batch import Batch
from affectflow.training.method import Method, since_added
from affectflow.training.nn.encoders import mlp
from affectflow.training.nn.summaries import Summaries, SummaryOptions
from affectflow.training.spec import Spec


class LateFusion(Method):
    version = 1

    class Options(SummaryOptions):
        audio_width: PositiveInt = 128
        vision_width: PositiveInt = 128
        statistics: bool = since_added(True, before=False)
        """On every corpus, since it has no paper to follow."""

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        self.summaries = Summaries(options, spec)
        joined, width = sum(self.summaries.widths.values()), options.fusion_width
        self.head = mlp(joined, width, width, spec.outputs, dropout=options.dropout)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(torch.cat(self.summaries(batch), 1))
