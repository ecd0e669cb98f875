"""The `mmsa_pickle` and `csd` readers. What their rows hold is tested with the extractors."""

from collections import Counter

import numpy as np
import pytest

from affectflow.errors import AffectflowError
from tests.builders.corpora import by_id, load, put, reasons
from tests.builders.corpora_features import (
    CSD_VIDEOS,
    csd_folder,
    mmsa_content,
    ticks,
    write_csd,
    write_pickle,
)


@pytest.mark.parametrize("aligned", [True, False])
def test_a_pickle_gives_our_ids_and_says_whether_it_is_cut_into_words(tmp_path, aligned):
    corpus = load("mmsa_pickle", write_pickle(tmp_path / "f.pkl", mmsa_content(aligned)).parent)
    row = by_id(corpus)["-valid_x_0"]
    assert (row.label, row.text, row.recording) == (-1.4, "It was unwatchable", "-valid_x")
    assert corpus.folds[0][row.id] == "valid"
    assert corpus.info.precut is aligned is (row.word_times is not None)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("regression_labels", None, "no list of 'regression_labels'"),
        ("regression_labels", [0.0, np.nan], "has the label nan"),
        ("regression_labels", ["good", "bad"], "not one number a row"),
        ("raw_text", ["one"], "one value for each of the 2 ids"),
        ("audio", np.zeros((2, 10)), "not an array of rows, steps and numbers"),
        ("audio", np.zeros((2, 10, 4)), "differs in width"),
        ("id", ["-train_x$_$7", "a$_$1"], "'-train_x' is in both train and test"),
    ],
)
def test_a_malformed_pickle_is_explained(tmp_path, key, value, message):
    content = mmsa_content()
    content["test"][key] = value
    with pytest.raises(AffectflowError, match=message):
        load("mmsa_pickle", write_pickle(tmp_path / "f.pkl", content))


def test_of_two_pickles_one_must_be_named(tmp_path):
    put(tmp_path / "aligned_50.pkl")
    put(tmp_path / "unaligned_50.pkl")
    with pytest.raises(AffectflowError, match=r"aligned_50\.pkl, unaligned_50\.pkl"):
        load("mmsa_pickle", tmp_path)


def test_csd_segments_get_their_words_without_pauses(tmp_path):
    corpus = load("csd", csd_folder(tmp_path))
    row = by_id(corpus)["ztest_1"]
    assert (row.label, row.text, row.word_times) == (2.4, "It's good", ((0.0, 0.5), (0.5, 1.0)))
    assert (corpus.folds[0][row.id], corpus.info.precut) == ("test", False)
    assert corpus.unmatched == ["CMU_MOSI_TimestampedPhones.csd"]


def test_csd_features_that_the_sdk_aligned_to_words_are_precut(tmp_path):
    entries = {
        "Labels": (np.float32([[1, 0, 1, 2, 0, 3, 0]]), np.float32([[0, 1]])),
        "WordVectors": (np.ones((2, 3)), ticks(2, 0.5)),
        "COVAREP": (np.ones((2, 74)), ticks(2, 0.5)),
    }
    for name, entry in entries.items():
        write_csd(
            tmp_path / f"CMU_MOSEI_{name}.csd",
            name,
            {f"{v}[{n}]": entry for v in CSD_VIDEOS for n in (2, 10)},
        )
    corpus = load("csd", tmp_path, split="grouped", folds=3)
    first, second = corpus.utterances[:2]
    assert (first.id, second.id, second.audio.entry, corpus.info.precut) == (
        "0train_2",
        "0train_10",
        "0train[10]",
        True,
    )
    assert (first.text, first.extras["disgust"]) == ("[UNK] [UNK]", 3)
    assert "no file of words" in reasons(first)[0]


def test_csd_files_that_are_wrong_or_in_doubt_are_named(tmp_path):
    put(csd_folder(tmp_path) / "old" / "COVAREP.csd", "<html>Not found</html>")
    with pytest.raises(AffectflowError, match="Name one of them in `audio:`"):
        load("csd", tmp_path)
    with pytest.raises(AffectflowError, match=r"not a computational sequence, or damaged: COVAREP\.csd"):
        load("csd", tmp_path, audio="old/COVAREP.csd")
    with pytest.raises(AffectflowError, match="does not hold audio"):
        load("csd", tmp_path, audio="CMU_MOSI_TimestampedPhones.csd")


def test_the_real_csd_files_give_mosis_labels_and_once_unshifted_its_transcripts(real_data):
    corpus = load("csd", real_data / "mosi_csd")
    rows, reference = by_id(corpus), load("mosi", real_data / "mosi_text").utterances
    assert Counter(corpus.folds[0].values()) == {"train": 1284, "valid": 229, "test": 686}
    assert [rows[row.id].label for row in reference] == pytest.approx(
        [row.label for row in reference], abs=1e-5
    )
    assert np.mean([rows[row.id].text == row.text for row in reference]) > 0.9
