"""The cascade of residual autoencoders (Tran et al., CVPR 2017), which three methods use."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from affectflow.training.nn.encoders import mlp

NARROWING = (256, 128, 64)
BOTTLENECK = NARROWING[-1]


class Autoencoder(nn.Module):
    """width → 256 → 128 → 64 and back, with a linear bottleneck and output."""

    def __init__(self, width: int, leaky: bool = False) -> None:
        """`leaky` is EMMR's form: LeakyReLU after every layer, and then one more linear layer."""
        super().__init__()
        self.encode = mlp(width, *NARROWING, activation=nn.LeakyReLU)
        self.decode = (
            nn.Sequential(nn.LeakyReLU(), mlp(*NARROWING[::-1], width, width, activation=nn.LeakyReLU))
            if leaky
            else mlp(*NARROWING[::-1], width)
        )

    def forward(self, vectors: Tensor) -> Tensor:
        return self.decode(self.encode(vectors))


class Cascade(nn.Module):
    """Each autoencoder adds its output to its input."""

    def __init__(self, blocks: Iterable[Autoencoder], output: nn.Module) -> None:
        super().__init__()
        self.blocks, self.output = nn.ModuleList(blocks), output

    def forward(self, vectors: Tensor, invariant: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The output [B, width] and all bottlenecks [B, blocks × 64].

        With `invariant` it is wired as in IF-MMIN: that is added before each block, and nothing after it.
        """
        bottlenecks = []
        for block in self.blocks:
            assert isinstance(block, Autoencoder)
            bottlenecks.append(block.encode(vectors if invariant is None else vectors + invariant))
            decoded = block.decode(bottlenecks[-1])
            vectors = vectors + decoded if invariant is None else decoded
        return self.output(vectors), torch.cat(bottlenecks, 1)


def imagination(width: int, blocks: int) -> Cascade:
    """MMIN's cascade, which ends in two more layers."""
    return Cascade((Autoencoder(width) for _ in range(blocks)), mlp(width, width, width))
