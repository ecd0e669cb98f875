import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.features.timing.hmm.pronunciation import pronounce
from affectflow.features.timing.spoken import spoken_tokens


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("Don’t!", "don't"),
        ("2:17.", "two seventeen"),
        ("8:00", "eight o'clock"),
        ("8:05", "eight oh five"),
        ("1,250", "one thousand two hundred fifty"),
        ("1984", "nineteen eighty four"),
        ("'80s", "eighties"),
        ("21st", "twenty first"),
        ("3.14", "three point one four"),
        ("$2.50", "two dollars fifty"),
        ("50%", "fifty percent"),
        ("007", "oh oh seven"),
        ("3D", "three d"),
        ("X-Men", "x men"),
        ("Mr.", "mister"),
        ("!", ""),
    ],
)
def test_words_are_spelt_as_they_are_said(written, said):
    assert " ".join(spoken_tokens(written)) == said


def test_numbers_follow_the_language():
    assert spoken_tokens("21", "de") == ["einundzwanzig"]


@given(st.text() | st.text("0123456789$.,:'sthnd"))
def test_any_text_gives_tokens_without_digits(word):
    assert not any(character.isdecimal() for token in spoken_tokens(word) for character in token)


@pytest.mark.parametrize(
    ("token", "phones"),
    [("spiderfilms", "S P AY D ER F IH L M Z"), ("shlopp", "SH L OW P"), ("zeeching", "Z IY CH IH NG")],
)
def test_an_unknown_word_is_built_from_known_words_and_letters(token, phones):
    assert pronounce(token, {"spider": ["S P AY D ER"], "film": ["F IH L M"]}) == phones
