"""A pronunciation, in ARPAbet, for an English word that the dictionary lacks."""

import re
from collections.abc import Mapping, Sequence

SHORTEST_PART = 4  # letters; shorter dictionary entries are often acronyms, which are spelt out
LONGEST_PART = 20

# Longer spellings come first, so that they win.
_SOUNDS = {
    "tion": "SH AH N", "sion": "ZH AH N", "ough": "AO", "igh": "AY", "tch": "CH", "ing": "IH NG",
    "ch": "CH", "sh": "SH", "th": "TH", "ph": "F", "wh": "W", "ck": "K", "ng": "NG", "qu": "K W",
    "gh": "G", "ee": "IY", "ea": "IY", "ie": "IY", "oo": "UW", "ou": "AW", "ow": "OW", "oa": "OW",
    "ai": "EY", "ay": "EY", "ey": "IY", "oi": "OY", "oy": "OY", "au": "AO", "aw": "AO", "ew": "UW",
    "er": "ER", "ir": "ER", "ur": "ER", "ar": "AA R", "or": "AO R", "ce": "S EH", "ci": "S IH",
    "a": "AE", "b": "B", "c": "K", "d": "D", "e": "EH", "f": "F", "g": "G", "h": "HH", "i": "IH",
    "j": "JH", "k": "K", "l": "L", "m": "M", "n": "N", "o": "OW", "p": "P", "q": "K", "r": "R",
    "s": "S", "t": "T", "u": "AH", "v": "V", "w": "W", "x": "K S", "y": "IY", "z": "Z",
}  # fmt: skip
_SPELLING = re.compile("|".join(_SOUNDS))
_ENDINGS = {"s": "Z", "ed": "D", "d": "D", "ly": "L IY", "e": ""}


def pronounce(token: str, dictionary: Mapping[str, Sequence[str]]) -> str:
    """Join the longest dictionary words within the token, and sound out the letters between them."""
    rest = re.sub("[^a-z]", "", token)
    phones: list[str] = []
    while rest:
        sizes = range(min(len(rest), LONGEST_PART), SHORTEST_PART - 1, -1)
        if phones and rest in _ENDINGS:
            part, sound = rest, _ENDINGS[rest]
        elif part := next((rest[:size] for size in sizes if rest[:size] in dictionary), ""):
            sound = dictionary[part][0]
        else:
            part = _SPELLING.findall(rest[:SHORTEST_PART])[0]
            sound = _SOUNDS[part]
        # A doubled letter is one sound.
        phones += [phone for phone in sound.split() if phones[-1:] != [phone]]
        rest = rest[len(part) :]
    return " ".join(phones)
