import csv
import json
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import Wav2Vec2Config, Wav2Vec2CTCTokenizer, Wav2Vec2FeatureExtractor, Wav2Vec2ForCTC

from affectflow.errors import MediaError
from affectflow.features import align_words
from affectflow.features.api import loaded, run_here
from affectflow.features.media.audio import read_audio
from affectflow.features.timing.chain import TimingOptions, given_times, time_words
from affectflow.features.timing.ctc import CtcAligner, best_path
from affectflow.pipeline.demo import CORPUS
from affectflow.records import Clip, Media
from affectflow.words import split_words
from tests.builders.sound import write_sound

DEMO = list(csv.DictReader((CORPUS / "labels.csv").read_text().splitlines()))
SPEECH, TEXT = CORPUS / DEMO[0]["media"], DEMO[0]["text"]


def timed(path, text):
    return time_words([Clip(split_words(text), path and Media(str(path)))], TimingOptions(), run_here)[0]


def reference(path):
    return list(csv.DictReader(path.with_suffix(".words.csv").read_text().splitlines()))


@pytest.mark.parametrize(
    ("aligner", "recordings", "limit_ms"),
    [("hmm", "emu", 18), ("hmm", "grid", 23), ("ctc", "emu", 35), ("ctc", "grid", 45)],
)
def test_word_boundaries_agree_with_independent_ones(real_data, aligner, recordings, limit_ms):
    errors = []
    for path in (real_data / "alignment").glob(f"{recordings}_*.wav"):
        rows = reference(path)
        words = align_words(path, " ".join(row["word"] for row in rows), aligner=aligner)
        for word, row in zip(words, rows, strict=True):
            errors += [word.start - float(row["start_s"]), word.end - float(row["end_s"])]
    print(f"{aligner} on {recordings}: {1000 * np.abs(errors).mean():.1f} ms over {len(errors)} boundaries")
    assert 1000 * np.abs(errors).mean() <= limit_ms


def test_a_digit_gets_the_time_of_the_spoken_number(real_data):
    path = real_data / "alignment/grid_s1_bbaf2n.wav"
    words = [row["word"] for row in reference(path)]
    spelt, with_digit = (
        align_words(path, " ".join([*words[:4], number, *words[5:]])) for number in ("two", "2")
    )
    assert [(word.start, word.end) for word in with_digit] == [(word.start, word.end) for word in spelt]
    assert with_digit[4].text == "2"


def test_a_misspelt_word_is_given_a_pronunciation_and_keeps_its_time():
    words = TEXT.split()
    longest = max(range(len(words)), key=lambda index: len(words[index]))
    words[longest] = words[longest][0] + words[longest]
    right, misspelt = timed(SPEECH, TEXT), timed(SPEECH, " ".join(words))
    assert misspelt.info["aligner"] == "hmm"
    np.testing.assert_allclose(misspelt.start, right.start, atol=0.1)


def test_leading_silence_moves_every_word_by_its_length(tmp_path):
    samples = read_audio(Media(str(SPEECH))).samples
    hush = np.random.default_rng(0).normal(0, 1e-3, 16000)
    later = timed(write_sound(tmp_path / "later.wav", np.concatenate([hush, samples])).path, TEXT)
    assert np.median(later.start - timed(SPEECH, TEXT).start) == pytest.approx(1, abs=0.011)


def test_the_order_of_clips_changes_no_time():
    clips = [Clip(split_words(row["text"]), Media(str(CORPUS / row["media"]))) for row in DEMO[::6]]
    forwards = time_words(clips, TimingOptions(), run_here)
    backwards = time_words(clips[::-1], TimingOptions(), run_here)[::-1]
    for one, other in zip(forwards, backwards, strict=True):
        assert (one.start.tolist(), one.info) == (other.start.tolist(), other.info)


@pytest.mark.parametrize("text", ["!", "2:17. !", "你好 it was 😀 good 你好", "a " * 300, "'' 1" + "0" * 40])
def test_no_text_makes_alignment_fail_or_gives_a_word_of_no_length(text):
    words = align_words(SPEECH, text)
    assert [word.text for word in words] == list(split_words(text))
    assert all(0 <= word.start < word.end < 5 and 0 <= word.score <= 1 for word in words)
    assert all(word.end <= after.start + 1e-6 for word, after in pairwise(words))


def test_the_ctc_aligner_takes_a_clip_too_short_for_the_hmm_s_three_frames_a_phone(tmp_path):
    samples = read_audio(Media(str(SPEECH))).samples[8000:14400]
    assert timed(write_sound(tmp_path / "short.wav", samples).path, "w x w x").info["aligner"] == "ctc"


def test_silence_gives_even_words_and_is_flagged(tmp_path):
    found = timed(write_sound(tmp_path / "silent.wav", np.zeros(32000)).path, "one two three four")
    assert found.end.tolist() == [0.5, 1.0, 1.5, 2.0]
    assert found.info == {"aligner": "even", "fit": 0.0, "duration": 2.0}
    assert [problem.kind for problem in found.problems] == ["repaired", "suspect"]


def test_with_no_recording_the_words_are_spread_and_that_is_said():
    found = timed(None, "one two")
    assert found.values.tolist() == [[0], [0]]
    assert found.problems[0].reason == "words are spread evenly over the clip: media file is absent"


def test_words_are_not_squeezed_into_a_span_that_the_file_lacks(tmp_path):
    samples = read_audio(Media(str(SPEECH))).samples
    media = Media(
        write_sound(tmp_path / "cut.wav", samples[: len(samples) // 3]).path, end=len(samples) / 16000
    )
    (found,) = time_words([Clip(split_words(TEXT), media)], TimingOptions(), run_here)
    assert "cut short" in found.problems[0].reason
    assert found.end[-1] == pytest.approx(len(samples) / 16000)


def test_a_corpus_s_own_times_are_kept_inside_the_clip(tmp_path):
    clip = Clip(("a", "b"), write_sound(tmp_path / "a.wav", np.zeros(16000)))
    found = given_times(clip, [(0.1, 0.4), (0.4, 1.2)])
    assert (found.start.tolist(), found.end.tolist()) == ([0.1, 0.4], [0.4, 1.0])


def test_a_corpus_may_time_a_word_of_two_characters_as_a_whole():
    found = given_times(Clip(split_words("我 喜欢")), [(0.0, 0.2), (0.4, 1.0)])
    assert found.start.tolist() == pytest.approx([0.0, 0.4, 0.7])


def test_an_unreadable_file_is_an_error_in_the_python_interface(tmp_path):
    (tmp_path / "bad.mp4").write_text("no video")
    with pytest.raises(MediaError, match="unreadable"):
        align_words(tmp_path / "bad.mp4", "hello")


def test_words_joined_by_a_dash_or_an_ellipsis_have_their_own_times():
    joined = TEXT.replace(" ", "--", 1).replace(" ", "…", 1).replace(" ", "...", 1)
    assert timed(SPEECH, joined).start.tolist() == timed(SPEECH, TEXT).start.tolist()


@pytest.mark.parametrize("text", ["这部电影很好看", "我在2020年买了iPhone", "это был good фильм"])
def test_a_script_that_the_aligner_cannot_read_is_spread_evenly_with_no_score(text):
    found = timed(SPEECH, text)
    assert len(found.values) >= 4 and not found.values.any()
    np.testing.assert_allclose(found.end - found.start, found.info["duration"] / len(found.values), atol=1e-5)
    assert (found.info["aligner"], found.info["fit"]) == ("even", None)
    assert "set timing.aligner to ctc" in found.problems[0].reason


def test_a_few_unreadable_words_are_named_as_a_problem():
    found = timed(SPEECH, f"{TEXT} 好")
    assert found.info["aligner"] == "hmm"
    assert "cannot read: 1 of" in found.problems[0].reason


def test_a_chinese_ctc_model_times_each_character_where_it_writes_it(tmp_path, monkeypatch):
    vocabulary = {piece: id_ for id_, piece in enumerate(["<pad>", "<unk>", "|", *"很好二"])}
    (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
    Wav2Vec2CTCTokenizer(str(tmp_path / "vocab.json")).save_pretrained(tmp_path)
    Wav2Vec2FeatureExtractor().save_pretrained(tmp_path)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    Wav2Vec2ForCTC(Wav2Vec2Config(vocab_size=6, conv_dim=[4] * 7, **sizes)).save_pretrained(tmp_path)
    options = {"model": str(tmp_path), "language": "zh"}
    # The weights are random, so the output is given: characters in frames 2, 3 and 8, and never a space.
    log_probs = np.log(np.eye(6)[[0, 0, 3, 4, 0, 0, 0, 0, 5, 0]] * 0.994 + 0.001)
    starts = np.arange(10) * 0.2
    model = loaded(CtcAligner, options)._model
    monkeypatch.setattr(model, "run", lambda *_: (log_probs, starts, starts + 0.1))
    words = align_words(SPEECH, "很好2", aligner="ctc", **options)
    assert [word.start for word in words] == pytest.approx([0.4, 0.6, 1.6], abs=0.06)
    assert min(word.score for word in words) > 0.99


@given(st.integers(0, 10**6), st.lists(st.integers(1, 2), min_size=1, max_size=3), st.integers(1, 5))
def test_the_ctc_path_is_the_best_of_all_that_spell_the_labels(seed, labels, length):
    log_probs = np.log(np.random.default_rng(seed).dirichlet(np.ones(3), length)).astype(np.float32)

    def spelt(symbols):
        return [symbol for before, symbol in pairwise([0, *symbols]) if symbol not in (0, before)]

    ways = [way for way in product(range(3), repeat=length) if spelt(way) == labels]
    path = best_path(log_probs, np.array(labels), 0)
    if not ways:
        assert path is None
        return
    symbols = tuple(labels[state // 2] if state % 2 else 0 for state in path)
    assert symbols == max(ways, key=lambda way: log_probs[range(length), way].sum())
