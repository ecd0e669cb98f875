"""MulT. Tsai, Bai, Liang, Kolter, Morency and Salakhutdinov: Multimodal Transformer for Unaligned
Multimodal Language Sequences. ACL 2019.

Each modality attends to each other one through a Transformer of its own, so the streams need no common
steps. A further Transformer per modality reads what it has gathered.
"""

from itertools import permutations

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from affectflow.records import Modality
from affectflow.training.batch import Batch, Stream
from affectflow.training.method import Dropout, Method, MethodOptions
from affectflow.training.nn.attention import Transformer, positions
from affectflow.training.nn.dropout import TextDropout
from affectflow.training.nn.encoders import Named, mlp
from affectflow.training.spec import Spec

HEADS = 4


class MulT(Method):
    version = 1

    class Options(MethodOptions):
        width: int = Field(40, gt=0, multiple_of=HEADS)
        layers: PositiveInt = 3
        kernel: PositiveInt = 3
        """Steps that the first convolution spans."""
        dropout: Dropout = 0.1
        weight_averaging: Dropout = 0.99
        text_dropout: Dropout = 0.5
        """Of the stored vectors' values."""

    min_modalities = 2

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        width, gathered = options.width, (len(spec.modalities) - 1) * options.width

        def transformer(size: int) -> Transformer:
            return Transformer(size, HEADS, options.layers, options.dropout, options.dropout, norm_first=True)

        self.text_dropout = TextDropout(options.text_dropout)
        self.convolutions = Named(
            (modality, nn.Conv1d(columns, width, options.kernel, padding="same", bias=False))
            for modality, columns in spec.widths.items()
        )
        self.cross = Named((f"{s}_to_{t}", transformer(width)) for s, t in permutations(spec.modalities, 2))
        self.readers = Named((modality, transformer(gathered)) for modality in spec.modalities)
        joined = len(spec.modalities) * gathered
        self.residual = mlp(joined, joined, joined, dropout=options.dropout)
        self.head = nn.Linear(joined, spec.outputs)

    def _embed(self, modality: Modality, stream: Stream) -> Stream:
        values = self.convolutions[modality](stream.values.transpose(1, 2)).transpose(1, 2)
        return stream.with_values(values + positions(values.shape[1], values.shape[2], values.device))

    def forward(self, batch: Batch) -> Tensor:
        streams = {m: self._embed(m, stream) for m, stream in self.text_dropout(batch).streams.items()}
        # Attention needs a key, so an absent source offers one zero step.
        sources = {modality: stream.or_zeros(1) for modality, stream in streams.items()}
        summaries = []
        for target, stream in streams.items():
            gathered = [
                self.cross[f"{s}_to_{target}"](stream, sources[s]).values for s in sources if s != target
            ]
            summaries.append(self.readers[target](Stream(torch.cat(gathered, 2), stream.mask)).last())
        joined = torch.cat(summaries, 1)
        return self.head(joined + self.residual(joined))
