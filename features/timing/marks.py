"""What a transcriber types that nobody says: `[laughs]`, `SPEAKER 1:`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from affectflow.features.pooling.windows import Times
from affectflow.words import join_words, word_spans

LEAST_SECONDS = 0.001  # of a word that is not aligned

_EVENT = (
    r"(?:laugh|chuckl|giggl|sigh|cough|sniff|sob|gasp|groan|grunt|scoff|inhal|exhal|breath|paus)"
    r"(?:e|s|es|b?ing|ter)?|applause|silence|music|noise|inaudible|unintelligible|indistinct|unclear"
    r"|cross-?talk|clears? throat|x+|笑声?|咳嗽?|叹气"
)
_ROLE = r"speaker|spk|interviewer|interviewee|participant|respondent|moderator"
_NAME = r"[^\W\d_][\w.'’-]*"
_TURN = r"(?:^|(?<=[.?!…\])>-] )|(?<=[。？！]))"

# In this order: where two overlap, the first one counts. The flag says whether it may be speech after all.
_KINDS = (
    (r"\[[^\[\]]*\]+|\{[^{}]*\}+|</?[^\W\d][^<>]*>|［[^［］]*］", False),
    (rf"(?i)[(（【*]+ ?(?:{_EVENT}) ?[)）】*]+", False),
    (rf"(?i){_TURN}(?:{_ROLE})(?:[ _#]*\d+| [a-z])? ?:", False),
    (r"\(+[^()]*\)+|（[^（）]*）|【[^【】]*】", True),
    (r"(?<![\w*])\*+[^\s*][^*]*\*+(?![\w*])", True),
    (rf"{_TURN}{_NAME}(?: {_NAME})?(?: \d+)? ?(?::(?!\d|//)|：)", True),
    (rf"\b(?:[A-Z]+\d*|(?i:{_ROLE})[ _#]*\w+):(?= )", True),
)


@dataclass(frozen=True)
class Mark:
    """A stretch of `join_words(words)`."""

    start: int
    stop: int
    kind: int
    may_be_speech: bool
    """As with `(I think)`, `*really*` or `Look:`, which only the sound can tell from a mark."""


def find_marks(words: Sequence[str]) -> list[Mark]:
    text = join_words(words)
    marks: list[Mark] = []
    for kind, (pattern, may_be_speech) in enumerate(_KINDS):
        found = [Mark(*match.span(), kind, may_be_speech) for match in re.finditer(pattern, text)]
        text = _blanked(text, found, "]")  # A speaker's name may follow a mark, as it may a bracket.
        marks += found
    return marks


def without_marks(words: Sequence[str], marks: Iterable[Mark]) -> list[str]:
    """What is left of each word.

    >>> words = ["SPEAKER", "1:", "fine[door", "slams]"]
    >>> without_marks(words, find_marks(words))
    ['', '', 'fine', '']
    """
    text = _blanked(join_words(words), marks, " ")
    return [text[start:stop].strip() for start, stop in word_spans(words)]


def with_unspoken(spans: Times, spoken: NDArray[np.bool_], duration: float) -> tuple[Times, Times]:
    """Every word's times, from the `spoken` ones' `spans` [2, N]. The others share the pause they are in.

    Where there is no pause, a neighbour gives up a millisecond, so that no word is empty.
    """
    edges = np.concatenate([[0], spans.T.ravel(), [duration]])
    pauses, words = edges.reshape(-1, 2), edges[1:-1].reshape(-1, 2)  # two views of the same edges
    places, counts = np.unique(np.cumsum(spoken)[~spoken], return_counts=True)
    shares = [np.zeros((0, 2))]
    for place, count in zip(places, counts, strict=True):
        lacking = max(0, count * LEAST_SECONDS - np.ptp(pauses[place]))
        lent = min(lacking, np.ptp(words[max(place - 1, 0)]) / 2)
        pauses[place] += (-lent, 0) if place else (0, lent)
        shares.append(sliding_window_view(np.linspace(pauses[place, 0], pauses[place, 1], count + 1), 2))
    times = np.empty((2, len(spoken)))
    times[:, spoken], times[:, ~spoken] = words.T, np.concatenate(shares).T
    return times[0].round(6), times[1].round(6)


def _blanked(text: str, marks: Iterable[Mark], filler: str) -> str:
    characters = list(text)
    for mark in marks:
        characters[mark.start : mark.stop] = filler * (mark.stop - mark.start)
    return "".join(characters)
