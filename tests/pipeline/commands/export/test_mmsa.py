import pickle
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from typer.testing import CliRunner

from affectflow.errors import AffectflowError
from affectflow.features.pooling.windows import pool
from affectflow.pipeline.commands import cli
from affectflow.pipeline.commands.export.mmsa import export_pickle
from affectflow.records import MODALITIES, Target
from affectflow.store.aligned import Steps
from tests.builders.corpora import load, put
from tests.builders.corpora_features import published, write_pickle
from tests.builders.store import CLASSES, SCORE, make_rows, write_store


def rows_with_pieces(target=SCORE):
    """Some words are several of BERT's tokens, and one ends in a mark that stands apart."""
    longer = {"films": "unwatchable,", "the": "Gwyneth's -"}
    return [
        replace(row, words=tuple(longer.get(w, w) for w in row.words)) for row in make_rows(target=target)
    ]


@pytest.mark.parametrize("target", [SCORE, CLASSES])
def test_export_then_import_gives_the_same_rows_and_values(tmp_path, target):
    rows = rows_with_pieces(target)
    rows[3] = rows[3].without("vision")
    store = write_store(tmp_path / "store", rows, target)
    export_pickle(store, tmp_path / "out.pkl")
    corpus = load("mmsa_pickle", tmp_path / "out.pkl")
    assert (corpus.info.target, corpus.folds) == (target, store.folds)
    assert [row.speaker for row in corpus.utterances] == store.column("speaker")
    for back, row in zip(corpus.utterances, rows, strict=True):
        assert (back.id, back.label, back.text) == (row.id, row.label, " ".join(row.words))
        for modality in MODALITIES:
            frames, _ = published(modality, back)
            assert frames.names == store.names(modality)
            np.testing.assert_array_equal(frames.values, row.steps[modality, "words"].values)
            np.testing.assert_array_equal(frames.valid, row.steps[modality, "words"].valid)


def test_the_pickle_is_in_mmsas_form_and_names_nothing_that_numpy_1_lacks(tmp_path):
    rows = make_rows()
    rows[0] = replace(rows[0], words=("unwatchable",))
    export_pickle(write_store(tmp_path / "store", rows), tmp_path / "out.pkl")
    data = (tmp_path / "out.pkl").read_bytes()
    train = pickle.loads(data)["train"]
    assert b"numpy._core" not in data
    assert train["text_bert"][0, :, :6].tolist() == [[101, 4895, 18866, 3085, 102, 0], [1] * 5 + [0], [0] * 6]
    value = rows[0].steps["audio", "words"].values[0, 0]
    assert train["audio"][0, :5, 0].tolist() == [0, value, value, value, 0]
    assert (train["audio_lengths"][0], train["audio"].flags.writeable) == (5, True)


def test_what_the_format_cannot_hold_is_said(tmp_path):
    rows = make_rows(longest=3)
    rows[0], rows[1] = replace(rows[0], words=("a-" * 9,)), rows[1].without("text")
    fold = {row.id: row.split for row in rows if row.id != "clip_2"}
    store = write_store(tmp_path / "store", rows, modalities=("text", "audio"), folds=[fold])
    notes = "\n".join(export_pickle(store, tmp_path / "out.pkl", max_tokens=8))
    for said in ("cut to 8 tokens: 1 (clip_0)", "time grid: 1 (clip_1)", "fold 0: 1 (clip_2)", "no vision"):
        assert said in notes
    with pytest.raises(AffectflowError, match="no fold 1"):
        export_pickle(store, tmp_path / "other.pkl", fold=1)


def test_a_row_with_no_words_comes_back_with_its_audio_and_vision_and_no_text(tmp_path):
    rows = make_rows()
    rows[1] = rows[1].without("text")
    export_pickle(write_store(tmp_path / "store", rows), tmp_path / "out.pkl")
    back = load("mmsa_pickle", tmp_path / "out.pkl").utterances[1]
    assert not published("text", back)[0].valid.any()
    for modality in ("audio", "vision"):
        by_word = pool(*published(modality, back), *np.array(back.word_times).T)
        np.testing.assert_array_equal(by_word.values, rows[1].steps[modality, "grid"].values)
        np.testing.assert_array_equal(by_word.valid, rows[1].steps[modality, "grid"].valid)


def exported(tmp_path, rows, *arguments, **settings):
    """The notes, and the training part as MMSA loads it."""
    store = write_store(tmp_path / "store", rows, *arguments, **settings)
    notes = "\n".join(export_pickle(store, tmp_path / "out.pkl"))
    return notes, pickle.loads((tmp_path / "out.pkl").read_bytes())["train"]


def test_a_row_is_whole_from_the_front_and_its_padding_holds_its_mean(tmp_path):
    rows = make_rows(longest=30)
    _, train = exported(tmp_path, rows)
    for modality in MODALITIES:
        for row, values, length in zip(rows, train[modality], train["audio_lengths"], strict=False):
            own = row.steps[modality, "words"]
            np.testing.assert_array_equal(values[:length], np.pad(own.values, ((1, 1), (0, 0))))
            assert np.allclose(values[length:], own.values[own.valid].mean(axis=0), atol=1e-5)
    assert train["text_bert"][:, 1].sum(axis=1).tolist() == train["vision_lengths"]
    assert (np.diff(train["text_bert"][:, 1]) <= 0).all()


@pytest.mark.parametrize("grid", [True, False])
def test_with_no_text_stream_the_file_does_not_depend_on_the_transcripts(tmp_path, grid):
    rows = make_rows()
    others = [replace(row, words=("unwatchable",) * (2 if grid else len(row.words))) for row in rows]
    if grid:
        by_word = {(m, "words"): rows[0].steps[m, "words"] for m in MODALITIES}
        by_word = {key: Steps(old.values.repeat(2, 0), old.valid.repeat(2)) for key, old in by_word.items()}
        others = [replace(row, steps=row.steps | by_word) for row in others]
    for name, each in (("a", rows), ("b", others)):
        notes, train = exported(tmp_path / name, each, modalities=("audio", "vision"), grid=grid)
    assert (tmp_path / "a/out.pkl").read_bytes() == (tmp_path / "b/out.pkl").read_bytes()
    assert (set(train["raw_text"]), set(train["text_bert"][:, 0].flat)) == ({""}, {0, 100, 101, 102})
    assert "No transcript is written" in notes
    back = load("mmsa_pickle", tmp_path / "a/out.pkl").utterances[2]
    expected = rows[2].steps["audio", "grid" if grid else "words"].values
    np.testing.assert_array_equal(published("audio", back)[0].values, expected)


@pytest.mark.parametrize(
    ("bounds", "shift", "called"),
    [((1, 5), 3, "NNUPP"), ((-3, 3), 0, "NNUPP"), (None, 0, "NNUPP"), ((-2, 6), 1, "NUPPP"), (None, 3, "")],
)
def test_scores_are_called_negative_or_positive_only_about_a_known_neutral(tmp_path, bounds, shift, called):
    rows = [replace(row, label=number % 5 - 2.0 + shift) for number, row in enumerate(make_rows())]
    notes, train = exported(tmp_path, rows, Target("rating", bounds=bounds))
    names = {"N": "Negative", "U": "Neutral", "P": "Positive"}
    assert train.get("annotations", [])[:5] == [names[letter] for letter in called]
    assert list(train.get("classification_labels", [])[:5]) == ["NUP".index(letter) for letter in called]
    assert ("use only MAE and Corr" in notes) == (bounds != (-3, 3))


@pytest.mark.parametrize(("shift", "expected"), [(0, [-2, -1, 0, 1, 2]), (3, [-1, -1, 0, 1, 1])])
def test_classes_made_from_ratings_reach_mmsa_with_their_sign(tmp_path, shift, expected):
    names = ("negative", "negative", "neutral", "positive", "positive")
    rows = [
        replace(row, label=names[number % 5], extras={"score": number % 5 - 2.0 + shift})
        for number, row in enumerate(make_rows())
    ]
    _, train = exported(tmp_path, rows, Target("sentiment", names[1:4]))
    assert train["regression_labels"][:5].tolist() == expected


def test_the_notes_give_the_number_that_self_mm_needs(tmp_path):
    assert "config={'train_samples': 24}" in exported(tmp_path, make_rows())[0]


def test_a_file_is_replaced_only_when_asked_and_only_by_a_whole_export(tmp_path, monkeypatch):
    store, out = write_store(tmp_path / "store", make_rows()), put(tmp_path / "out" / "mine.pkl", "mine")
    monkeypatch.setattr(cli, "_workspace", lambda: SimpleNamespace(open_store=lambda _: store))
    refused = CliRunner().invoke(cli.app, ["export", "demo", str(out)])
    assert "--overwrite" in str(refused.exception)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(pickle, "PickleBuffer", Mock(side_effect=OSError("No space left on device")))
        export_pickle(store, out, overwrite=True)
    assert (out.read_text(), list(out.parent.iterdir())) == ("mine", [out])
    assert CliRunner().invoke(cli.app, ["export", "demo", str(out), "--overwrite"]).exit_code == 0
    assert len(load("mmsa_pickle", out).utterances) == 40


def test_a_store_whose_words_were_cut_at_other_places_comes_back_in_step(tmp_path):
    rows = make_rows()
    number, row = next((n, row) for n, row in enumerate(rows) if len(row.words) == 3)
    rows[number] = replace(row, words=("it was", "very", "unwatchable"))
    exported(tmp_path, rows)
    frames, _ = published("audio", load("mmsa_pickle", tmp_path / "out.pkl").utterances[number])
    np.testing.assert_array_equal(frames.values, row.steps["audio", "words"].values[[0, 0, 1, 2]])


@pytest.mark.parametrize(
    ("stated", "read"), [("sims", "sims"), ("mosi", "mosi"), (None, "sims")], ids=["sims", "own", "unstated"]
)
def test_an_export_keeps_the_convention_of_its_metrics(tmp_path, stated, read):
    rows = [replace(row, label=row.label / 3) for row in make_rows()]
    exported(tmp_path, rows, Target("sentiment", bounds=(-1, 1), convention=stated or "mosi"))
    content = pickle.loads((tmp_path / "out.pkl").read_bytes())
    if stated is None:
        del content["train"]["affectflow"]["target"]["convention"]
    target = load("mmsa_pickle", write_pickle(tmp_path / "f.pkl", content)).info.target
    assert target == Target("sentiment", bounds=(-1, 1), convention=read)
