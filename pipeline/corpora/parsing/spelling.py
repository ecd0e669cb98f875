"""Transcripts as a person would write them."""

import re

_CONTRACTIONS = (
    "ain't aren't can't couldn't didn't doesn't don't hadn't hasn't haven't isn't mustn't needn't "
    "shouldn't wasn't weren't won't wouldn't could've might've must've should've would've I'm I've "
    "you're you've you'll you'd he's he'd she's it'll it'd we've they're they've they'll they'd that's "
    "that'll that'd there's there'll there're here's what's what're where's who's who've how's "
    "everybody's everyone's everything's nobody's somebody's someone's y'all o'clock ma'am"
)
_CAPITALS = "I OK TV DVD CGI CG 2D 3D PG IMAX"
SPELLINGS = {word.replace("'", "").lower(): word for word in f"{_CONTRACTIONS} {_CAPITALS}".split()}

# These are also words without the apostrophe, which is what they are after one of the words listed.
_DETERMINERS = "a an the my your his her their our no"
AMBIGUOUS = {
    "its": ("it's", "of in on for with by to at from into has had have despite"),
    "lets": ("let's", "it he she that which who this never"),
    "ill": ("I'll", f"{_DETERMINERS} is was were be been am feel felt fell very mentally terminally"),
    "id": ("I'd", f"{_DETERMINERS} fake photo user"),
}
WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)*")
EVENT = re.compile(r"\[[^\]]*\]|<[^>]*>")


def as_written(text: str) -> str:
    """Restore sentence case and apostrophes to a text that is all in one case. Names stay lower case.

    >>> as_written("ITS LONG AND I DIDNT CARE FOR ITS ENDING")
    "It's long and I didn't care for its ending"
    """
    text = " ".join(text.split())
    if not (text.isupper() or text.islower()):
        return text
    lower = text.lower()
    words = WORD.findall(lower)
    dropped = not any(mark in word for word in words for mark in "'’")
    spelt = map(_spell, ["", *words], words, [*words[1:], ""], [dropped] * len(words), strict=False)
    written = WORD.sub(lambda _: next(spelt), lower)
    return re.sub(r"(^\W*|[.?!]\s+)([a-z])", lambda found: found[1] + found[2].upper(), written)


def _spell(before: str, word: str, after: str, apostrophes_dropped: bool) -> str:
    if word[:2] in ("i'", "i’"):
        return word.capitalize()
    if word in AMBIGUOUS and apostrophes_dropped:
        contraction, plain_after = AMBIGUOUS[word]
        return word if before in plain_after.split() or after == "own" else contraction
    return SPELLINGS.get(word, word)


def without_events(text: str) -> str:
    """A transcript without marks such as `[LAUGHTER]`. Empty if nothing else is in it."""
    spoken = " ".join(EVENT.sub(" ", text).split())
    return spoken if WORD.search(spoken) else ""
