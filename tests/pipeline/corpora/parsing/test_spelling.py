import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.pipeline.corpora.parsing.spelling import as_written, without_events
from affectflow.words import split_words


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("IM SURE I DIDNT SEE THE 3D ONE", "I'm sure I didn't see the 3D one"),
        ("its got its own charm despite its length", "It's got its own charm despite its length"),
        ("ILL SAY THEY WERE WELL AND HE WAS ILL", "I'll say they were well and he was ill"),
        ("I'M OUT. ITS TAIL WAGS", "I'm out. Its tail wags"),
        ("Its tail, said McCoy, didnt wag", "Its tail, said McCoy, didnt wag"),
    ],
)
def test_case_and_apostrophes_are_restored_only_where_they_were_lost(text, written):
    assert as_written(text) == written


@given(st.text("ITSM DON'3_-.É", max_size=30))
def test_restoring_keeps_the_number_of_words(text):
    assert len(split_words(as_written(text))) == len(split_words(text))


def test_events_are_not_words():
    assert without_events("So [LAUGHTER] no.") == "So no."
    assert without_events("[BREATHING].") == ""
