"""What counts as a word, everywhere in the project."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise

MAX_WORDS = 10_000  # in one row
TYPICAL_WORD_SECONDS = 0.3

# Dashes, ellipses, Chinese and Japanese punctuation, and the dot between Tibetan syllables.
_BREAK = re.compile(r"--|\.\.\.|[—―…⋯，。、！？；་]")
_ADDRESS = re.compile(r"(?:\b[a-z]+://|\bwww\.)[!-~]+|\b\w[\w+-]*@[\w-]+(?:\.[\w-]+)+", re.ASCII | re.I)
# How the Unicode names of their letters begin.
_UNSPACED_SCRIPTS = (
    *("CJK ", "IDEOGRAPHIC ", "BOPOMOFO ", "HIRAGANA ", "KATAKANA", "HALFWIDTH KATAKANA", "YI "),
    *("THAI ", "LAO ", "KHMER ", "MYANMAR ", "TAI THAM ", "NEW TAI LUE ", "JAVANESE ", "BALINESE "),
)
# Small kana, length marks, and Thai and Lao vowels belong to the letter before them.
_TRAILING = frozenset("ぁぃぅぇぉっゃゅょゎァィゥェォッャュョヮーｧｨｩｪｫｬｭｮｯｰﾞﾟะาำๅະາຳຽ")
# Vowels written before their consonant, and the Khmer and Burmese signs that stack two consonants.
_LEADING = frozenset("เแโใไເແໂໃໄ\u17d2\u1039")
_OPENING_CATEGORIES = ("Ps", "Pi", "Sc")  # brackets, quotes and currency signs
_OPENING = frozenset("\"'*<¿¡")


class Attached(str):
    """A word that is written with no space before it."""

    __slots__ = ()


def split_words(text: str) -> tuple[str, ...]:
    """Split at white space, after a dash or an ellipsis, and between the letters of an unspaced script.

    Punctuation stays on its word, so that a text model sees all of it.

    >>> split_words("Well - it was good !")
    ('Well -', 'it', 'was', 'good !')
    >>> split_words("so-so...but 很好。")
    ('so-so...', 'but', '很', '好。')
    """
    words: list[str] = []
    for token in text.split():
        if words and not (is_spoken(token) and is_spoken(words[-1])):
            words[-1] += f" {token}"
        else:
            words.append(token)
    return tuple(part for word in words for part in _parts(word))


def join_words(words: Sequence[str]) -> str:
    """The text that `split_words` was given, with each run of white space as one space.

    >>> join_words(split_words("so-so...but 很好。"))
    'so-so...but 很好。'
    """
    return "".join(
        f" {word}" if number and not isinstance(word, Attached) else word for number, word in enumerate(words)
    )


def word_spans(words: Sequence[str]) -> list[tuple[int, int]]:
    """Where each word is in `join_words(words)`."""
    ends = accumulate(len(w) + bool(n and not isinstance(w, Attached)) for n, w in enumerate(words))
    return [(end - len(word), end) for word, end in zip(words, ends, strict=True)]


def spaced_as(text: str, words: Sequence[str]) -> tuple[str, ...]:
    """A store's `words`, which are plain strings, with the spacing that they have in its transcript."""
    split = split_words(text)
    return split if split == tuple(words) else tuple(words)


def spaced_groups(words: Sequence[str]) -> list[int]:
    """For each word, its number if only white space divided words."""
    return list(accumulate(int(n > 0 and not isinstance(word, Attached)) for n, word in enumerate(words)))


def times_by_word(
    words: Sequence[str], times: Sequence[tuple[float, float]]
) -> tuple[tuple[float, float], ...] | None:
    """A pair of times for each word, or None if their numbers do not match.

    A corpus may time what lies between spaces, such as a Chinese word of two characters, as a whole.
    Its parts then share that span equally.
    """
    if len(times) == len(words):
        return tuple(times)
    groups = spaced_groups(words)
    if len(times) != len(set(groups)):
        return None
    firsts = [number for number, pair in enumerate(pairwise([-1, *groups, -1])) if pair[0] != pair[1]]
    divided: list[tuple[float, float]] = []
    for (start, end), (first, stop) in zip(times, pairwise(firsts), strict=True):
        count = stop - first
        divided += pairwise([*(start + (end - start) * part / count for part in range(count)), end])
    return tuple(divided)


@cache
def is_unspaced(character: str) -> bool:
    """Whether it is a letter or a sign of a script that is written without spaces."""
    return not character.isdecimal() and unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)


def is_spoken(token: str) -> bool:
    return token == "&" or any(character.isalnum() for character in token)


def _parts(word: str) -> list[str]:
    if word.isascii() and not _BREAK.search(word):
        return [word]
    whole = {place for found in _ADDRESS.finditer(word) for place in range(found.start() + 1, found.end())}
    cuts = []
    for last, place in pairwise(place for place, character in enumerate(word) if character.isalnum()):
        in_syllable = word[place] in _TRAILING or word[place - 1] in _LEADING
        by_script = (is_unspaced(word[last]) or is_unspaced(word[place])) and not in_syllable
        if place not in whole and (by_script or _BREAK.search(word, last + 1, place)):
            cut = place
            while word[cut - 1] in _OPENING or unicodedata.category(word[cut - 1]) in _OPENING_CATEGORIES:
                cut -= 1
            cuts.append(cut)
    first, *rest = (word[start:stop] for start, stop in pairwise([0, *cuts, len(word)]))
    return [first, *map(Attached, rest)]
