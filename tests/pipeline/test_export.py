import os
import pickle
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from affectflow.errors import AffectflowError
from affectflow.features.pooling import pool
from affectflow.pipeline.export import export_pickle
from affectflow.records import MODALITIES
from tests.builders.corpora import load
from tests.builders.corpora_features import published
from tests.builders.store import CLASSES, SCORE, make_rows, write_store

TRAIN_WITH_MMSA = """
import sys, torch
torch.cuda.set_device = lambda device: None
from MMSA import MMSA_run
for model in ("lmf", "ef_lstm"):  # one for unaligned features and one for aligned
    MMSA_run(model, "mosi", config={"early_stop": 0, "batch_size": 8}, custom_feature=sys.argv[1], seeds=[1],
             model_save_dir="models", res_save_dir="results", log_dir="logs", gpu_ids=[], num_workers=0)
"""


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
    assert train["audio"][0, :6, 0].tolist() == [0, value, value, value, 0, 0]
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
        export_pickle(store, tmp_path / "out.pkl", fold=1)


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


@pytest.mark.long
def test_mmsa_trains_for_an_epoch_on_the_export(tmp_path):
    python = os.environ.get("AFFECTFLOW_PEERS_PYTHON")
    if not python:
        pytest.skip("needs a Python with MMSA: set AFFECTFLOW_PEERS_PYTHON")
    export_pickle(write_store(tmp_path / "store", rows_with_pieces()), tmp_path / "out.pkl")
    subprocess.run([python, "-c", TRAIN_WITH_MMSA, "out.pkl"], cwd=tmp_path, check=True)
    results = (tmp_path / "results" / "normal" / "mosi.csv").read_text()
    assert [line.partition(",")[0] for line in results.splitlines()] == ["Model", "lmf", "ef_lstm"]
