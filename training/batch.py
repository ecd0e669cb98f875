"""What a method is given. B counts rows, T steps, D columns and M the store's modalities."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from affectflow.records import Modality
from affectflow.training.data.dialogues import Turns
from affectflow.training.fitting.precision import large_layers

Rows = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Stream:
    """A padded batch of sequences. A row that lacks the modality has no step, so no length either."""

    values: Tensor
    """[B, T, D]; zero outside the mask."""
    mask: Tensor
    """[B, T]: false for padding, and for steps in which nothing was measured."""
    encoded: dict[object, Any] = field(default_factory=dict, repr=False)
    """See `shared_by_conditions`."""

    @staticmethod
    def join(streams: Sequence[Stream]) -> Stream:
        """One after the other in time."""
        return Stream(torch.cat([s.values for s in streams], 1), torch.cat([s.mask for s in streams], 1))

    @cached_property
    def present(self) -> Tensor:
        """[B]"""
        return self.mask.any(1)

    @cached_property
    def counts(self) -> Rows:
        """[B]: the number of valid steps."""
        return self.mask.sum(1).cpu().numpy()

    @cached_property
    def ends(self) -> Tensor:
        """[B]: one past the last valid step."""
        return (self.mask * torch.arange(1, self.mask.shape[1] + 1, device=self.mask.device)).amax(1)

    @cached_property
    def hidden(self) -> Stream:
        """The same rows with no step."""
        rows, _, columns = self.values.shape
        return Stream(self.values.new_zeros(rows, 1, columns), self.mask.new_zeros(rows, 1))

    @cached_property
    def _places(self) -> Tensor:
        return self.mask.flatten().nonzero().squeeze(1)

    def packed(self) -> Tensor:
        """[N, D]: the valid steps of all rows, in order."""
        return self.values.flatten(0, 1).index_select(0, self._places)

    def unpack(self, steps: Tensor) -> Stream:
        """The inverse of `packed`, for steps of any width."""
        flat = steps.new_zeros(self.mask.numel(), steps.shape[1]).index_copy_(0, self._places, steps)
        return Stream(flat.unflatten(0, self.mask.shape), self.mask)

    def map(self, layer: Callable[[Tensor], Tensor]) -> Stream:
        """Apply a layer to each valid step. Nothing is spent on padding."""
        steps = self.packed()
        with large_layers(steps.device):
            results = layer(steps)
        return self.unpack(results.float())

    def with_values(self, values: Tensor) -> Stream:
        """The same steps with other values [B, T, D']."""
        return Stream(values * self.mask[..., None], self.mask)

    def mean(self) -> Tensor:
        """[B, D]; zero for an absent row."""
        return self.values.sum(1) / self.mask.sum(1, keepdim=True).clamp(min=1)

    def last(self) -> Tensor:
        """[B, D]: the last valid step; zero for an absent row."""
        return self.values.take_along_dim((self.ends - 1).clamp(min=0)[:, None, None], 1).squeeze(1)

    def resized(self, steps: int) -> Stream:
        """Padded or cut to exactly so many steps."""
        extra = steps - self.mask.shape[1]
        return Stream(pad(self.values, (0, 0, 0, extra)), pad(self.mask, (0, extra))) if extra else self

    def compact(self) -> Stream:
        """With each row's valid steps moved to its front."""
        front = torch.arange(self.mask.shape[1], device=self.mask.device) < self.mask.sum(1, keepdim=True)
        return Stream(self.values, front).unpack(self.packed())

    def or_zeros(self, steps: int) -> Stream:
        """Absent rows become a zero input of a fixed length, which gives nothing away."""
        wide = self.resized(max(steps, self.mask.shape[1]))
        first = torch.arange(wide.mask.shape[1], device=self.mask.device) < steps
        return Stream(wide.values, wide.mask | (first & ~self.present[:, None]))


@dataclass(frozen=True)
class Tokens:
    """The text model's input for the rows that have text. W counts windows: a long text has several."""

    ids: Tensor
    """[W, L]"""
    mask: Tensor
    """[W, L]"""
    owners: Tensor
    """[W]: the row of each window, counting only the rows that have text."""
    encoded: dict[object, Any] = field(default_factory=dict, repr=False)


def shared_by_conditions[Encode: Callable[..., Any]](encode: Encode) -> Encode:
    """Decorates a module's method of a stream or of tokens, which then runs once for all conditions.

    Nothing is kept in training, where the weights change and dropout is on.
    """

    @wraps(encode)
    def once(module: object, given: Stream | Tokens, *rest: Hashable) -> Any:
        if not torch.is_inference_mode_enabled():
            return encode(module, given, *rest)
        key = (encode, module, *rest)
        if key not in given.encoded:
            given.encoded[key] = encode(module, given, *rest)
        return given.encoded[key]

    return cast(Encode, once)


@dataclass(frozen=True)
class Batch:
    """Normalised input. It holds no label and nothing of a hidden modality."""

    streams: Mapping[Modality, Stream]
    tokens: Tokens | None = None
    """Given where the text model is fine-tuned. The text stream then has a mask but no columns."""
    turns: Turns | None = None
    """Without it, every row stands alone."""

    def __getitem__(self, modality: Modality) -> Stream:
        return self.streams[modality]

    @cached_property
    def present(self) -> Tensor:
        """[B, M]"""
        return torch.stack([stream.present for stream in self.streams.values()], 1)

    def same_length(self) -> dict[Modality, Stream]:
        """The streams, padded to the longest."""
        steps = max(stream.mask.shape[1] for stream in self.streams.values())
        return {modality: stream.resized(steps) for modality, stream in self.streams.items()}

    def only(self, keep: Flags) -> Batch:
        """With just the modalities [M]. It is a copy, so a method may change it in place."""
        streams, tokens = {}, None
        for (modality, stream), kept in zip(self.streams.items(), keep, strict=True):
            shown = stream if kept else stream.hidden
            streams[modality] = Stream(shown.values.clone(), shown.mask.clone(), shown.encoded)
            if kept and modality == "text":
                tokens = self.tokens
        return Batch(streams, tokens, self.turns)


@dataclass(frozen=True)
class Lesson:
    """A batch of training rows, with all that a loss may know of them."""

    batch: Batch
    """What the phase's sampler shows."""
    labels: Tensor
    """[B]: class indices, or scores on a scale of ±3. Several scores, or flags of 0 and 1, are [B, K]."""
    rows: Tensor
    """[B]: positions among the fold's training rows."""
    available: Tensor
    """[B, M]: the modalities that the rows really have."""
    view: Callable[[Tensor], Batch]
    """The same rows showing other modalities [B, M], as far as they have them."""
    epoch: int
    """From 1, within the phase."""
    logged: dict[str, Tensor] = field(default_factory=dict)
    """A method may add batch means here that are no losses. They become curves."""
