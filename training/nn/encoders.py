"""From a stream to one vector per row. No result depends on padding, and an absent row gives zeros."""

from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Literal, cast

import numpy as np
import torch
from torch import Tensor, nn

from affectflow.training.batch import Stream
from affectflow.training.data.lengths import similar_lengths
from affectflow.training.fitting.precision import large_layers


class Named[M: nn.Module](nn.Module):
    """Modules by name, such as one per modality, with their type kept."""

    def __init__(self, modules: Iterable[tuple[str, M]]) -> None:
        super().__init__()
        for name, module in modules:
            self.add_module(name, module)

    def __getitem__(self, name: str) -> M:
        return cast(Mapping[str, M], self._modules)[name]


def mlp(*widths: int, dropout: float = 0.0, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers, each but the last followed by the activation and dropout."""
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), activation(), nn.Dropout(dropout)]
    return nn.Sequential(*layers[:-2])


def _by_length(encode: Callable[[Stream], Tensor], stream: Stream, width: int) -> Tensor:
    """[B, width], computed for the rows that are present, in groups of similar length."""
    ends, device = stream.ends.cpu().numpy(), stream.mask.device
    groups = similar_lengths(ends, device)
    vectors = torch.zeros(len(ends), width, device=device)
    if not groups:
        return vectors
    parts = [
        encode(Stream(stream.values[rows, : ends[rows[0]]], stream.mask[rows, : ends[rows[0]]]))
        for rows in groups
    ]
    return vectors.index_copy(0, torch.as_tensor(np.concatenate(groups), device=device), torch.cat(parts))


class Recurrent(nn.Module):
    """An LSTM's last valid state, or its maximum over the valid steps."""

    def __init__(self, columns: int, width: int, pooling: Literal["last", "max"] = "last") -> None:
        super().__init__()
        self.lstm, self.width, self.pooling = nn.LSTM(columns, width, batch_first=True), width, pooling

    def forward(self, stream: Stream) -> Tensor:
        return _by_length(self._encode, stream, self.width)

    def _encode(self, stream: Stream) -> Tensor:
        # Padding follows the steps that are read, so it needs no packing, which has no fast CPU kernel.
        states = self.lstm(stream.values)[0]
        if self.pooling == "last":
            return Stream(states, stream.mask).last()
        return states.masked_fill(~stream.mask[..., None], -torch.inf).max(1).values


class Bidirectional(nn.Module):
    """The final states of both directions of every layer of a stacked LSTM."""

    def __init__(self, columns: int, hidden: int, layers: int = 2) -> None:
        super().__init__()
        inputs = [columns, *[2 * hidden] * (layers - 1)]
        self.onward, self.backward = (
            nn.ModuleList(nn.LSTM(width, hidden, batch_first=True) for width in inputs) for _ in range(2)
        )
        self.norms = nn.ModuleList([nn.Identity(), *(nn.LayerNorm(width) for width in inputs[1:])])
        self.width = 2 * hidden * layers

    def forward(self, stream: Stream) -> Tensor:
        return _by_length(self._encode, stream, self.width)

    def _encode(self, stream: Stream) -> Tensor:
        values, finals = stream.values, []
        steps = torch.arange(values.shape[1], device=values.device)
        mirrored = (stream.ends[:, None] - 1 - steps).clamp(min=0)[..., None]
        for norm, onward, backward in zip(self.norms, self.onward, self.backward, strict=True):
            values = norm(values)
            ahead, behind = onward(values)[0], backward(values.take_along_dim(mirrored, 1))[0]
            finals += [Stream(states, stream.mask).last() for states in (ahead, behind)]
            values = torch.cat([ahead, behind.take_along_dim(mirrored, 1)], 2)
        return torch.cat(finals, 1)


class TextCnn(nn.Module):
    """Convolutions over 3, 4 and 5 words, max-pooled (Kim, EMNLP 2014). Shorter texts are zero-padded."""

    KERNELS = (3, 4, 5)

    def __init__(self, columns: int, filters: int, width: int, dropout: float) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Conv1d(columns, filters, kernel) for kernel in self.KERNELS)
        self.pooled_width, self.width = filters * len(self.KERNELS), width
        self.project = nn.Sequential(nn.Dropout(dropout), nn.Linear(self.pooled_width, width), nn.ReLU())

    def forward(self, stream: Stream) -> Tensor:
        return self.project(_by_length(self._encode, stream, self.pooled_width)) * stream.present[:, None]

    def _encode(self, stream: Stream) -> Tensor:
        values = stream.resized(max(stream.mask.shape[1], *self.KERNELS)).values.transpose(1, 2)
        pooled = []
        for kernel, convolution in zip(self.KERNELS, self.convolutions, strict=True):
            with large_layers(values.device):
                responses = convolution(values).float().relu()
            starts = torch.arange(responses.shape[2], device=values.device)
            inside = starts <= (stream.ends[:, None] - kernel).clamp(min=0)
            pooled.append((responses * inside[:, None]).max(2).values)
        return torch.cat(pooled, 1)


class MeanPooled(nn.Module):
    """The mean of the valid steps, through some layers."""

    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, stream: Stream) -> Tensor:
        return self.layers(stream.mean()) * stream.present[:, None]
