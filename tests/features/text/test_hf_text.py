import json

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from affectflow.errors import AffectflowError
from affectflow.features import extract
from affectflow.features.api import loaded
from affectflow.features.text.hf_text import HfText
from affectflow.pretrained.hub import fetch
from affectflow.pretrained.wordpieces import NO_WORD, WordPieces
from affectflow.records import Clip
from affectflow.words import split_words
from tests.builders.store import write_text_model

BERT = "google-bert/bert-base-uncased"
SENTENCE = "It was unbelievably good."


def hidden_states(model, text):
    path = fetch(model).path
    with torch.no_grad():
        inputs = AutoTokenizer.from_pretrained(path)(text, return_tensors="pt")
        return AutoModel.from_pretrained(path)(**inputs, output_hidden_states=True).hidden_states


@pytest.mark.parametrize(
    ("model", "layer", "pieces"),
    [
        (BERT, -1, [1, 1, 5, 2]),  # un ##bel ##ie ##va ##bly
        (BERT, 3, [1, 1, 5, 2]),
        ("distilbert/distilbert-base-uncased", -1, [1, 1, 5, 2]),
        ("FacebookAI/roberta-base", -1, [1, 1, 1, 2]),
    ],
)
def test_a_word_is_the_mean_of_its_pieces_in_the_whole_sentence(model, layer, pieces):
    states = hidden_states(model, SENTENCE)[layer][0, 1:-1]
    expected = torch.stack([part.mean(0) for part in states.split(pieces)])
    found = extract("hf_text", text=SENTENCE, model=model, layer=layer)
    np.testing.assert_allclose(found.values, expected, atol=1e-4)


@pytest.mark.parametrize("model", [BERT, "FacebookAI/roberta-base"])
@pytest.mark.parametrize("text", ["well--it was… so...good", "これはとても良い 映画です。", "ดีมาก ok"])
def test_the_model_reads_the_sentence_as_it_was_written(model, text):
    (window,) = WordPieces(fetch(model)).windows(split_words(text))
    assert list(window.ids) == AutoTokenizer.from_pretrained(fetch(model).path)(text)["input_ids"]
    assert {*window.words, *(word for _, word in window.shared)} == {NO_WORD, *range(len(split_words(text)))}


def test_words_inside_one_piece_share_its_vector():
    states = hidden_states(BERT, "ดีมาก ok")[-1][0]  # BERT makes one unknown token of the three Thai steps.
    np.testing.assert_allclose(extract("hf_text", text="ดีมาก ok").values, states[[1, 1, 1, 2]], atol=1e-4)


def test_a_long_text_is_windowed_and_no_word_is_lost():
    words = [f"word{number}" for number in range(450)]
    pieces = WordPieces(fetch(BERT))
    windows = pieces.windows(words)
    owned = [
        id_
        for window in windows
        for id_, word in zip(window.ids, window.words, strict=True)
        if word != NO_WORD
    ]
    assert len(windows) > 2
    assert max(len(window.ids) for window in windows) == 512
    assert owned == AutoTokenizer.from_pretrained(fetch(BERT).path)(" ".join(words))["input_ids"][1:-1]


def test_the_end_of_a_long_text_is_read():
    good, bad = (extract("hf_text", text="so " * 520 + word).values for word in ("good", "bad"))
    assert len(good) == 521
    np.testing.assert_allclose(good[:400], bad[:400], atol=1e-4)
    assert np.abs(good[-1] - bad[-1]).max() > 0.5


def test_a_word_that_the_tokenizer_drops_or_takes_for_a_marker_is_plain_text():
    (window,) = WordPieces(fetch(BERT)).windows(["\u200b", "[SEP]"])
    assert window.ids == (101, 100, 1031, 19802, 1033, 102)


def test_a_batch_gives_what_each_text_gives_alone():
    extractor = loaded(HfText, {})
    clips = [Clip(("Yes",)), Clip(tuple(SENTENCE.split()) * 9), Clip(("No", "way"))]
    for clip, together in zip(clips, extractor.extract_batch(clips), strict=True):
        np.testing.assert_allclose(together.values, extractor.extract(clip).values, atol=5e-5)


def test_no_transcript_is_no_frames_with_the_reason():
    found = extract("hf_text", text=" ")
    assert found.values.shape == (0, 768)
    assert found.problems[0].reason == "no transcript"


def test_a_folder_without_safetensors_is_refused(tmp_path):
    (tmp_path / "pytorch_model.bin").write_bytes(b"")
    with pytest.raises(AffectflowError, match="no safetensors"):
        extract("hf_text", text="a", model=str(tmp_path))


def test_a_folder_without_its_tokenizer_is_refused(tmp_path):
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(fetch(BERT).path / name)
    with pytest.raises(AffectflowError, match="no tokenizer files"):
        extract("hf_text", text="a", model=str(tmp_path))


def test_a_model_that_lacks_weights_is_refused_and_not_filled_at_random(tmp_path):
    folder = write_text_model(tmp_path)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "num_hidden_layers": 3}))
    with pytest.raises(AffectflowError, match=r"no weights for 'encoder\.layer\.2"):
        extract("hf_text", text="it", model=str(folder))
