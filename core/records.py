"""The records that pass between stages. Times are seconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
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
Label = float | str
SCALE = (-3.0, 3.0)  # of MOSI's and MOSEI's scores
POLARITIES = ("negative", "neutral", "positive")


def polarity(score: float) -> int:
    """The position in `POLARITIES` of a score that is neutral at zero."""
    return int(score >= 0) + int(score > 0)


@dataclass(frozen=True)
class Target:
    """What a label is: one of `classes`, or, where there are none, a score."""

    name: str
    classes: tuple[str, ...] = ()
    bounds: tuple[float, float] | None = None
    """The scale of a score, where the corpus has one."""
    convention: Literal["mosi", "sims"] = "mosi"
    """Whose metrics a score gets. CH-SIMS's clip it to -1 to 1, and count zero as negative."""

    @property
    def column_type(self) -> str:
        """Arrow's name for the type of a column of labels."""
        return "string" if self.classes else "float64"

    @property
    def placeholder(self) -> Label:
        """A label for a row that has none."""
        return self.classes[0] if self.classes else 0.0

    def expected(self, label: Label) -> str | None:
        """What a label should have been, or None if it fits."""
        if self.classes:
            return None if label in self.classes else ", ".join(self.classes)
        low, high = self.bounds or (-inf, inf)
        fits = not isinstance(label, str) and isfinite(label) and low <= label <= high
        return None if fits else f"a number from {low:g} to {high:g}"

    def as_numbers(self, labels: ArrayLike) -> NDArray[Any]:
        """Scores as float64, and classes as their int64 positions. An integer is a position already."""
        given = np.asarray(labels)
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
