"""The CMU Multimodal SDK's `.csd` files: HDF5, with `<root>/data/<video>/features, intervals`."""

import json
from collections import Counter
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError, ClipError, MediaError
from affectflow.features.published import source
from affectflow.records import Column, Media

MAX_FRAME_SECONDS = 0.05  # longer rows were pooled already, and COVAREP's pooling rules no longer apply
SAMPLED_ENTRIES = 200
NO_ROW = -1


def open_sequences(path: Path) -> Sequences:
    return source.opened(Sequences, path)


def video_of(key: str) -> str:
    """The SDK's `align` names a segment `<video>[<i>]`."""
    return key.partition("[")[0]


def word_entry(key: str, rows: list[int]) -> str:
    """The `Media.entry` of text features: the row that belongs to each word, or `NO_ROW`."""
    return json.dumps([key, rows])


class Sequences:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Consecutive clips come from one video, and HDF5 takes longer to find it than to read a clip.
        self._features, self.intervals = lru_cache(1)(self._find_features), lru_cache(1)(self._read_intervals)
        try:
            file = h5py.File(path, "r", locking=False)
            self.name: str = next(iter(file))
            self._data, self._metadata = file[self.name]["data"], file[self.name].get("metadata", {})
            self.keys: list[str] = sorted(self._data, key=lambda k: (video_of(k), len(k), k))
            self._features(self.keys[0])
        except OSError, KeyError, StopIteration, IndexError, ValueError, AttributeError:
            raise MediaError(f"not a computational sequence, or damaged: {path.name}") from None
        self._known = frozenset(self.keys)

    def __contains__(self, key: str) -> bool:
        return key in self._known

    def entry_for(self, key: str) -> str | None:
        """This file's entry for a segment or video of another: the same one, or else the whole video."""
        return next((entry for entry in (key, video_of(key)) if entry in self), None)

    @cached_property
    def holds_words(self) -> bool:
        return self._features(self.keys[0]).dtype.kind in "SO"

    def about(self, key: str) -> Any:
        """One item of the metadata, all of which is optional and some of which is not JSON."""
        try:
            return json.loads(self._metadata[key][0])
        except KeyError, ValueError, TypeError, IndexError:
            return None

    def scores(self, key: str) -> NDArray[np.float64]:
        """[segments, D]"""
        if self.holds_words:
            raise AffectflowError(f"{self.path} holds words, not labels.")
        values = source.as_typed(self._features(key)[()])
        return values.reshape(len(values), -1) if values.size else np.zeros((0, self._width))

    def tokens(self, key: str) -> list[str]:
        return [token.decode(errors="replace").strip() for token in self._features(key)[()].ravel().tolist()]

    def columns(self, modality: str) -> tuple[Column, ...]:
        return self._named or source.numbered(modality, self._width)

    def rows(self, modality: str, media: Media) -> source.FileRows:
        assert media.entry is not None
        key, chosen = json.loads(media.entry) if modality == "text" else (media.entry, None)
        features = self._features(key)
        if features.shape[1:] != (self._width,):
            raise ClipError(
                f"features have another width than the file's: {features.shape[-1]}, not {self._width}"
            )
        if chosen is not None:
            return _by_index(features, np.array(chosen, np.int64))
        assert media.end is not None
        times = self.intervals(key)
        inside = np.flatnonzero((times[:, 1] > media.start) & (times[:, 0] < media.end))
        if not len(inside):
            raise ClipError("the published features have no frame in this span")
        inside = inside[np.argsort(times[inside, 0], kind="stable")]
        values = features[inside.min() : inside.max() + 1][inside - inside.min()]
        start, end = (np.clip(times[inside], media.start, media.end) - media.start).T
        return source.FileRows(values, start, np.maximum(start, end), values.any(axis=1))

    def _find_features(self, key: str) -> Any:
        return self._data[f"{key}/features"]

    def _read_intervals(self, key: str) -> NDArray[np.float64]:
        """[T, 2], in seconds from the start of the video."""
        stored = self._data.get(f"{key}/intervals")
        times = np.asarray(() if stored is None else stored[()], np.float64).reshape(-1, 2)
        if len(times) != len(self._features(key)):
            raise MediaError(f"features and intervals differ in length: '{key}' in {self.path.name}")
        return times

    @cached_property
    def _width(self) -> int:
        """The commonest width: early MOSEI files mix 43 and 74 columns."""
        sample = self.keys[:: max(1, len(self.keys) // SAMPLED_ENTRIES)]
        return Counter(self._features(key).shape[-1] for key in sample).most_common(1)[0][0]

    @cached_property
    def _named(self) -> tuple[Column, ...] | None:
        if "covarep" in f"{self.name} {self.path.name}".lower() and self._width == len(
            source.COVAREP_COLUMNS
        ):
            key = max(self.keys[:SAMPLED_ENTRIES], key=lambda key: len(self._features(key)))
            if np.median(np.diff(self.intervals(key))) <= MAX_FRAME_SECONDS:
                return source.COVAREP_COLUMNS
            return tuple(Column(column.name) for column in source.COVAREP_COLUMNS)
        names = self.about("dimension names")
        if isinstance(names, list) and len(names) == len(set(map(str, names))) == self._width:
            return tuple(Column(str(name)) for name in names)
        return None


def _by_index(features: Any, chosen: NDArray[np.int64]) -> source.FileRows:
    found = chosen != NO_ROW
    values = np.zeros((len(chosen), features.shape[1]))
    if found.any():
        first = chosen[found].min()
        values[found] = features[first : chosen.max() + 1][chosen[found] - first]
    slots = np.arange(len(chosen), dtype=np.float64)
    doubts = [] if found.all() else [f"words with no published vector: {(~found).sum()} of {len(found)}"]
    return source.FileRows(values, slots, slots + 1, found, doubts=doubts)
