"""Losses and divergences."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Literal

import torch
from torch import Tensor

from affectflow.training.batch import Stream
from affectflow.training.tasks.registry import coding_of

Divergence = Literal["mse", "sym_kl", "js"]
CMD_MOMENTS = 5
EXCLUDED_LOGIT = -1e4  # has no share in a softmax, yet stays finite in a difference


def task_loss(outputs: Tensor, labels: Tensor, squared: bool = False) -> Tensor:
    """The labels' own loss for outputs [B, K], as `train.task` sets it. `squared` replaces L1 by MSE."""
    return coding_of(outputs, labels).loss(outputs, labels, squared)


def divergence(kind: Divergence, first: Tensor, second: Tensor, counted: Tensor | None = None) -> Tensor:
    """[...] for vectors [..., D], over the `counted` coordinates. `sym_kl` and `js` compare softmaxes."""
    if kind == "mse":
        squares = (first - second).square()
        return (
            squares.mean(-1)
            if counted is None
            else (squares * counted).sum(-1) / counted.sum(-1).clamp(min=1)
        )
    if counted is not None:
        first, second = first.where(counted, EXCLUDED_LOGIT), second.where(counted, EXCLUDED_LOGIT)
    log_p, log_q = first.log_softmax(-1), second.log_softmax(-1)
    if kind == "sym_kl":
        return ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(-1)
    log_mean = torch.logaddexp(log_p, log_q) - math.log(2)
    return (log_p.exp() * (log_p - log_mean) + log_q.exp() * (log_q - log_mean)).sum(-1) / 2


def step_divergence(kind: Divergence, first: Stream, second: Stream, counted: Tensor | None = None) -> Tensor:
    """[B]: each row's mean over the steps that are valid in both streams and `counted` [B, T]."""
    both = first.mask & second.mask if counted is None else first.mask & second.mask & counted
    left, right = Stream(first.values, both), Stream(second.values, both)
    return left.unpack(divergence(kind, left.packed(), right.packed())[:, None]).mean()[:, 0]


def central_moment_discrepancy(first: Tensor, second: Tensor) -> Tensor:
    """CMD (Zellinger et al., ICLR 2017) between two batches [B, D]. Under two rows it is zero."""
    if len(first) < 2:
        return first.sum() * 0
    # `vector_norm` has a zero gradient at zero, where a square root's is not finite.
    return torch.linalg.vector_norm(_moments(first) - _moments(second), dim=1).sum()


def pairwise_discrepancy(vectors: Sequence[Tensor], present: Tensor) -> Tensor:
    """The mean CMD between the modalities' vectors [B, D], each pair over the rows that have both."""
    pairs = combinations(zip(vectors, present.unbind(1), strict=True), 2)
    terms = (
        central_moment_discrepancy(x[has_x & has_y], y[has_x & has_y]) for (x, has_x), (y, has_y) in pairs
    )
    return mean_of(terms, present)


def _moments(vectors: Tensor) -> Tensor:
    mean = vectors.mean(0)
    return torch.stack([mean, *((vectors - mean).pow(k).mean(0) for k in range(2, CMD_MOMENTS + 1))])


def mean_of(terms: Iterable[Tensor], like: Tensor) -> Tensor:
    """The mean of some losses, or a zero on the device of `like` if there are none."""
    listed = list(terms)
    return torch.stack(listed).mean() if listed else like.new_zeros((), dtype=torch.float32)
