"""A store as all fits on it see it: what they share is read once."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affectflow.device import pick_device
from affectflow.files import bytes_digest, value_digest
from affectflow.records import Modality
from affectflow.store.store import Resolution, Store
from affectflow.training.batch import Rows
from affectflow.training.data.coverage import Coverage
from affectflow.training.data.dialogues import Dialogues
from affectflow.training.data.streams import Streams
from affectflow.training.data.tokens import written_words
from affectflow.training.spec import TextSource


class StoreData:
    def __init__(self, store: Store, resolution: Resolution) -> None:
        self.store, self._resolution = store, resolution
        self.coverage = Coverage(store, resolution)
        self._labels, self.speakers = store.labels, store.column("speaker")
        self.dialogues = Dialogues.of(store)
        self.streams, self._row_digests = cache(self._read), cache(self._digests)

    def ids(self, rows: Rows) -> list[str]:
        return [self.store.ids[row] for row in rows]

    def labels(self, rows: Rows) -> list[Any]:
        return [self._labels[row] for row in rows]

    def digest(self, rows: Rows, text_model: TextSource | None, by_speaker: bool = False) -> str:
        """A hash of these rows' ids and of all the input that a model can be given of them."""
        parts: dict[str, Any] = {"ids": self.ids(rows)}
        if by_speaker:
            parts["speakers"] = [self.speakers[row] for row in rows]
        for modality in self.coverage.trained:
            shows_text = ("text" in self.coverage.trained, False)
            served = (self.store.served(modality, self._resolution, each) for each in shows_text)
            resolutions = [None] if modality == "text" and text_model else list(served)
            parts[modality] = [
                bytes_digest(self._row_digests(modality, r)[rows].tobytes()) for r in resolutions
            ]
        return value_digest(parts)

    def _read(self, text_model: TextSource | None) -> Streams:
        return Streams(
            self.store, self._resolution, text_model, pick_device(), dict.fromkeys(self.coverage.trained)
        )

    def _digests(self, modality: Modality, resolution: Resolution | None) -> NDArray[np.bytes_]:
        """One for each row. With no resolution they are of the words, which is what a text model reads."""
        if resolution is None:
            return np.array(list(map(value_digest, written_words(self.store))), "S")
        stream = self.store.stream(modality, resolution)
        rows = (stream[row] for row in range(len(self.store)))
        return np.array([bytes_digest(r.valid.tobytes() + r.values.tobytes()) for r in rows], "S")
