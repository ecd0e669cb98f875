"""A store as a torch Dataset, for a user's own training loop."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

if TYPE_CHECKING:
    from affectflow.store.store import Resolution, Store


class StoreDataset(Dataset[dict[str, Any]]):
    """Items hold `id`, `words`, `label` (a score, a class's index, or several scores or flags), and per
    modality its values [T, D] and `<modality>_valid` [T]. Values are as stored, not normalised.

    By words, a row that has no text gets its audio and vision from the grid.
    """

    def __init__(self, store: Store, rows: NDArray[np.int64], rate: Resolution) -> None:
        self._rows, self._ids, self._words = rows, store.ids, store.column("words")
        # As a list, scores become float32 and positions int64.
        self._labels = torch.tensor(store.info.corpus.target.as_numbers(store.column("label")).tolist())
        modalities = [modality for modality in store.info.streams if (modality, rate) != ("text", "grid")]
        read = cache(store.stream)
        self._streams = {
            with_text: {each: read(each, store.served(each, rate, with_text)) for each in modalities}
            for with_text in (True, False)
        }

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = int(self._rows[index])
        item = {"id": self._ids[row], "words": self._words[row], "label": self._labels[row]}
        for modality, stream in self._streams[bool(self._words[row])].items():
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
