"""Which rows of a store really have each modality, and so which conditions exist."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from affectflow.records import Modality, Split
from affectflow.store.store import Resolution, Store


class Coverage:
    """A modality counts only if every fold has it, so that all fits are scored under the same conditions."""

    def __init__(self, store: Store, resolution: Resolution = "words") -> None:
        self.store, self.modalities = store, tuple(store.info.streams)
        self.present = {modality: _measured(store, modality, resolution) for modality in self.modalities}
        """[rows] for each stream: whether any step of the row was measured."""
        self.trained = tuple(m for m in self.modalities if not self.folds_without(m, "train"))
        """What a model is built for."""
        self.tested = tuple(m for m in self.trained if not self.folds_without(m, "test"))
        """What conditions are made of."""

    def parts(self, split: Split) -> Iterator[NDArray[np.int64]]:
        """Each fold's rows."""
        return (self.store.rows(split, fold) for fold in range(len(self.store.folds)))

    def folds_without(self, modality: Modality, split: Split) -> list[int]:
        has = self.present[modality]
        return [fold for fold, rows in enumerate(self.parts(split)) if not has[rows].any()]

    def test_rows(self) -> list[NDArray[np.bool_]]:
        """For each fold, [test rows, M]: the tested modalities that each row has."""
        flags = np.stack([has & (modality in self.tested) for modality, has in self.present.items()], 1)
        return [flags[rows] for rows in self.parts("test")]


def _measured(store: Store, modality: Modality, resolution: Resolution) -> NDArray[np.bool_]:
    served = {store.served(modality, resolution, with_text) for with_text in (True, False)}
    return np.any([has_valid_step(*store.measured(modality, each)) for each in served], 0)


def has_valid_step(valid: NDArray[np.bool_], offsets: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.diff(np.searchsorted(np.flatnonzero(valid), offsets)) > 0
