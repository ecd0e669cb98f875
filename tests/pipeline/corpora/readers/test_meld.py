from collections import Counter

import pytest

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.inventory import take_inventory
from tests.builders import corpora
from tests.builders.corpora import by_id, load, put, reasons


@pytest.fixture
def root(tmp_path):
    return corpora.meld(tmp_path)


def test_each_part_has_its_own_clips_at_any_depth(root):
    corpus = load("meld", root)
    rows = by_id(corpus)
    for part, folder in corpora.MELD_FOLDERS.items():
        video = rows[f"{part}_dia0_utt1"].video
        assert (video.path, video.face) == (str(root / folder / "dia0_utt1.mp4"), "speaker")
    assert (rows["dev_dia0_utt2"].video, corpus.folds[0]["dev_dia0_utt2"]) == (None, "valid")
    assert corpus.unmatched == ["test/output_repeated_splits_test/dia9_utt9.mp4"]


def test_old_punctuation_is_restored_and_the_original_kept(root):
    row = by_id(load("meld", root))["dev_dia0_utt2"]
    assert (row.text, row.original_text) == ("It’s “fine”…", "It\x92s \x93fine\x94\x85")


def test_sentiment_comes_from_its_own_column(root):
    assert load("meld", root).utterances[0].label == "surprise"
    assert load("meld", root, target="sentiment").utterances[0].label == "negative"


def test_of_two_test_clips_the_one_that_papers_use_is_taken_unless_told_otherwise(root):
    closest, plain = (
        by_id(load("meld", root, test_clips=how))["test_dia0_utt2"] for how in ("closest", None)
    )
    assert closest.audio.path.endswith("/final_videos_testdia0_utt2.mp4")
    assert any("final_videos_test" in reason for reason in reasons(closest))
    assert plain.audio.path.endswith("/dia0_utt2.mp4")
    assert [problem.modality for problem in plain.problems if problem.kind == "suspect"] == [
        "audio",
        "vision",
    ]


def test_a_second_csv_that_differs_is_named_at_any_depth(root):
    table = root / "test_sent_emo.csv"
    copy = put(root / "old" / table.name, table)
    assert len(load("meld", root).utterances) == 9
    put(copy, table.read_bytes().replace(b"surprise", b"fear"))
    with pytest.raises(AffectflowError, match=r"both test_sent_emo\.csv and old/test_sent_emo\.csv"):
        load("meld", root)


def test_a_lacking_csv_is_named(root):
    (root / "test_sent_emo.csv").unlink()
    with pytest.raises(AffectflowError, match=r"no test_sent_emo\.csv"):
        load("meld", root)


@pytest.mark.parametrize("target", ["emotion", "sentiment"])
def test_real_meld_has_the_published_counts(real_data, target):
    corpus = load("meld", real_data / "meld", target=target)
    assert Counter(corpus.folds[0].values()) == {"train": 9989, "valid": 1109, "test": 2610}
    assert sum(row.video is not None for row in corpus.utterances) == 22
    assert "annotated length is implausible" in reasons(by_id(corpus)["test_dia38_utt4"])
    assert not any("(published" in line for line in take_inventory(corpus))
