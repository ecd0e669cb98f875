import csv
import re
from difflib import SequenceMatcher

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.errors import AffectflowError
from affectflow.features.media.audio import read_audio
from affectflow.features.speech.recogniser import Whisper, split_at_pauses
from affectflow.pipeline.demo import CORPUS
from affectflow.records import Clip, Media
from tests.builders.sound import RATE, buzz, noise, sound_clip, tone

TINY = "openai/whisper-tiny"


@pytest.fixture(scope="module")
def whisper():
    return Whisper(Whisper.Options(model=TINY))


def words(text):
    return re.findall("[a-z]+", text.lower().replace("'", ""))


def agreement(said, heard):
    return SequenceMatcher(None, words(said), words(heard), autojunk=False).ratio()


def spoken(count):
    with (CORPUS / "labels.csv").open() as file:
        rows = list(csv.DictReader(file))[:count]
    return [row["text"] for row in rows], [
        read_audio(Media(str(CORPUS / row["media"]))).samples for row in rows
    ]


def test_real_speech_is_transcribed(whisper, real_data):
    media = next((real_data / "mosi").rglob("03bSnISJMiM_2.mp4"))
    with (real_data / "mosi_text" / "label.csv").open() as file:
        said = next(
            row["text"] for row in csv.DictReader(file) if f"{row['video_id']}_{row['clip_id']}" == media.stem
        )
    frames = whisper.extract(Clip(audio=Media(str(media))))
    assert agreement(said, frames.info["text"]) > 0.8
    assert frames.values.shape == (0, 1)


def test_a_clip_of_over_30_seconds_is_transcribed_to_its_end(whisper, tmp_path):
    texts, sounds = spoken(18)
    assert sum(map(len, sounds)) > 38 * RATE
    heard = whisper.extract(sound_clip(tmp_path, np.concatenate(sounds))).info["text"]
    # The tiny model mishears some words of these voices, but none of the clip may be missing.
    assert len(words(heard)) == pytest.approx(len(words(" ".join(texts))), rel=0.1)
    last = " ".join(texts[-4:])
    assert agreement(last, " ".join(heard.split()[-len(last.split()) :])) > 0.6


def test_speech_that_fills_the_decoder_is_split_and_not_cut_off(whisper, tmp_path, monkeypatch):
    texts, sounds = spoken(9)
    monkeypatch.setattr("affectflow.features.speech.recogniser.MAX_TOKENS", 45)
    assert len(words(" ".join(texts))) > 45
    frames = whisper.extract(sound_clip(tmp_path, np.concatenate(sounds)))
    assert len(words(frames.info["text"])) == pytest.approx(len(words(" ".join(texts))), rel=0.1)
    assert not frames.problems


@pytest.mark.parametrize(
    "samples",
    [np.zeros(2 * RATE), noise(3, level=0.001), noise(3), noise(0.08), tone(2)],
    ids=["silence", "hiss", "noise", "0.08 s", "tone"],
)
def test_sound_without_speech_gives_no_text(whisper, tmp_path, samples):
    assert whisper.extract(sound_clip(tmp_path, samples)).info == {"text": ""}


def test_voiced_sound_that_gives_no_text_is_reported(whisper, tmp_path):
    [problem] = whisper.extract(sound_clip(tmp_path, buzz(2))).problems
    assert problem.reason == "voiced sound was not recognised as speech"


def test_a_looping_decoder_is_stopped_and_reported(whisper, tmp_path):
    _, [sentence] = spoken(1)
    [problem] = whisper.extract(sound_clip(tmp_path, np.tile(sentence, 10))).problems
    assert problem.reason == "speech recognition repeated itself"


def test_the_language_can_be_left_to_the_model(tmp_path):
    texts, sounds = spoken(3)
    whisper = Whisper(Whisper.Options(model=TINY, language=None))
    heard = whisper.extract(sound_clip(tmp_path, np.concatenate(sounds))).info["text"]
    assert agreement(" ".join(texts), heard) > 0.6


@given(st.integers(1, 100 * RATE))
def test_pieces_fit_the_window_and_lose_no_sample(length):
    samples = np.arange(length, dtype=np.float32) % 1013
    pieces = list(split_at_pauses(samples))
    assert max(map(len, pieces)) <= 30 * RATE
    assert np.array_equal(np.concatenate(pieces), samples)


def test_a_long_clip_is_split_in_its_pause():
    samples = noise(45)
    samples[22 * RATE : 23 * RATE] *= 0.01
    first, _ = split_at_pauses(samples)
    assert 22 < len(first) / RATE < 23


def test_only_the_sound_keys_the_cache():
    assert Whisper.inputs(Clip(("hello",), Media("a.mp4"), Media("a.mp4"))) == Clip(audio=Media("a.mp4"))


def test_a_wrong_language_or_model_is_refused_before_any_work():
    assert Whisper.prepare(Whisper.Options(model=TINY, language="de"))["model"] == TINY
    with pytest.raises(AffectflowError, match="no language 'klingon'"):
        Whisper.prepare(Whisper.Options(model=TINY, language="klingon"))
    with pytest.raises(AffectflowError, match="not a Whisper model"):
        Whisper.prepare(Whisper.Options(model="facebook/wav2vec2-base-960h"))


def test_a_folder_without_its_tokenizer_is_refused_and_gives_no_empty_transcripts(tmp_path):
    for name in "config.json", "generation_config.json", "preprocessor_config.json", "model.safetensors":
        (tmp_path / name).symlink_to(Whisper.Options(model=TINY).pretrained.path / name)
    with pytest.raises(AffectflowError, match="no tokenizer files"):
        Whisper(Whisper.Options(model=str(tmp_path)))
