"""What the aligners share: from written words to spoken tokens, and from token times back to words."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import ClipError
from affectflow.features.extractor import Extractor
from affectflow.records import Clip, Column, Frames

COLUMNS = (Column("score"),)
CANNOT_ALIGN = "the transcript could not be aligned"
POOR_FIT = "transcript does not fit the audio"


@dataclass(frozen=True)
class Alignment:
    """[tokens] each. Scores and `fit`, the whole clip's score, are from 0 to 1."""

    start: NDArray[np.float64]
    end: NDArray[np.float64]
    score: NDArray[np.float64]
    fit: float


class Aligner(Extractor):
    """Gives one frame per word, whose value is the word's score."""

    modality = "timing"
    columns = COLUMNS
    least_fit: ClassVar[float]
    """Below this, the transcript is probably not what is said."""

    @classmethod
    def inputs(cls, clip: Clip) -> Clip:
        return Clip(words=clip.words, audio=clip.audio)

    @abstractmethod
    def tokens(self, word: str) -> list[str]:
        """The spoken tokens of a written word that this aligner has sounds for."""

    @abstractmethod
    def align(self, samples: NDArray[np.float32], tokens: Sequence[str]) -> Alignment | None:
        """None where there is no way through the tokens."""

    def extract(self, clip: Clip) -> Frames:
        from affectflow.features.media.audio import read_audio

        sound = read_audio(clip.audio)
        if not sound.samples.any():
            raise ClipError("sound is digital silence")
        spoken = [self.tokens(word) for word in clip.words]
        tokens = [token for word in spoken for token in word]
        found = self.align(sound.samples, tokens) if tokens else None
        if found is None:
            raise ClipError(CANNOT_ALIGN)
        problems = []
        if found.fit < self.least_fit:
            # The sound is cut short or damaged, and all the words would be squeezed into what is left.
            if cut := [problem.reason for problem in sound.problems if problem.kind == "suspect"]:
                raise ClipError(cut[0])
            problems.append(self.problem("suspect", f"{POOR_FIT}: {self.name} score {found.fit:.2f}"))
        start, end, score = _by_word(found, np.array([len(word) for word in spoken]))
        return self.frames(
            score[:, None],
            np.clip(start, 0, sound.duration),
            np.clip(end, 0, sound.duration),
            problems=problems,
            info={"aligner": self.name, "fit": found.fit, "duration": sound.duration},
        )


def _by_word(found: Alignment, counts: NDArray[np.int64]) -> tuple[NDArray[np.float64], ...]:
    """A word with no token shares the span of the spoken word before it, or else the first one."""
    spoken = counts > 0
    last = np.cumsum(counts[spoken])
    first = last - counts[spoken]
    host = np.maximum(np.cumsum(spoken) - 1, 0)
    start, end = found.start[first][host], found.end[last - 1][host]
    share = (end - start) / np.bincount(host)[host]
    place = np.arange(len(host)) - np.searchsorted(host, host)
    score = (np.add.reduceat(found.score, first) / counts[spoken])[host] * spoken
    return np.round(start + place * share, 6), np.round(start + (place + 1) * share, 6), score
