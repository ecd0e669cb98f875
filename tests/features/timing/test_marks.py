import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.features import align_words
from affectflow.features.timing.marks import with_unspoken
from affectflow.words import split_words
from tests.features.timing.test_aligners import SPEECH, TEXT, timed

WORDS = TEXT.split()
EVENTS = (
    "[laughs]|[door slams]|((unclear))|(( ))|(laughs)|(shakes her head)|<noise>|{breath}|*sighs*|*nods*|(1.5)"
)
LABELS = "SPEAKER 1:|Speaker A:|INTERVIEWER:|John:|MARY SMITH:|P12:|[00:01:15] Dr. Lee:|>> Q:"


def spans(words):
    return np.array([(word.start, word.end) for word in words])


@pytest.mark.parametrize(
    ("mark", "place"),
    [
        *((event, place) for event in EVENTS.split("|") for place in (0, 3, len(WORDS))),
        *((label, 0) for label in LABELS.split("|")),
        ("SPEAKER 2:", 3),
    ],
)
def test_a_mark_is_kept_but_not_aligned_and_moves_no_word(mark, place):
    text = " ".join([*WORDS[:place], mark, *WORDS[place:]])
    words = align_words(SPEECH, text)
    assert " ".join(word.text for word in words) == text
    spoken = [word for word in words if word.score]
    np.testing.assert_allclose(spans(spoken), spans(align_words(SPEECH, TEXT)), atol=0.004)


def test_the_ctc_aligner_skips_marks_too():
    words = align_words(SPEECH, f"John: {TEXT} (shakes her head) [laughs]", aligner="ctc")
    plain = align_words(SPEECH, TEXT, aligner="ctc")
    np.testing.assert_allclose(spans(words[1:-4]), spans(plain), atol=0.005)


@pytest.mark.parametrize(
    "form",
    [
        "{} ({} {}) {}",
        "{} {} (({})) {}",
        "{} {} *{}* {}",
        "{}: {} {} {}",
        "{} {}: {} {}",
        "{}[cough] {} {} {}",
    ],
)
def test_speech_that_looks_like_a_mark_is_aligned(form):
    words = align_words(SPEECH, form.format(*WORDS[:3], " ".join(WORDS[3:])))
    assert spans(words).tolist() == spans(align_words(SPEECH, TEXT)).tolist()


def test_many_possible_marks_are_still_told_from_speech():
    words = align_words(SPEECH, " ".join(f"*{word}* (shrugs)" for word in WORDS))
    assert [word.score > 0 for word in words] == [True, False] * len(WORDS)


def test_words_that_the_sound_shows_to_be_a_mark_are_listed():
    (problem,) = timed(SPEECH, f"John: {TEXT} [laughs]").problems
    assert (problem.kind, problem.reason) == ("repaired", "not heard, so taken for marks: John:")


def test_a_transcript_of_marks_alone_is_not_aligned():
    found = timed(SPEECH, "[laughs]")
    assert [problem.reason for problem in found.problems] == [
        "words are spread evenly over the clip: the transcript has no spoken word"
    ]


def test_a_mark_takes_no_share_of_evenly_spread_words():
    text = "SPEAKER 1: one [laughs] two"
    found = timed(None, text)
    length = 0.3 * len(split_words(text))
    assert (found.end - found.start)[[2, 4]] == pytest.approx([length / 2] * 2, abs=0.004)


@given(st.lists(st.booleans(), min_size=1).filter(any), st.integers(0, 10**6))
def test_unspoken_words_lie_in_order_between_the_spoken_ones(spoken, seed):
    spoken, random = np.array(spoken), np.random.default_rng(seed)
    lengths = random.choice([0, 0.5], 2 * spoken.sum() + 1)
    lengths[1::2] = 0.2
    *edges, duration = np.cumsum(lengths)
    given = np.reshape(edges, (-1, 2)).T
    times = np.array(with_unspoken(given, spoken, duration))
    assert np.all(times[1] > times[0])
    assert np.all(np.diff([0, *times.T.ravel(), duration]) >= -1e-6)
    np.testing.assert_allclose(times[:, spoken], given, atol=0.001 * (~spoken).sum() + 1e-6)
