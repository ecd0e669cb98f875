"""A batch as whole dialogues, end to end in spoken order. N counts its rows."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from affectflow.records import Modality
from affectflow.training.batch import Rows, Stream
from affectflow.training.data.dialogues import Turns


class Conversation:
    def __init__(self, vectors: Mapping[Modality, Tensor], present: Tensor, turns: Turns) -> None:
        """The arguments are in the batch's order, and all attributes in spoken order."""
        order, self.device = np.lexsort((turns.position, turns.dialogue)), present.device
        self._order, self._back = self.tensor(order), self.tensor(np.argsort(order))
        _, firsts, dialogue, counts = np.unique(turns.dialogue[order], True, True, True)
        self.dialogue: Rows = dialogue
        """[N], from 0."""
        self.counts: Rows = counts
        self.place: Rows = np.arange(len(order)) - firsts[dialogue]
        """[N], from 0 in each dialogue."""
        self._speaker = turns.speaker[order]
        self.vectors = {modality: self.sort(values) for modality, values in vectors.items()}
        """[N, D]; zero where the modality is absent."""
        self.present = self.sort(present)

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    def sort(self, values: Tensor) -> Tensor:
        """From the batch's order."""
        return values.index_select(0, self._order)

    def restore(self, values: Tensor) -> Tensor:
        """To the batch's order."""
        return values.index_select(0, self._back)

    @cached_property
    def speaker(self) -> Rows:
        """[N], by first appearance in the dialogue, so that no model knows anyone by name."""
        seen: list[dict[int, int]] = [{} for _ in self.counts]
        pairs = zip(self.dialogue.tolist(), self._speaker.tolist(), strict=True)
        return np.array([seen[number].setdefault(name, len(seen[number])) for number, name in pairs])

    @cached_property
    def shown(self) -> dict[Modality, Rows]:
        """The rows that have each modality."""
        return dict(zip(self.vectors, map(np.flatnonzero, self.present.T.cpu().numpy()), strict=True))

    def counts_of(self, rows: Rows) -> Rows:
        """How many of these rows each dialogue has."""
        return np.bincount(self.dialogue[rows], minlength=len(self.counts))

    def spread(self, rows: Rows, values: Tensor) -> Tensor:
        """[N, D] from the values of some rows, with zeros for the others."""
        return values.new_zeros(len(self.place), values.shape[1]).index_copy(0, self.tensor(rows), values)

    def padded(self, values: Tensor) -> Stream:
        """From [N, D], with a row for each dialogue and a step for each turn."""
        mask = self.tensor(np.arange(self.counts.max()) < self.counts[:, None])
        return Stream(values, mask).unpack(values)
