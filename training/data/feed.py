"""Some rows of a store as normalised batches. Only a batch is ever padded."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property

import numpy as np
import torch

from affectflow.records import Modality
from affectflow.training.batch import Batch, Flags, Rows, Stream
from affectflow.training.data.lengths import within_budget
from affectflow.training.data.normalisers import speaker_normalisers, tame
from affectflow.training.data.streams import Streams
from affectflow.training.masks import Erasure
from affectflow.training.spec import Normaliser

WORDS_PER_PASS = 4096  # through a text model, which takes far more memory per step than any other layer


class Feed:
    """Some rows, normalised for one model. Its methods take `places`: positions in `rows`."""

    def __init__(
        self,
        source: Streams,
        rows: Rows,
        normalisers: Mapping[Modality, Normaliser],
        allowed: Flags | None = None,
        by_speaker: bool = False,
    ) -> None:
        """`allowed` [rows, M] is false for what the rows are to lack although the store has it."""
        self.source, self.rows = source, rows
        known = np.tile([modality in normalisers for modality in source.modalities], (len(rows), 1))
        self._allowed = known if allowed is None else known & allowed
        self._speakers: Rows | None
        self._speakers, own = speaker_normalisers(source, rows, self._allowed) if by_speaker else (None, [{}])
        self._scalings = {
            source.modalities.index(modality): torch.tensor(
                [(each.mean, each.scale) for each in (theirs.get(modality, shared) for theirs in own)],
                device=source.device,
            )
            for modality, shared in normalisers.items()
        }
        self._gains = {source.modalities.index(modality): each.gain for modality, each in normalisers.items()}
        self.available: Flags = source.lengths(rows, self._allowed) > 0
        self._turns = np.flatnonzero(self.available.any(1))

    def __len__(self) -> int:
        return len(self.rows)

    def limited(self, allowed: Flags) -> Feed:
        """The same rows with no more than `allowed` [rows, M]."""
        feed = copy(self)
        feed._allowed = self._allowed & allowed
        feed.available = self.source.lengths(self.rows, feed._allowed) > 0
        return feed

    def passes(self, places: Rows, keep: Flags, budget: int) -> list[Rows]:
        """`places` in parts that fit in memory. `keep` is [M] or [places, M]; `budget` is padded steps."""
        source = self.source
        lengths = source.lengths(self.rows[places], self._allowed[places] & keep)
        parts = []
        for part in within_budget(lengths.sum(1), budget):
            words = lengths[part, source.modalities.index("text")] if source.tokens else np.zeros_like(part)
            parts += np.split(places[part], np.flatnonzero(np.diff(words.cumsum() // WORDS_PER_PASS)) + 1)
        return parts

    @cached_property
    def dialogues(self) -> list[Rows]:
        """The places of each. A row of another part, or with no modality at all, is no turn."""
        found = self.source.dialogues.split(self.rows[self._turns])
        return [self._turns[places] for places in found if len(places)]

    def dialogue_passes(self, dialogues: Sequence[Rows], keep: Flags, budget: int) -> list[Rows]:
        """As `passes`, with each dialogue whole. `keep` is [M] or [rows, M]."""
        keep = np.broadcast_to(keep, self._allowed.shape)
        parts: list[list[Rows]] = []
        rows = longest = 0
        for places in dialogues:
            lengths = self.source.lengths(self.rows[places], self._allowed[places] & keep[places])
            steps = int(lengths.sum(1).max())
            rows, longest = rows + len(places), max(longest, steps)
            if not parts or rows * longest > budget:
                parts.append([])
                rows, longest = len(places), steps
            parts[-1].append(places)
        return list(map(np.concatenate, parts))

    def erased_share(self, erasure: Erasure) -> float:
        """Of all valid steps."""
        erased = total = 0
        for number, table, places in self.source.tables(self.rows, self._allowed):
            owners, steps = table.steps(self.rows[places])
            erased += int(erasure.erases(places[owners], number, steps).sum())
            total += len(steps)
        return erased / max(total, 1)

    def batch(self, places: Rows, keep: Flags, erasure: Erasure | None = None) -> Batch:
        """`keep` is [M] or [places, M]. `erasure` covers all rows of the feed."""
        source, rows, keep = self.source, self.rows[places], self._allowed[places] & keep
        longest = source.lengths(rows, keep).max(0).clip(min=1)
        masks = [np.zeros((len(rows), steps), bool) for steps in longest]
        values = [
            torch.zeros(mask.size, width, device=source.device)
            for mask, width in zip(masks, source.widths.values(), strict=True)
        ]
        tokens = None
        for number, table, served in source.tables(rows, keep):
            owners, steps = table.steps(rows[served])
            owners = served[owners]
            masks[number][owners, steps] = True
            if erasure is not None:
                spared = ~erasure.erases(places[owners], number, steps)
                owners, steps = owners[spared], steps[spared]
            if source.tokens and source.modalities[number] == "text":
                erased = masks[number].copy()
                erased[owners, steps] = False
                tokens = source.tokens.tokens(rows[served], erased[served])
                continue
            speakers = 0 if self._speakers is None else self._speakers[places[owners]]
            mean, scale = self._scalings[number][speakers].unbind(-2)
            read = tame(table.read(rows[owners], steps).to(source.device).sub_(mean).div_(scale))
            targets = torch.as_tensor(owners * longest[number] + steps, device=source.device)
            values[number].index_copy_(0, targets, read.mul_(self._gains[number]))
        streams = {
            modality: Stream(flat.unflatten(0, mask.shape), torch.as_tensor(mask, device=source.device))
            for modality, flat, mask in zip(source.modalities, values, masks, strict=True)
        }
        return Batch(streams, tokens, source.dialogues.turns(rows))
