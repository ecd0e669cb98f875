"""Extractors that read a stream out of a published feature file."""

from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import ClipError, MediaError
from affectflow.features.extractor import Extractor
from affectflow.features.published.source import VOICING, FeatureFile
from affectflow.records import Clip, Frames, Media


class Published(Extractor):
    """The columns are the file's, so they are known only after the first clip."""

    field: ClassVar[str]
    """The attribute of a clip that says where this stream is."""
    batch_size = 256

    def __init__(self, options: Any) -> None:
        super().__init__(options)
        self.columns = ()
        self._source: FeatureFile | None = None
        self._by_voice = False

    def extract(self, clip: Clip) -> Frames:
        media: Media | None = getattr(clip, self.field)
        if media is None:
            raise MediaError("published features are absent")
        if media.entry is None:
            raise MediaError(
                "this is a recording and not a feature file: choose another extractor in `streams`"
            )
        source = _open(Path(media.path))
        if source is not self._source:
            self._source, self.columns = source, source.columns(self.modality)
            self._by_voice = any(column.pooling == "voiced" for column in self.columns)
        rows = source.rows(self.modality, media)
        frames = self.frames(
            rows.values,
            rows.start,
            rows.end,
            valid=rows.valid,
            voiced=rows.values[:, VOICING] > 0.5 if self._by_voice else None,
            problems=[self.problem("suspect", doubt) for doubt in rows.doubts],
        )
        return frames if rows.by_word is None else _per_word(frames, rows.by_word)


class PublishedText(Published):
    modality, field = "text", "text_features"
    version = 1

    @classmethod
    def inputs(cls, clip: Clip) -> Clip:
        return Clip(words=clip.words, text_features=clip.text_features)

    def extract(self, clip: Clip) -> Frames:
        if not clip.words:
            raise ClipError("no transcript")
        if clip.text_features is None:
            raise MediaError("published features are absent: where no row has any, set `streams.text: bert`")
        return super().extract(clip)


class PublishedAudio(Published):
    modality, field = "audio", "audio"
    version = 1


class PublishedVision(Published):
    modality, field = "vision", "video"
    version = 1


def _open(path: Path) -> FeatureFile:
    if path.suffix.lower() == ".csd":
        from affectflow.features.published.sequences import open_sequences

        return open_sequences(path)
    from affectflow.features.published.pickles import open_pickle

    return open_pickle(path)


def _per_word(frames: Frames, weights: NDArray[np.float64]) -> Frames:
    """The mean of each word's valid rows. Word k gets the span from k to k + 1."""
    weights = weights * frames.valid
    totals = weights.sum(axis=1, keepdims=True)
    values = weights @ frames.values / np.where(totals > 0, totals, 1)
    slots = np.arange(len(weights), dtype=np.float64)
    return replace(
        frames, values=values.astype(np.float32), start=slots, end=slots + 1, valid=totals[:, 0] > 0
    )
