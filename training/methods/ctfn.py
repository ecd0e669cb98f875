"""CTFN. Tang, Li, Jin, Cichocki, Zhao and Kong: CTFN: Hierarchical Learning for Multimodal Sentiment
Analysis Using Coupled-Translation Fusion Network. ACL 2021.

A Transformer translates each modality into each other one, and back. The translators' hidden states are
the fused features, and their outputs stand in for a modality that is absent.
"""

from collections.abc import Iterator
from itertools import combinations, permutations
from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from affectflow.records import Modality
from affectflow.training.batch import Batch, Lesson, Stream, shared_by_conditions
from affectflow.training.fitting.options import Share
from affectflow.training.method import Dropout, Group, Losses, Method, Phase, UnscaledOptions, Update
from affectflow.training.nn.attention import Transformer
from affectflow.training.nn.dropout import TextDropout
from affectflow.training.nn.encoders import Named, mlp
from affectflow.training.nn.losses import step_divergence
from affectflow.training.spec import Spec

HEADS = 4
KERNEL = 3  # steps
PAIR_ORDER: tuple[Modality, ...] = ("audio", "vision", "text")


class Translator(nn.Module):
    def __init__(self, source: int, target: int, options: CTFN.Options) -> None:
        super().__init__()
        width = options.width
        self.embed = nn.Sequential(
            nn.Linear(source, width), nn.ReLU(), nn.Dropout(options.translator_dropout)
        )
        self.transformer = Transformer(width, HEADS, options.layers)
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, target))

    def states(self, stream: Stream, depth: int | None = None) -> Stream:
        return self.transformer(stream.map(self.embed), depth=depth)

    def forward(self, stream: Stream) -> Stream:
        return self.states(stream).map(self.output)


class CTFN(Method):
    version = 1

    class Options(UnscaledOptions):
        width: int = Field(128, gt=0, multiple_of=HEADS)
        layers: PositiveInt = 3
        tap: Literal["middle", "last"] = "middle"
        """The translator layer whose states are fused."""
        alpha: Share = 0.5
        """In the order audio, vision, text: the share of a pair's first direction in its loss."""
        direct_weight: NonNegativeFloat = 1.0
        """Of the one-way translation, beside the round trip."""
        distance: Literal["mse", "frobenius"] = "mse"
        translator_dropout: Dropout = 0.5
        dropout: Dropout = 0.3
        text_dropout: Dropout = 0.0
        """Of the stored vectors' values."""

    min_modalities = 2
    search_on = "all"
    needs_aligned = True
    steps_per_pass = 16_384

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        width = options.width
        self.text_dropout = TextDropout(options.text_dropout)
        self.translators = Named(
            (f"{source}_to_{target}", Translator(spec.widths[source], spec.widths[target], options))
            for source, target in permutations(spec.modalities, 2)
        )
        self.convolutions = Named(
            (m, nn.Conv1d(width, width, KERNEL, padding="same")) for m in spec.modalities
        )
        self.head = mlp(len(spec.modalities) * width, width, spec.outputs, dropout=options.dropout)

    def translator(self, source: Modality, target: Modality) -> Translator:
        return self.translators[f"{source}_to_{target}"]

    def forward(self, batch: Batch) -> Tensor:
        streams = self.text_dropout(batch).same_length()
        fused = [self._fuse(self._own_or_translated(source, streams), source) for source in streams]
        return self.head(torch.cat(fused, 1))

    @shared_by_conditions
    def _fuse(self, stream: Stream, source: Modality) -> Tensor:
        """[B, width], from the states of all translators that read this modality."""
        depth = self.options.layers // 2 + 1 if self.options.tap == "middle" else None
        targets = [target for target in self.spec.modalities if target != source]
        joined = Stream.join([self.translator(source, t).states(stream, depth) for t in targets]).compact()
        convolved = self.convolutions[source](joined.values.transpose(1, 2)).transpose(1, 2)
        return joined.with_values(convolved.relu()).mean()

    def _own_or_translated(self, target: Modality, streams: dict[Modality, Stream]) -> Stream:
        """Where the modality is absent, the mean of its translations from those that are present."""
        own = streams[target]
        if own.present.all():
            return own
        parts = [
            self.translator(source, target)(Stream(stream.values, stream.mask & ~own.present[:, None]))
            for source, stream in streams.items()
            if source != target
        ]
        counts = torch.stack([part.mask for part in (own, *parts)]).sum(0)
        return Stream(
            sum((part.values for part in parts), own.values) / counts.clamp(min=1)[..., None], counts > 0
        )

    def translation_losses(self, lesson: Lesson) -> Losses:
        streams, options = lesson.batch.same_length(), self.options
        direct, round_trip = [], []
        for pair in combinations([modality for modality in PAIR_ORDER if modality in streams], 2):
            for (source, target), share in ((pair, options.alpha), (pair[::-1], 1 - options.alpha)):
                translated = self.translator(source, target)(streams[source])
                returned = self.translator(target, source)(translated)
                direct.append(share * options.direct_weight * self._distance(translated, streams[target]))
                round_trip.append(share * self._distance(returned, streams[source]))
        return {"direct": torch.stack(direct).sum(), "round_trip": torch.stack(round_trip).sum()}

    def _distance(self, first: Stream, second: Stream) -> Tensor:
        if self.options.distance == "mse":
            return step_divergence("mse", first, second).mean()
        errors = (first.values - second.values) * (first.mask & second.mask)[..., None]
        return torch.linalg.vector_norm(errors, dim=(1, 2)).mean()

    def phases(self) -> Iterator[Phase]:
        options = self.options
        translators = Group(self.translators.parameters(), options.learning_rate, options.weight_decay)
        updates = [Update(self.translation_losses, [translators]), Update(self.losses, self.groups())]
        yield Phase("train", updates, options.epochs, options.batch_size)
