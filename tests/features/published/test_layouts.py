"""MulT's and MAG-BERT's pickles, through the `mmsa_pickle` reader and the extractors."""

import numpy as np
import pytest
from ruamel.yaml import YAML

from affectflow.errors import AffectflowError, MediaError
from affectflow.pipeline.commands.init.params import first_params
from affectflow.words import split_words
from tests.builders.corpora import load, make_reader
from tests.builders.corpora_features import mag_bert_content, mult_content, published, write_pickle

PROTOCOLS = range(6)


def read(tmp_path, content, protocol=4):
    return load("mmsa_pickle", write_pickle(tmp_path / "f.pkl", content, protocol))


def first_column(modality, row):
    return published(modality, row)[0].values[:, 0].tolist()


@pytest.mark.parametrize("id_type", ["S32", object])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_mults_pickle_gives_its_rows_without_the_padding(tmp_path, protocol, id_type):
    corpus = read(tmp_path, mult_content(id_type=id_type), protocol)
    row = corpus.utterances[3]
    assert (row.id, row.recording, row.label) == ("valid_2.0_4.25", "valid", 2.2)
    assert (corpus.folds[0][row.id], corpus.info.precut, len(row.word_times)) == ("valid", True, 3)
    for modality, offset in (("text", 0), ("audio", 100), ("vision", 200)):
        assert first_column(modality, row) == [offset + 1, offset + 2, offset + 3]


def test_a_word_with_no_vector_or_no_face_does_not_shift_mults_streams(tmp_path):
    content = mult_content()
    content["train"]["text"][0, -3] = content["train"]["vision"][0, -1] = 0
    content["train"]["audio"][0, -2, 1] = -np.inf
    row = read(tmp_path, content).utterances[0]
    assert [first_column(m, row) for m in ("text", "audio", "vision")] == [
        [0, 2, 3],
        [101, 0, 103],
        [201, 202, 0],
    ]


def test_mults_unaligned_frames_end_together(tmp_path):
    content = mult_content(frames=30)
    content["train"]["vision"][0, :-12] = 0
    corpus = read(tmp_path, content)
    row = corpus.utterances[0]
    (audio, _), (vision, _) = published("audio", row), published("vision", row)
    assert (corpus.info.precut, first_column("text", row)) == (False, [1, 2, 3])
    assert (audio.values[0, 0], audio.start[0], audio.end[-1]) == (101, 0, 2)
    assert (vision.values[0, 0], vision.start[0], vision.end[-1]) == pytest.approx((219, 18 / 15, 2))


def test_an_id_that_names_its_segment_gives_the_video(tmp_path):
    content = mult_content()
    content["test"]["id"][:, 0] = b"abc_efg-ijk_7", b"abc_efg-ijk[8]"
    rows = read(tmp_path, content).utterances[-2:]
    assert [(row.id, row.recording) for row in rows] == [(f"abc_efg-ijk_{n}", "abc_efg-ijk") for n in (7, 8)]


@pytest.mark.parametrize("word_type", [str, str.encode, np.str_, np.bytes_])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_mag_berts_pickle_gives_its_words_and_their_steps(tmp_path, protocol, word_type):
    corpus = read(tmp_path, mag_bert_content(list(map(word_type, ("its", "not", "bad")))), protocol)
    row = corpus.utterances[2]
    assert (row.id, row.recording, row.text, corpus.folds[0][row.id]) == (
        "dev_0",
        "dev",
        "It's not bad",
        "valid",
    )
    assert ([row.label for row in corpus.utterances[:2]], corpus.info.precut) == ([-1.4, 2.2], True)
    assert (first_column("audio", row), first_column("vision", row)) == ([101, 102, 103], [201, 202, 203])


def test_mag_berts_steps_follow_our_words_where_they_are_cut_otherwise(tmp_path):
    row = read(tmp_path, mag_bert_content(["well", "-", "sp", "new york", "rocks"])).utterances[0]
    assert split_words(row.text) == ("Well -", "new", "york", "rocks")
    assert first_column("audio", row) == [101.5, 104, 104, 105]


def test_mag_berts_text_comes_from_bert(tmp_path):
    row = read(tmp_path, mag_bert_content()).utterances[0]
    assert make_reader("mmsa_pickle", tmp_path / "f.pkl").other_streams() == {"text": "bert"}
    with pytest.raises(MediaError, match=r"set `streams\.text: bert`"):
        published("text", row)


def test_what_does_not_fit_a_layout_is_named(tmp_path):
    mult, mag_bert = mult_content(), mag_bert_content()
    mult["valid"]["labels"] = np.zeros((2, 4, 2))
    with pytest.raises(AffectflowError, match="part 'valid': the labels are not one number a row"):
        read(tmp_path, mult)
    mag_bert["dev"][1][0][0].append("extra")
    with pytest.raises(AffectflowError, match=r"'dev\[1\]' has 4 words, but vision of the shape \(3, 3\)"):
        read(tmp_path, mag_bert)
    mag_bert["dev"][1] = ("words", 1.0)
    with pytest.raises(AffectflowError, match="row 1 is not MAG-BERT's"):
        read(tmp_path, mag_bert)


def test_init_chooses_bert_for_a_pickle_with_transcripts_and_no_text_vectors(tmp_path):
    root = write_pickle(tmp_path / "f.pkl", mag_bert_content())
    params = YAML().load(first_params({"mag": ("mmsa_pickle", {"root": str(root)})}, [], {}))
    assert params["streams"] == {"text": "bert", "audio": "published_audio", "vision": "published_vision"}
