"""What counts as a word, everywhere in the project."""

MAX_WORDS = 10_000  # in one utterance
TYPICAL_WORD_SECONDS = 0.3


def split_words(text: str) -> tuple[str, ...]:
    """Split at white space. Punctuation stays on its word, so that a text model sees all of it.

    >>> split_words("Well - it was good !")
    ('Well -', 'it', 'was', 'good !')
    """
    words: list[str] = []
    for token in text.split():
        if words and not (_is_spoken(token) and _is_spoken(words[-1])):
            words[-1] += f" {token}"
        else:
            words.append(token)
    return tuple(words)


def _is_spoken(token: str) -> bool:
    return token == "&" or any(character.isalnum() for character in token)
