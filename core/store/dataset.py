"""A store as a torch Dataset, for a user's own training loop."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

if TYPE_CHECKING:
    from affectflow.store.store import Resolution, Store


class StoreDataset(Dataset[dict[str, Any]]):
    """Items hold `id`, `words`, `label` (a score or a class's index), and per modality its values
    [T, D] and `<modality>_valid` [T]. Values are as stored, not normalised.

    By words, a row that has no text gets its audio and vision from the grid.
    """

    def __init__(self, store: "Store", rows: NDArray[np.int64], rate: "Resolution") -> None:
        self._rows, self._ids, self._words = rows, store.ids, store.column("words")
        classes, labels = store.info.corpus.target.classes, store.column("label")
        self._labels = torch.tensor([classes.index(label) for label in labels] if classes else labels)
        self._streams = {
            modality: store.stream(modality, rate)
            for modality in store.info.streams
            if not (rate == "grid" and modality == "text")
        }
        self._has_text = "text" in self._streams
        self._grids = {
            modality: store.stream(modality, "grid")
            for modality in self._streams
            if rate == "words" and modality != "text" and store.info.grid_step is not None
        }

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = int(self._rows[index])
        item = {"id": self._ids[row], "words": self._words[row], "label": self._labels[row]}
        streams = self._streams if self._has_text and self._words[row] else self._streams | self._grids
        for modality, stream in streams.items():
            item[modality] = torch.tensor(stream[row].values)
            item[f"{modality}_valid"] = torch.tensor(stream[row].valid)
        return item

    @staticmethod
    def collate(items: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """A DataLoader's `collate_fn`: pads each stream, and marks the padding as not valid."""
        batch: dict[str, Any] = {key: [item[key] for item in items] for key in items[0]}
        for key, cells in batch.items():
            if isinstance(cells[0], torch.Tensor):
                batch[key] = pad_sequence(cells, batch_first=True) if cells[0].ndim else torch.stack(cells)
        return batch
