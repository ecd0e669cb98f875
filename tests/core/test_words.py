from hypothesis import given
from hypothesis import strategies as st

from affectflow.words import split_words


def test_punctuation_stays_on_a_word():
    assert split_words('- Well , "Tom & Jerry" !') == ("- Well ,", '"Tom', "&", 'Jerry" !')
    assert split_words("!") == ("!",)
    assert split_words(" \n") == ()


@given(st.text())
def test_no_character_is_lost(text):
    assert " ".join(split_words(text)) == " ".join(text.split())
