"""The records that pass between stages. Times are seconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from math import inf, isfinite
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from affectflow.errors import AffectflowError

Modality = Literal["text", "audio", "vision"]
MODALITIES: tuple[Modality, ...] = get_args(Modality)
Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
ProblemKind = Literal["absent", "failed", "repaired", "suspect"]
FaceChoice = Literal["largest", "speaker"]
MEDIA_FIELDS = ("audio", "video", "text_features")
WHOLE_FRAME = (0.0, 0.0, 1.0, 1.0)
Label = float | str | tuple[float, ...]
Bounds = tuple[float, float]
SCALE = (-3.0, 3.0)  # of MOSI's and MOSEI's scores
POLARITIES = ("negative", "neutral", "positive")


def polarity(score: float) -> int:
    """The position in `POLARITIES` of a score that is neutral at zero."""
    return int(score >= 0) + int(score > 0)


@dataclass(frozen=True)
class Target:
    """What a label is: one of `classes`, a number for each of `outputs`, or else a score."""

    name: str
    classes: tuple[str, ...] = ()
    bounds: Bounds | None = None
    """The scale of a score, where the corpus has one."""
    convention: Literal["mosi", "sims"] = "mosi"
    """Whose metrics a score gets. CH-SIMS's clip it to -1 to 1, and count zero as negative."""
    outputs: tuple[str, ...] = ()
    """The names of a row's several scores or flags."""
    flags: bool = False
    """Each output is 1 where it is present, and else 0."""
    scales: tuple[Bounds | None, ...] = ()
    """The `bounds` of each output that is a score."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one label as numbers."""
        return (len(self.outputs),) if self.outputs else ()

    @property
    def column_type(self) -> Any:
        """The Arrow type of a column of labels."""
        import pyarrow as pa

        return pa.list_(pa.float64()) if self.outputs else pa.string() if self.classes else pa.float64()

    def from_cell(self, cell: Any) -> Label:
        """A label as such a column gives it back."""
        return tuple(map(float, cell)) if self.outputs else cell

    def from_ratings(self, ratings: Mapping[str, float]) -> Label:
        """Of its outputs. A flag is present where its rating is above 0."""
        return tuple(float(ratings[name] > 0) if self.flags else ratings[name] for name in self.outputs)

    def shown(self, label: Any) -> str:
        if not self.outputs:
            return str(label)
        return ", ".join(f"{name} {value:g}" for name, value in zip(self.outputs, label, strict=True))

    @property
    def placeholder(self) -> Label:
        """A label for a row that has none."""
        return (0.0,) * len(self.outputs) or (self.classes[0] if self.classes else 0.0)

    def expected(self, label: Label) -> str | None:
        """What a label should have been, or None if it fits."""
        if self.classes:
            return None if label in self.classes else ", ".join(self.classes)
        if self.outputs:
            return self._expected_of_several(label)
        low, high = self.bounds or (-inf, inf)
        fits = not isinstance(label, str | tuple) and isfinite(label) and low <= label <= high
        return None if fits else f"a number from {low:g} to {high:g}"

    def _expected_of_several(self, label: Label) -> str | None:
        if not isinstance(label, tuple) or len(label) != len(self.outputs):
            return f"a tuple of {', '.join(self.outputs)}"
        if self.flags:
            return None if set(label) <= {0, 1} else "0 or 1 for each flag"
        for name, value, scale in zip_longest(self.outputs, label, self.scales):
            if allowed := Target(name, bounds=scale).expected(value):
                return f"{allowed} for {name}"
        return None

    def as_numbers(self, labels: ArrayLike) -> NDArray[Any]:
        """Scores as float64, flags as int64, and classes as int64 positions. An integer is one already."""
        given = np.asarray(labels)
        if self.flags:
            if not np.isin(given, (0, 1)).all():
                raise AffectflowError("A flag is 0 or 1. Give a probability a threshold first.")
            return given.astype(np.int64)
        if not self.classes:
            return given.astype(np.float64)
        if given.dtype.kind in "iu":
            positions = given.astype(np.int64)
        else:
            position = {name: index for index, name in enumerate(self.classes)}
            positions = np.array([position.get(label, -1) for label in given.tolist()], np.int64)
        if (unknown := (positions < 0) | (positions >= len(self.classes))).any():
            raise AffectflowError(f"'{given[unknown][0]}' is none of the classes {', '.join(self.classes)}.")
        return positions

    def neutral(self, scores: Sequence[float]) -> float | None:
        """Zero on a scale that reaches both sides of it, and else the middle of a stated scale.

        Where none is stated, `scores` show how far it reaches.
        """
        low, high = self.bounds or (min(scores), max(scores))
        return 0.0 if low < 0 < high else (low + high) / 2 if self.bounds else None


@dataclass(frozen=True)
class Media:
    """Where one stream of a row is."""

    path: str
    """A local file. The manifest stores it relative to the corpus root; extractors get it whole."""
    start: float = 0.0
    end: float | None = None
    """The span within the file, on a player's clock. No end means to the end of the file."""
    crop: tuple[float, float, float, float] = WHOLE_FRAME
    """Left, top, right and bottom of the speaker's part of the picture, as shares of its size."""
    face: FaceChoice = "largest"
    """Which face to follow: the largest, or per shot the one whose lips move during speech."""
    entry: str | None = None
    """The row's key, where `path` holds published features and not a recording."""
    digest: str = ""
    """A hash of the file's content, filled in by the manifest stage."""


@dataclass(frozen=True)
class Problem:
    """Something absent, failed, repaired or suspect in one row."""

    modality: str
    """`text`, `audio`, `vision`, `timing` or `label`."""
    kind: ProblemKind
    reason: str


@dataclass(frozen=True)
class Clip:
    """All that an extractor may see of a row: no label, split or speaker."""

    words: tuple[str, ...] = ()
    audio: Media | None = None
    video: Media | None = None
    text_features: Media | None = None
    id: str = ""
    """Given only to a feature table, since an id may spell out the label."""


@dataclass(frozen=True)
class Utterance:
    """One annotated row of a corpus."""

    id: str
    label: Label
    text: str = ""
    """The transcript as a person would write it. Empty where there is none."""
    original_text: str = ""
    """The transcript as the corpus has it."""
    text_source: Literal["corpus", "recognised"] = "corpus"
    speaker: str | None = None
    recording: str | None = None
    """The video or dialog that it was cut from."""
    audio: Media | None = None
    video: Media | None = None
    """None where the file is absent."""
    text_features: Media | None = None
    """Published text features, where the corpus is a set of feature files."""
    word_times: tuple[tuple[float, float], ...] | None = None
    """The corpus's own start and end, from the clip's start, for each of `split_words(text)`."""
    extras: Mapping[str, float] = field(default_factory=dict)
    """Further labels, such as MOSEI's emotions. Each becomes a column of the store."""
    problems: tuple[Problem, ...] = ()
    position: float | None = None
    """Its place in the recording, from 0. A reader may give a start time, or leave it to the id's numbers."""


def media_of(row: Utterance | Clip) -> list[Media]:
    return [media for name in MEDIA_FIELDS if (media := getattr(row, name))]


@dataclass(frozen=True)
class Column:
    """One feature, and how its frames are pooled into a word."""

    name: str
    pooling: Literal["mean", "voiced", "angle"] = "mean"
    """`voiced` averages over voiced frames only; `angle` is a circular mean of radians."""


@dataclass(frozen=True)
class Frames:
    """One stream of one clip at the extractor's own resolution. Times count from the clip's start."""

    values: NDArray[np.float32]
    """[T, D]; zero in frames that are not valid."""
    start: NDArray[np.float64]
    end: NDArray[np.float64]
    """[T]: the span that each frame stands for, in order and inside the clip."""
    valid: NDArray[np.bool_]
    """[T]: false where nothing was measured, as in a frame with no face."""
    names: tuple[str, ...]
    voiced: NDArray[np.bool_] | None = None
    """[T]; given by extractors that have `voiced` columns."""
    problems: tuple[Problem, ...] = ()
    info: Mapping[str, Any] = field(default_factory=dict)
    """What else the extractor says of this clip, as JSON values."""

    @classmethod
    def empty(cls, names: tuple[str, ...], *problems: Problem) -> Frames:
        """A stream with no frames, and the reason."""
        values = np.zeros((0, len(names)), np.float32)
        return cls(values, np.zeros(0), np.zeros(0), np.zeros(0, bool), names, problems=problems)

    def named(self, names: tuple[str, ...]) -> Frames:
        """With the stream's columns, which a clip that gave no frames does not know."""
        return replace(self, values=self.values.reshape(len(self.values), len(names)), names=names)


@dataclass(frozen=True)
class Word:
    """A word and its time. `score` is its alignment score, from 0 to 1, or 0 if it was not aligned."""

    text: str
    start: float
    end: float
    score: float
