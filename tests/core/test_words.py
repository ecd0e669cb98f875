import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.words import join_words, spaced_as, split_words, times_by_word, word_spans


def test_punctuation_stays_on_a_word():
    assert split_words('- Well , "Tom & Jerry" !') == ("- Well ,", '"Tom', "&", 'Jerry" !')
    assert split_words("!") == ("!",)
    assert split_words(" \n") == ()


@pytest.mark.parametrize(
    "divided",
    [
        "well--|it",
        "well—|it…|was...|good",
        '"no"--|"yes"',
        "was...|(I",
        "cost--|$5",
        "3...|2",
        "see...|www.example.org/a--b",
        "这|部|电|影，|很|好。",
        "他|说：|“好”",
        "我|有|3.5|个|iPhone|了",
        "OK，|bye",
        "きょ|う|は|コー|ヒー|を|飲|ん|だ。",
        "ไป|เที่|ย|ว|มา",
        "ខ្ញុំ|ទៅ",
        "བོད་|སྐད",
    ],
)
def test_words_that_no_space_divides_are_separate(divided):
    assert split_words(divided.replace("|", "")) == tuple(divided.split("|"))


@pytest.mark.parametrize(
    "word",
    [
        "so-so",
        "twenty‑five",
        "1,000.50",
        "1990–2000",
        "2:17",
        "U.S.A.",
        "e.g.,",
        "--so",
        "well...",
        "https://example.org/a--b...c",
        "a--b@example.org",
        "영화가",
        "хорошо",
        "नमस्ते",
        "２０２０",
        "๒๕๖๗",
    ],
)
def test_hyphenated_words_numbers_addresses_and_spaced_scripts_stay_whole(word):
    assert split_words(word) == (word,)


@given(st.text() | st.text("a1 好ょเ่-.…(”&"))
def test_the_text_can_be_put_together_again(text):
    words, written = split_words(text), " ".join(text.split())
    assert all(words)
    assert join_words(words) == join_words(spaced_as(text, list(map(str, words)))) == written
    assert tuple(written[start:stop] for start, stop in word_spans(words)) == words


def test_the_words_of_a_store_that_was_split_only_at_spaces_are_kept():
    assert join_words(spaced_as("well--it 很 好", ["well--it", "很", "好"])) == "well--it 很 好"


def test_times_of_what_lies_between_spaces_are_shared_among_its_words():
    words = split_words("我 喜欢 it")
    assert times_by_word(words, [(0, 1), (1, 2), (3, 4)]) == ((0, 1), (1, 1.5), (1.5, 2), (3, 4))
    assert times_by_word(words, [(0, 1), (1, 2)]) is None
