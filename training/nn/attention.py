"""Attention over packed steps: [N, D] tensors that hold all rows end to end, with no padding."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from affectflow.training.batch import Rows, Stream
from affectflow.training.data.lengths import similar_lengths
from affectflow.training.fitting.precision import large_layers
from affectflow.training.nn.dropout import bulk_dropout

RECOMPUTED_ABOVE = 1 << 24  # attention weights; more are computed again for the gradient and not kept
LONGEST_PERIOD = 10_000  # steps per radian, of the slowest position signal
FLOAT32_UP_TO = 128  # keys; with so few, a CPU attends up to six times faster than in bfloat16


def positions(steps: int, width: int, device: torch.device) -> Tensor:
    """Sinusoids [steps, width] (Vaswani et al., NIPS 2017)."""
    speeds = LONGEST_PERIOD ** -(torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(steps, device=device)[:, None] * speeds
    return torch.cat([angles.sin(), angles.cos()], 1)


class Attention:
    """Lets each row's queries attend to its own keys. Made once for a batch, and used by every layer.

    Only here are rows padded, in groups of similar length. A row that has queries must have keys.
    """

    def __init__(self, query_counts: Rows, key_counts: Rows, device: torch.device) -> None:
        groups = similar_lengths(np.maximum(query_counts, key_counts) * (query_counts > 0), device)
        query_places, query_masks = _padded_places(query_counts, groups)
        key_places, key_masks = _padded_places(key_counts, groups)
        real = np.flatnonzero(np.concatenate([np.zeros(0, bool), *(mask.ravel() for mask in query_masks)]))
        self._queries, self._keys, self._results = (
            torch.as_tensor(places, device=device)
            for places in (query_places, key_places, real[np.argsort(query_places[real])])
        )
        self._query_sizes = [mask.size for mask in query_masks]
        self._key_sizes = [mask.size for mask in key_masks]
        self._masks = [torch.as_tensor(mask[:, None, None], device=device) for mask in key_masks]

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, heads: int, dropout: float) -> Tensor:
        if not self._masks:
            return queries
        results = []
        for mask, *parts in zip(
            self._masks,
            queries.index_select(0, self._queries).split(self._query_sizes),
            keys.index_select(0, self._keys).split(self._key_sizes),
            values.index_select(0, self._keys).split(self._key_sizes),
            strict=True,
        ):
            q, k, v = (p.view(len(mask), -1, heads, p.shape[1] // heads).transpose(1, 2) for p in parts)
            if torch.is_grad_enabled() and heads * len(parts[0]) * mask.shape[-1] > RECOMPUTED_ABOVE:
                # With dropout the weights are formed in full, so a long row goes a few queries at a time.
                size = max(1, RECOMPUTED_ABOVE // (heads * mask.numel()))
                attend = partial(checkpoint, _weigh, use_reentrant=False)
                mixed = torch.cat([attend(some, k, v, mask, dropout) for some in q.split(size, 2)], 2)
            else:
                mixed = _weigh(q, k, v, mask, dropout)
            results.append(mixed.transpose(1, 2).reshape(len(parts[0]), -1))
        return torch.cat(results).index_select(0, self._results)


def _weigh(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, dropout: float) -> Tensor:
    """Scaled dot-product attention. Each tensor is [rows, heads, steps, width]."""
    if not q.is_cpu:
        return scaled_dot_product_attention(q, k, v, mask, dropout)
    dtype = q.dtype
    if dtype == torch.bfloat16 and k.shape[2] <= FLOAT32_UP_TO:
        q, k, v = q.float(), k.float(), v.float()
    with torch.autocast("cpu", enabled=False):
        if not dropout:
            return scaled_dot_product_attention(q, k, v, mask).to(dtype)
        # Torch has no fused CPU kernel with dropout, and its fallback nearly doubles a fit on frames.
        scores = (q * q.shape[3] ** -0.5 @ k.mT).add_(mask.to(q.dtype).log())
        return (bulk_dropout(scores.softmax(3), dropout) @ v).to(dtype)


def _padded_places(counts: Rows, groups: list[Rows]) -> tuple[Rows, list[np.ndarray]]:
    """Where the steps of the padded groups lie in the packed tensor, and each group's mask."""
    starts = counts.cumsum() - counts
    masks = [np.arange(counts[rows].max()) < counts[rows, None] for rows in groups]
    places = [
        (starts[rows, None] + np.arange(mask.shape[1]) * mask).ravel()
        for rows, mask in zip(groups, masks, strict=True)
    ]
    return np.concatenate([np.zeros(0, np.int64), *places]), masks


class _Layer(nn.Module):
    def __init__(
        self, width: int, heads: int, dropout: float, attention_dropout: float, norm_first: bool
    ) -> None:
        super().__init__()
        self.heads, self.attention_dropout, self.norm_first = heads, attention_dropout, norm_first
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.mix = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width), nn.Dropout(dropout)
        )
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, steps: Tensor, memory: Tensor | None, attention: Attention) -> Tensor:
        if not self.norm_first:
            steps = self.first_norm(steps + self._attend(steps, memory, attention))
            return self.second_norm(steps + self.feed_forward(steps))
        memory = None if memory is None else self.first_norm(memory)
        steps = steps + self._attend(self.first_norm(steps), memory, attention)
        return steps + self.feed_forward(self.second_norm(steps))

    def _attend(self, steps: Tensor, memory: Tensor | None, attention: Attention) -> Tensor:
        keys, values = self.key_value(steps if memory is None else memory).chunk(2, 1)
        dropout = self.attention_dropout if self.training else 0.0
        return self.mix(attention(self.query(steps), keys, values, self.heads, dropout))


class Transformer(nn.Module):
    """Layers of attention and a feed-forward net of four times the width. It adds no positions."""

    def __init__(
        self,
        width: int,
        heads: int,
        layers: int = 1,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        norm_first: bool = False,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            _Layer(width, heads, dropout, attention_dropout, norm_first) for _ in range(layers)
        )
        self.final_norm = nn.LayerNorm(width) if norm_first else nn.Identity()

    def forward(self, stream: Stream, memory: Stream | None = None, depth: int | None = None) -> Stream:
        """Attend to `memory`, or else to the stream itself, through the first `depth` layers or all."""
        steps, device = stream.packed(), stream.mask.device
        attention = Attention(stream.counts, (memory or stream).counts, device)
        remembered = None if memory is None else memory.packed()
        with large_layers(device):
            for layer in list(self.layers)[:depth]:
                steps = layer(steps, remembered, attention)
        return stream.unpack(self.final_norm(steps.float()))
