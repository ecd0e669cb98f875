"""MFN. Zadeh, Liang, Mazumder, Poria, Cambria and Morency: Memory Fusion Network for Multi-view Sequential
Learning. AAAI 2018.

An LSTM for each modality steps through the words. Attention over their cell states before and after a word
picks out what has changed together, and a gated memory gathers that.
"""

from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from affectflow.training.batch import Batch, Stream
from affectflow.training.method import Dropout, Method, MethodOptions
from affectflow.training.nn.dropout import TextDropout
from affectflow.training.nn.encoders import Named, mlp
from affectflow.training.spec import Spec

GATES = 4  # of an LSTM, in torch's order: input, forget, cell, output


def step_together(
    lstms: Sequence[nn.LSTMCell], inputs: Sequence[Tensor], sizes: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """The joined hidden states [N, H], and the joined cell states at t − 1 and t [N, 2H].

    Inputs are [N, D] in order of time, with `sizes` rows at each step. Torch's LSTM gives no cell states but
    the last, so the LSTMs run here, as one whose recurrent weights are block-diagonal.
    """
    parts = (
        linear(x, each.weight_ih, each.bias_ih + each.bias_hh) for each, x in zip(lstms, inputs, strict=True)
    )
    driven = torch.cat([part.unflatten(1, (GATES, -1)) for part in parts], 2).flatten(1)
    by_gate = zip(*(each.weight_hh.chunk(GATES) for each in lstms), strict=True)
    recurrent = torch.cat([torch.block_diag(*blocks) for blocks in by_gate]).T
    hidden = cell = driven.new_zeros(sizes[0], len(recurrent))
    hiddens, before, after = [], [], []
    for step in driven.split(sizes):
        enters, stays, new, shows = step.addmm(hidden[: len(step)], recurrent).chunk(GATES, 1)
        before.append(cell[: len(step)])
        cell = stays.sigmoid() * before[-1] + enters.sigmoid() * new.tanh()
        hidden = shows.sigmoid() * cell.tanh()
        after.append(cell)
        hiddens.append(hidden)
    return torch.cat(hiddens), torch.cat([torch.cat(before), torch.cat(after)], 1)


class MFN(Method):
    version = 1

    class Options(MethodOptions):
        text_width: PositiveInt = 64
        audio_width: PositiveInt = 16
        vision_width: PositiveInt = 16
        memory_width: PositiveInt = 64
        width: PositiveInt = 64
        """Of each MLP's hidden layer."""
        dropout: Dropout = 0.2
        text_dropout: Dropout = 0.5
        """Of the stored vectors' values."""

    needs_aligned = True

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        widths = {modality: getattr(options, f"{modality}_width") for modality in spec.modalities}
        joined, memory = sum(widths.values()), options.memory_width

        def network(inputs: int, outputs: int) -> nn.Sequential:
            return mlp(inputs, options.width, outputs, dropout=options.dropout)

        self.text_dropout = TextDropout(options.text_dropout)
        self.lstms = Named((m, nn.LSTMCell(spec.widths[m], width)) for m, width in widths.items())
        self.attention, self.proposal = network(2 * joined, 2 * joined), network(2 * joined, memory)
        self.retain, self.update = (network(2 * joined + memory, memory) for _ in range(2))
        self.head = network(joined + memory, spec.outputs)

    def remember(self, cells: Tensor, sizes: Sequence[int]) -> Tensor:
        """The memory after each step [N, memory_width]."""
        attended = self.attention(cells).softmax(1) * cells
        memory, memories = cells.new_zeros(sizes[0], self.options.memory_width), []
        for step, proposed in zip(
            attended.split(sizes), self.proposal(attended).tanh().split(sizes), strict=True
        ):
            memory = memory[: len(step)]
            both = torch.cat([step, memory], 1)
            memory = self.retain(both).sigmoid() * memory + self.update(both).sigmoid() * proposed
            memories.append(memory)
        return torch.cat(memories)

    def forward(self, batch: Batch) -> Tensor:
        """A step counts if any modality has it. The others' input is zero there."""
        streams = self.text_dropout(batch).same_length().values()
        counted = torch.stack([stream.mask for stream in streams]).any(0)
        steps = Stream(torch.cat([stream.values for stream in streams], 2), counted).or_zeros(1).compact()
        packed = pack_padded_sequence(
            steps.values, steps.counts.tolist(), batch_first=True, enforce_sorted=False
        )
        inputs, sizes = packed.data.split(list(self.spec.widths.values()), 1), packed.batch_sizes.tolist()
        hidden, cells = step_together([self.lstms[m] for m in self.spec.modalities], inputs, sizes)
        states = PackedSequence(torch.cat([hidden, self.remember(cells, sizes)], 1), *packed[1:])
        return self.head(Stream(pad_packed_sequence(states, batch_first=True)[0], steps.mask).last())
