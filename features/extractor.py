"""What an extractor is. The runner owns the loop, chunks, workers, caching and failures."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from affectflow import options as base
from affectflow.records import Clip, Column, Frames, Problem, ProblemKind


class Extractor(ABC):
    """Turns one clip into frames. `__init__` loads the model, once per worker, and sets `columns`.

    A module that defines one imports heavy libraries inside its methods, because every run imports
    it to validate the options. A clip's result must not depend on the other clips in its chunk.
    """

    modality: str
    """`text`, `audio` or `vision`."""
    name: ClassVar[str]
    """Of an aligner or a recogniser. Other extractors are named in `params.yaml`."""
    version: ClassVar[int] = 2
    """Each built-in class declares its own, and raises it when its values or a default change.

    This one stands for what any extractor may rely on: `frames`, `attempt`, `read_audio`, `Video` and
    `FaceTracker`. A user's class needs none, since its source is hashed.
    """
    libraries: ClassVar[tuple[str, ...]] = ()
    """The distributions whose versions decide the values beyond rounding. A new one reruns the extractor."""
    uses_torch: ClassVar[bool] = False
    """Such an extractor gets several threads, or a GPU, per worker."""
    memory_gb: ClassVar[float] = 1.0
    """What one worker needs."""
    batch_size: ClassVar[int] = 16
    in_workers: ClassVar[bool] = True
    """False for the built-ins that only look values up or join them, which is quicker than any cache."""

    class Options(base.Options):
        pass

    columns: tuple[Column, ...]

    def __init__(self, options: Any) -> None:
        self.options = options

    @classmethod
    def modality_of(cls, options: Any) -> str:
        return cls.modality

    @classmethod
    def pools_spread(cls, options: Any) -> bool:
        """Whether a word also gets each column's deviation, as suits measures that move within a word."""
        return False

    @classmethod
    def prepare(cls, options: Any) -> dict[str, str]:
        """Fetch or find what the extractor needs, or raise `AffectflowError`; quick once it is there.

        Returns what identifies it, such as `model` and `revision`. A change reruns the extractor.
        """
        return {}

    @classmethod
    def remarks(cls, options: Any) -> dict[str, str]:
        """What the store's recipe should tell its readers of these values. No key depends on it."""
        return {}

    @classmethod
    def files(cls, options: Any) -> list[Path]:
        """Files or folders that only native code reads and that no option names. Others are found unasked."""
        return []

    @classmethod
    def inputs(cls, clip: Clip) -> Clip:
        """The part of a clip that the extractor reads. It is given no more, and this keys the cache."""
        if cls.modality == "text":
            return Clip(words=clip.words)
        if cls.modality == "audio":
            return Clip(audio=clip.audio)
        by_speech = clip.video is not None and clip.video.face == "speaker"
        return Clip(video=clip.video, audio=clip.audio if by_speech else None)

    @classmethod
    def reads_path(cls, options: Any) -> bool:
        """Whether the result depends on where a file is. Otherwise a moved file is found in the cache."""
        return False

    @abstractmethod
    def extract(self, clip: Clip) -> Frames:
        """Raise `ClipError` where the clip has no such stream. Text gives one frame per word."""

    def extract_batch(self, clips: Sequence[Clip]) -> list[Frames]:
        """Override this where a whole chunk is faster. If it raises, each clip is tried alone."""
        return [self.extract(clip) for clip in clips]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def problem(self, kind: ProblemKind, reason: str) -> Problem:
        return Problem(self.modality, kind, reason)

    def frames(
        self,
        values: ArrayLike,
        start: ArrayLike,
        end: ArrayLike,
        *,
        valid: ArrayLike | None = None,
        voiced: ArrayLike | None = None,
        problems: Sequence[Problem] = (),
        info: dict[str, Any] | None = None,
    ) -> Frames:
        """Build the result from `values` [T, D] and times [T]. Frames with NaN or infinity are masked."""
        starts, ends = np.asarray(start, np.float64), np.asarray(end, np.float64)
        with np.errstate(over="ignore"):
            matrix = np.array(values, np.float32)
        shape = (len(starts), len(self.columns))
        if matrix.shape != shape and (matrix.size or len(starts)):
            raise ValueError(f"values have the shape {matrix.shape}, but times and columns call for {shape}")
        matrix = matrix.reshape(shape)
        if ends.shape != starts.shape or not (np.all(ends >= starts) and np.all(np.diff(starts) >= 0)):
            raise ValueError("frame times are not in order")
        mask = np.ones(len(starts), bool) if valid is None else np.asarray(valid, bool)
        broken = mask & ~np.isfinite(matrix).all(axis=1)
        if broken.any():
            reason = f"frames with NaN or infinity masked: {broken.sum()} of {len(starts)}"
            problems = [*problems, self.problem("repaired", reason)]
        mask = mask & ~broken
        matrix[~mask] = 0
        frames = Frames(matrix, starts, ends, mask, self.names, problems=tuple(problems), info=info or {})
        return frames if voiced is None else replace(frames, voiced=np.asarray(voiced, bool) & mask)
