"""What the aligners share: from written words to spoken tokens, and from token times back to words."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import ClipError
from affectflow.features.extractor import Extractor
from affectflow.features.pooling.windows import Times
from affectflow.features.timing.doubts import doubted_stretches
from affectflow.features.timing.marks import Mark, find_marks, with_unspoken, without_marks
from affectflow.records import Clip, Column, Frames
from affectflow.words import join_words

COLUMNS = (Column("score"),)
NOTHING_SAID = "the transcript has no spoken word"
# These four reasons are recognised in cached rows, so new wording needs a new `Aligner.version`.
CANNOT_ALIGN = "the transcript could not be aligned"
MISMATCH = "transcript does not fit the audio"
NO_SOUND = "sound is digital silence"
OTHER_SCRIPT = (
    "the aligner cannot read the transcript's script; "
    "set timing.aligner to ctc, and timing.model and timing.language to those of its language"
)
MOST_UNREAD = 1 / 3  # of the words; with more, the rest would be matched to speech that is not theirs
MARK_MARGIN = 20.0  # nats by which the sound must match better without words for them to be a mark
MOST_TRIALS = 8  # possible marks that are tried one by one; more are tried a kind at a time


@dataclass(frozen=True)
class Alignment:
    """[tokens] each. Scores and `overall`, the clip's alignment score, are from 0 to 1."""

    start: NDArray[np.float64]
    end: NDArray[np.float64]
    score: NDArray[np.float64]
    overall: float
    likelihood: float
    """Of the whole path, in nats. It compares two transcripts of one clip."""
    rival: tuple[Times, Times] | None = None
    """The starts and ends by another account of the sound. Where they differ, the times are in doubt."""


class Aligner(Extractor):
    """Gives one frame per word, whose value is the word's score."""

    modality = "timing"
    version = 1
    columns = COLUMNS
    least_score: ClassVar[float]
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
            raise ClipError(NO_SOUND)
        marks, found = self._likeliest_reading(sound.samples, clip.words)
        said = without_marks(clip.words, marks)
        counts = np.array([len(self.tokens(word)) for word in said])
        problems = []
        if found.overall < self.least_score:
            # The sound is cut short or damaged, and all the words would be squeezed into what is left.
            if cut := [problem.reason for problem in sound.problems if problem.kind == "suspect"]:
                raise ClipError(cut[0])
            problems.append(self.problem("suspect", f"{MISMATCH}: {self.name} score {found.overall:.2f}"))
        if unread := self._unread(said):
            reason = f"words in a script that the aligner cannot read: {unread} of {len(said)}"
            problems.append(self.problem("suspect", reason))

        if unheard := [join_words(clip.words)[m.start : m.stop] for m in marks if m.may_be_speech]:
            problems.append(self.problem("repaired", f"not heard, so taken for marks: {' '.join(unheard)}"))

        spoken = counts > 0
        last = np.cumsum(counts[spoken])
        first = last - counts[spoken]

        def by_word(start: Times, end: Times) -> Times:
            return np.clip([start[first], end[last - 1]], 0, sound.duration)

        times, score = by_word(found.start, found.end), np.zeros((len(said), 1))
        score[spoken, 0] = np.add.reduceat(found.score, first) / counts[spoken]
        info = {"aligner": self.name, "fit": found.overall, "duration": sound.duration}
        if found.rival:
            heard, rival = list(compress(said, spoken)), by_word(*found.rival)
            if doubts := doubted_stretches(heard, times, rival, score[spoken, 0], sound.duration):
                info["doubts"] = doubts
        return self.frames(score, *with_unspoken(times, spoken, sound.duration), problems=problems, info=info)

    def _likeliest_reading(
        self, samples: NDArray[np.float32], words: Sequence[str]
    ) -> tuple[list[Mark], Alignment]:
        """The marks, and the alignment of the rest. Speech that is left out, or made up, scores badly."""

        def read(marks: Sequence[Mark]) -> Alignment | None:
            tokens = [token for word in without_marks(words, marks) for token in self.tokens(word)]
            return self.align(samples, tokens) if tokens else None

        marks = find_marks(words)
        unsaid = [mark for mark in marks if not mark.may_be_speech]
        said = without_marks(words, unsaid)
        readable, unread = sum(bool(self.tokens(word)) for word in said), self._unread(said)
        if unread > MOST_UNREAD * (readable + unread):
            raise ClipError(OTHER_SCRIPT)
        if not readable:
            raise ClipError(NOTHING_SAID)
        trials: dict[int, list[Mark]] = defaultdict(list)
        for mark in marks:
            if mark.may_be_speech:
                trials[mark.start if len(marks) - len(unsaid) <= MOST_TRIALS else mark.kind].append(mark)
        best = read(unsaid)
        for trial in trials.values():
            other = read([*unsaid, *trial])
            if best is None or (other and other.likelihood > best.likelihood + MARK_MARGIN):
                best, unsaid = other, [*unsaid, *trial]
        if best is None:
            raise ClipError(CANNOT_ALIGN)
        return unsaid, best

    def _unread(self, said: Sequence[str]) -> int:
        return sum(any(map(str.isalnum, word)) and not self.tokens(word) for word in said)
