"""A second opinion on the stretches of a clip where words may have strayed.

The CTC aligner costs ten times as much as the HMM, so it hears only these stretches.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from affectflow.features.pooling.windows import Times
from affectflow.features.timing.marks import with_unspoken
from affectflow.records import Clip, Frames, Problem

DOUBTFUL_TIMES = "words whose times are in doubt"
DOUBT_SECONDS = 0.3  # between two accounts of a word's start
BRIEF_SECONDS = 0.155  # a word of up to 15 frames
POOR = 0.35  # a word's score in the first opinion
AGREED_SECONDS = 0.2  # within this of the second opinion, the HMM's finer boundaries are kept
CONTEXT_WORDS = 2  # heard on each side of a doubted word
MARGIN_SECONDS = 0.2  # of a pause around those
FILLER = re.compile(r"\W*(u+[hm]+|e+r+m*|h+m+)\W*", re.IGNORECASE)  # CTC is seldom sure of one
SURE = 0.5  # a word's score in the second opinion


class Stretch(TypedDict):
    """Plain values, as it is cached in `Frames.info`."""

    first: int
    said: list[str]
    """Its words, without marks. `first` counts the spoken words before them."""
    start: float
    end: float


def doubted_stretches(
    said: Sequence[str], times: Times, rival: Times, scores: NDArray[np.float64], duration: float
) -> list[Stretch]:
    """From the spoken words, with `times` and a `rival` account of them, each [2, words].

    No two stretches overlap, and none overlaps a word outside it.
    """
    pauses = np.pad(times[0, 1:] - times[1, :-1] > DOUBT_SECONDS, 1)
    # A brief word that scores badly beside a pause often belongs on the pause's other side.
    adrift = (pauses[:-1] | pauses[1:]) & (times[1] - times[0] < BRIEF_SECONDS) & (scores < POOR)
    doubted = adrift | (np.abs(times[0] - rival[0]) > DOUBT_SECONDS)
    near = doubted & [not FILLER.fullmatch(word) for word in said]
    for step in range(CONTEXT_WORDS):
        # Past a doubted word's own neighbours, a pause is a safe place to stop.
        linked = ~pauses[1:-1] | (step == 0)
        near = near | np.pad(near[:-1] & linked, (1, 0)) | np.pad(near[1:] & linked, (0, 1))
    ends, starts = [0, *times[1]], [*times[0], duration]
    stretches = []
    for first, stop in np.flatnonzero(np.diff(near, prepend=False, append=False)).reshape(-1, 2).tolist():
        start = max(min(times[0][first], rival[0][first]) - MARGIN_SECONDS, ends[first])
        end = min(max(times[1][stop - 1], rival[1][stop - 1]) + MARGIN_SECONDS, starts[stop])
        stretches.append(Stretch(first=first, said=[*said[first:stop]], start=float(start), end=float(end)))
    return stretches


def doubted_clips(clip: Clip, timing: Frames) -> list[Clip]:
    """Each of a timing's doubted stretches as a clip of its own."""
    if clip.audio is None:
        return []
    zero = clip.audio.start
    return [
        Clip(tuple(part["said"]), replace(clip.audio, start=zero + part["start"], end=zero + part["end"]))
        for part in timing.info.get("doubts", ())
    ]


def settled(timing: Frames, opinions: Sequence[Frames]) -> Frames:
    """A stretch takes the second opinion's times if that is sure of a word somewhere else.

    Words that it puts elsewhere without being sure of them are counted in a problem.
    """
    info, scores, spoken = dict(timing.info), timing.values.copy(), timing.values[:, 0] > 0
    times = np.array([timing.start, timing.end])
    doubtful = 0
    for part, opinion in zip(info.pop("doubts"), opinions, strict=True):
        words = np.flatnonzero(spoken)[part["first"] :][: len(part["said"])]
        if not len(opinion.values):
            doubtful += len(words)
            continue
        heard = np.minimum(np.array([opinion.start, opinion.end]) + part["start"], part["end"])
        apart, sure = np.abs(heard - times[:, words]).max(axis=0), opinion.values[:, 0] > SURE
        doubtful += (~sure & (apart > DOUBT_SECONDS)).sum()
        if (sure & (apart > AGREED_SECONDS)).any():
            times[:, words], scores[words] = heard, opinion.values
            info["aligner"] = f"{timing.info['aligner']}+{opinion.info['aligner']}"
    problems = timing.problems
    if doubtful:
        problems += (Problem("timing", "suspect", f"{DOUBTFUL_TIMES}: {doubtful} of {len(spoken)}"),)
    start, end = with_unspoken(times[:, spoken], spoken, info["duration"])
    return replace(timing, values=scores, start=start, end=end, problems=problems, info=info)
