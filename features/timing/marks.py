"""What a transcriber types that nobody says: `[laughs]`, `SPEAKER 1:`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from affectflow.words import join_words, word_spans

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
    (r"\[[^\[\]]*\]+|\{[^{}]*\}+|</?\w[^<>]*>|［[^［］]*］", False),
    (rf"(?i)[(（【*]+ ?(?:{_EVENT}) ?[)）】*]+", False),
    (rf"(?i)\b(?:{_ROLE})[ _#]*(?:\d+|[a-z]) ?:|{_TURN}(?:{_ROLE}) ?:", False),
    (r"\(+[^()]*\)+|（[^（）]*）|【[^【】]*】", True),
    (r"(?<![\w*])\*+[^\s*][^*]*\*+(?![\w*])", True),
    (rf"{_TURN}{_NAME}(?: {_NAME})?(?: \d+)? ?(?::(?!\d|//)|：)", True),
    (r"\b[A-Z]+\d*:(?= )", True),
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


def _blanked(text: str, marks: Iterable[Mark], filler: str) -> str:
    characters = list(text)
    for mark in marks:
        characters[mark.start : mark.stop] = filler * (mark.stop - mark.start)
    return "".join(characters)
