"""Timing every clip's words: by the first aligner that can, and failing all, evenly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, Literal

import numpy as np

from affectflow.errors import MEDIA_ABSENT
from affectflow.features.extractor import Extractor
from affectflow.features.media.length import known_length
from affectflow.features.timing.aligner import CANNOT_ALIGN, COLUMNS, MISMATCH, NO_SOUND, OTHER_SCRIPT
from affectflow.features.timing.ctc import BackupAligner, CtcAligner
from affectflow.features.timing.doubts import doubted_clips, settled
from affectflow.features.timing.hmm.aligner import HmmAligner
from affectflow.features.timing.marks import find_marks, with_unspoken, without_marks
from affectflow.records import Clip, Frames, Problem, Word
from affectflow.words import TYPICAL_WORD_SECONDS, is_spoken, times_by_word

NAMES = tuple(column.name for column in COLUMNS)

RunAligner = Callable[[type[Extractor], Mapping[str, Any], Sequence[Clip]], Sequence[Frames]]
"""Runs an extractor with options over clips, in this process or over workers."""


class TimingOptions(CtcAligner.Options):
    """`model` and `language` are the CTC aligner's, which also takes what `hmm` cannot align or doubts."""

    aligner: Literal["hmm", "ctc"] = "hmm"

    def chain(self) -> list[tuple[type[Extractor], dict[str, Any]]]:
        ctc = self.model_dump(exclude={"aligner"})
        return [(HmmAligner, {}), (BackupAligner, ctc)] if self.aligner == "hmm" else [(CtcAligner, ctc)]


def time_words(clips: Sequence[Clip], options: TimingOptions, run: RunAligner) -> list[Frames]:
    """One frame per word for each clip. `info` has `aligner`, `duration` and the alignment score, `fit`."""
    found: dict[int, Frames] = {}
    waiting = [row for row, clip in enumerate(clips) if clip.words and clip.audio and not clip.audio.entry]
    for aligner, chosen in options.chain():
        doubted = {row: doubted_clips(clips[row], frames) for row, frames in found.items()}
        # Whole clips and doubted stretches go in one job, so that the model is loaded once.
        if asked := [*(clips[row] for row in waiting), *chain.from_iterable(doubted.values())]:
            answers = iter(run(aligner, chosen, asked))
            found |= {row: next(answers) for row in waiting}
            found |= {
                row: settled(found[row], list(islice(answers, len(parts))))
                for row, parts in doubted.items()
                if parts
            }
            waiting = [row for row in waiting if _passed_on(found[row])]
    return [
        found[row] if row in found and not _reason(found[row]) else _even(clip, found.get(row))
        for row, clip in enumerate(clips)
    ]


def given_times(clip: Clip, times: Sequence[tuple[float, float]]) -> Frames:
    """A corpus's own word times, kept inside the clip."""
    start, end = np.array(times_by_word(clip.words, times), np.float64).reshape(-1, 2).T
    duration = known_length(clip) or float(end.max(initial=0))
    return _frames(np.clip(start, 0, duration), np.clip(end, 0, duration), "corpus", duration)


def as_words(words: Sequence[str], timing: Frames) -> list[Word]:
    rows = zip(words, timing.start.tolist(), timing.end.tolist(), timing.values[:, 0].tolist(), strict=True)
    return [Word(*row) for row in rows]


def left_over(clip: Clip, timing: Frames) -> list[Clip]:
    """What the next aligner is asked after this timing: the whole clip, stretches of it, or nothing."""
    return [clip] if _passed_on(timing) else doubted_clips(clip, timing)


def _passed_on(timing: Frames) -> bool:
    return _reason(timing) in (CANNOT_ALIGN, OTHER_SCRIPT)


def _reason(frames: Frames) -> str | None:
    """Why an aligner gave no times."""
    return None if len(frames.values) else frames.problems[0].reason


def _even(clip: Clip, failure: Frames | None) -> Frames:
    duration = known_length(clip) or len(clip.words) * TYPICAL_WORD_SECONDS
    if not clip.words:
        return _frames(np.zeros(0), np.zeros(0), "even", duration)
    said = without_marks(clip.words, (mark for mark in find_marks(clip.words) if not mark.may_be_speech))
    spoken = np.array([is_spoken(word) for word in said])
    spoken |= not spoken.any()
    edges = np.linspace(0, duration, spoken.sum() + 1)
    frames = _frames(*with_unspoken(np.array([edges[:-1], edges[1:]]), spoken, duration), "even", duration)
    reason = _reason(failure) if failure else "no recording" if clip.audio else MEDIA_ABSENT
    problems = [Problem("timing", "repaired", f"words are spread evenly over the clip: {reason}")]
    if reason in (CANNOT_ALIGN, NO_SOUND):
        problems.append(Problem("timing", "suspect", f"{MISMATCH}: {reason}"))
        frames = replace(frames, info={**frames.info, "fit": 0.0})
    return replace(frames, problems=tuple(problems))


def _frames(start: np.ndarray, end: np.ndarray, aligner: str, duration: float) -> Frames:
    scores = np.full((len(start), 1), aligner == "corpus", np.float32)
    info = {"aligner": aligner, "fit": None, "duration": duration}
    return Frames(scores, start, end, np.ones(len(start), bool), NAMES, info=info)
