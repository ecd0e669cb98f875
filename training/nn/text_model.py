"""A pretrained text model that is fine-tuned, giving one vector per row."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from affectflow.pretrained.hub import fetch
from affectflow.training.batch import Batch, Stream, Tokens, shared_by_conditions
from affectflow.training.data.lengths import within_budget
from affectflow.training.fitting.precision import large_layers, reduced_precision
from affectflow.training.method import Group
from affectflow.training.nn.attention import Attention
from affectflow.training.spec import TextSource

BERT_LAYOUTS = ("bert", "roberta", "xlm-roberta", "camembert")
PIECES_PER_PASS = 2048  # padded, for other architectures
TEXT_MODEL_DROPOUT = 0.1  # of its vector, before a head
REMEMBERED_WINDOWS = 65_536


class _TunedRows(nn.Module):
    """An embedding table in which only the training rows' pieces are parameters.

    The other rows could get no gradient from data. Leaving them out spares the optimiser a fifth of
    BERT, and keeps weight decay from wearing away the words that only later texts use.
    """

    slots: Tensor

    def __init__(self, table: nn.Module, vocabulary: Sequence[int]) -> None:
        super().__init__()
        self.table = table.requires_grad_(False)
        with torch.no_grad():
            self.tuned = nn.Parameter(table(torch.tensor(vocabulary)))
        slots = torch.full((len(self.weight),), -1)
        slots[list(vocabulary)] = torch.arange(len(vocabulary))
        self.register_buffer("slots", slots, persistent=False)

    @property
    def weight(self) -> Tensor:
        return self.table.get_parameter("weight")

    def forward(self, ids: Tensor) -> Tensor:
        slots = self.slots[ids]
        return embedding(slots.clamp(min=0), self.tuned).where(slots[..., None] >= 0, self.table(ids))


class TextModel(nn.Module):
    """The first piece's state in the source's layer, or the mean of all. A text's windows are averaged."""

    def __init__(
        self, source: TextSource, vocabulary: Sequence[int], pooling: Literal["first", "mean"]
    ) -> None:
        from transformers import AutoModel

        super().__init__()
        self.model: Any = fetch(source.model, source.revision).load_model(AutoModel)
        self.width: int = self.model.config.hidden_size
        self._is_bert = self.model.config.model_type in BERT_LAYOUTS and not self.model.config.is_decoder
        self._layer = range(self.model.config.num_hidden_layers + 1)[source.layer]
        # In the embeddings, and in a model that reads left to right, the first piece has seen no other.
        causal = any(getattr(module, "is_causal", False) for module in self.model.modules())
        self._first_only = pooling == "first" and not causal and self._layer > 0
        if self._is_bert:
            self.model.pooler = None
            del self.model.encoder.layer[self._layer :]
        self.model.set_input_embeddings(_TunedRows(self.model.get_input_embeddings(), vocabulary))
        self._remembered = lru_cache(REMEMBERED_WINDOWS)(self._alone)

    def groups(self, learning_rate: float, weight_decay: float) -> list[Group]:
        """Biases and normalisation layers do not decay."""
        return [
            Group([p for p in self.parameters() if p.ndim > 1], learning_rate, weight_decay),
            Group([p for p in self.parameters() if p.ndim <= 1], learning_rate),
        ]

    def forward(self, batch: Batch) -> Tensor:
        """[B, width]; zero for rows with no text."""
        return self._by_row(batch, self._encode)

    def frozen(self, batch: Batch) -> Tensor:
        """The same, once the weights no longer change. Each text is computed once, with no dropout."""

        def encode(tokens: Tokens) -> Tensor:
            windows = zip(tokens.ids.tolist(), tokens.mask.sum(1).tolist(), strict=True)
            return torch.cat([self._remembered(tuple(ids[:size])) for ids, size in windows])

        return self._by_row(batch, encode)

    @torch.no_grad()
    def _alone(self, ids: tuple[int, ...]) -> Tensor:
        """In a batch, its rounding would depend on where a resumed fit first met it."""
        given = torch.tensor([ids], device=self.model.device)
        self.eval()
        with reduced_precision(False):
            return self._encode(Tokens(given, torch.ones_like(given, dtype=torch.bool), given[:, 0] * 0))

    def _by_row(self, batch: Batch, encode: Callable[[Tokens], Tensor]) -> Tensor:
        present, tokens = batch["text"].present, batch.tokens
        vectors = torch.zeros(len(present), self.width, device=present.device)
        if tokens is None:
            return vectors
        rows, sizes = present.nonzero()[tokens.owners, 0], tokens.mask.sum(1).float()
        shares = sizes / sizes.new_zeros(len(present)).index_add(0, rows, sizes)[rows]
        return vectors.index_add(0, rows, encode(tokens) * shares[:, None])

    @shared_by_conditions
    def _encode(self, tokens: Tokens) -> Tensor:
        """[windows, width]"""
        with large_layers(tokens.ids.device):
            return (self._packed(tokens) if self._is_bert else self._padded(tokens)).float()

    def _packed(self, tokens: Tokens) -> Tensor:
        """BERT's own layers on the real pieces alone, and its last layer on just those that are read."""
        embedded = Stream(self.model.embeddings(input_ids=tokens.ids), tokens.mask)
        states, counts = embedded.packed(), embedded.counts
        attention = Attention(counts, counts, states.device)
        layers = self.model.encoder.layer
        for layer in layers:
            heads, queries = layer.attention.self, states
            if self._first_only and layer is layers[-1]:
                queries = states[torch.as_tensor(counts.cumsum() - counts, device=states.device)]
                attention = Attention(np.ones_like(counts), counts, states.device)
            mixed = attention(
                heads.query(queries),
                heads.key(states),
                heads.value(states),
                heads.num_attention_heads,
                heads.dropout.p if self.training else 0.0,
            )
            states = layer.feed_forward_chunk(layer.attention.output(mixed, queries))
        return states if self._first_only else embedded.unpack(states).mean()

    def _padded(self, tokens: Tokens) -> Tensor:
        counts = tokens.mask.sum(1).cpu().numpy()
        groups, vectors = within_budget(counts, PIECES_PER_PASS), []
        for group in groups:
            ids, mask = (part[group, : counts[group].max()] for part in (tokens.ids, tokens.mask))
            output = self.model(input_ids=ids, attention_mask=mask.long(), output_hidden_states=True)
            states = output.hidden_states[self._layer]
            vectors.append(
                states[:, 0] if self._first_only else Stream(states * mask[..., None], mask).mean()
            )
        return torch.cat(vectors)[np.argsort(np.concatenate(groups))]
