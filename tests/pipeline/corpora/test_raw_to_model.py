"""Every corpus, in every layout, from its own files to a trained model."""

import json
import re
from itertools import count, islice
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from affectflow import open_store
from affectflow.pipeline.commands.export.mmsa import export_pickle
from affectflow.records import MODALITIES
from affectflow.store.tables import read_table
from tests.builders import corpora
from tests.builders.corpora_features import csd_folder, mmsa_content, write_pickle
from tests.builders.methods import small
from tests.builders.store import make_rows, write_store, write_text_model
from tests.builders.workspace import affectflow, make_workspace, set_params

# Per corpus: how to build it, its options, and its rows in all and in the test parts.
LAYOUTS = {
    "mosi_cmu": (corpora.mosi_cmu, {"reader": "mosi", "max_missing": 0.2}, 9, 2),
    "mosi_mmsa": (lambda root: corpora.mmsa(root, corpora.MOSI_VIDEOS), {"reader": "mosi"}, 8, 2),
    "mosei_cmu": (corpora.mosei_cmu, {"reader": "mosei", "splits": "../mosei_cmu/folds.py"}, 10, 2),
    "mosei_mmsa": (lambda root: corpora.mmsa(root, corpora.MOSEI_VIDEOS), {"reader": "mosei"}, 8, 2),
    "iemocap": (corpora.iemocap, {"reader": "iemocap", "folds": 5}, 20, 20),
    "meld": (corpora.meld, {"reader": "meld", "max_missing": 0.3}, 9, 3),
    "msp_improv": (corpora.msp_improv, {"reader": "msp_improv", "folds": 6}, 25, 25),
}
LOOKED_INTO = ("mosei_cmu", "iemocap", "meld")
QUICK_METHOD = {"methods": {"late_fusion": {"kind": "late_fusion", "epochs": 1}}}
SEMITONE_ORIGIN_HZ = 27.5


def predictions_of(workspace, corpus):
    predictions = read_table(workspace / "results" / corpus / "late_fusion" / "predictions.parquet")
    return predictions[predictions.condition == max(predictions.condition, key=is_complete)]


def is_complete(condition):
    return len(condition) if set(condition) <= set("avt") else 0


def built(folder, corpora, params=QUICK_METHOD):
    """`corpora` has some of `LAYOUTS`, each with further options."""
    entries = {
        name: {**LAYOUTS[name][1], **options, "root": str(LAYOUTS[name][0](folder / name))}
        for name, options in corpora.items()
    }
    params = {"corpora": entries, "extractors.bert.model": str(write_text_model(folder / "bert")), **params}
    workspace = make_workspace(folder / "ws", "--method", "late_fusion", params=params)
    affectflow(workspace, "run")
    return workspace


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return built(tmp_path_factory.mktemp("corpora"), {name: {} for name in LOOKED_INTO})


@pytest.mark.parametrize(
    "corpus", [pytest.param(name, marks=[pytest.mark.long] * (name not in LOOKED_INTO)) for name in LAYOUTS]
)
def test_raw_files_become_a_store_and_a_trained_model(request, corpus, tmp_path):
    workspace = (
        request.getfixturevalue("workspace") if corpus in LOOKED_INTO else built(tmp_path, {corpus: {}})
    )
    store = open_store(workspace / "data" / corpus)
    assert (len(store), predictions_of(workspace, corpus).id.nunique()) == LAYOUTS[corpus][2:]
    for modality in MODALITIES:
        assert store.stream(modality).valid.mean() > 0.6
    models = list((workspace / "models" / corpus / "late_fusion").glob("seed*/*.safetensors"))
    assert len({model.parent for model in models}) == len(store.folds)


def test_iemocap_is_read_from_the_speakers_half_and_the_turns_span(workspace):
    store = open_store(workspace / "data" / "iemocap")
    faces, voices = store.stream("vision", "frames"), store.stream("audio", "frames")
    roll = store.names("vision", "frames").index("head_roll")
    pitch = next(n for n, name in enumerate(store.names("audio", "frames")) if name.startswith("F0semitone"))
    for row, id_ in enumerate(store.ids):
        # The listener's head is upright, and so is the speaker's in the frames before and after the turn.
        tilts = np.degrees(np.abs(faces[row].values[:, roll]))
        assert tilts == pytest.approx([corpora.IEMOCAP_TILT] * 12, abs=6)
        hertz = SEMITONE_ORIGIN_HZ * 2 ** (voices[row].values[:, pitch] / 12)
        assert np.mean(np.isclose(hertz, corpora.IEMOCAP_PITCH[id_[-4]], rtol=0.05)) > 0.9
    assert (store.column("aligner")[0], store.column("word_start")[0]) == ("corpus", [0.19, 0.5])


def test_a_mosei_segment_has_its_own_face_and_words_that_fit_its_sound(workspace):
    store = open_store(workspace / "data" / "mosei_cmu")
    smile = next(n for n, name in enumerate(store.names("vision")) if "smile" in name)
    faces = store.stream("vision")
    assert faces[0].values[:, smile].max() < faces[1].values[:, smile].min()
    assert set(store.column("aligner")) == {"hmm"}
    assert set(store.column("disgust")) == {3.0}


def test_melds_corrupt_and_absent_clips_keep_their_text(workspace):
    store = open_store(workspace / "data" / "meld")
    reasons = store.problems().query("modality == 'audio'").groupby("id").reason.sum()
    assert "unreadable" in reasons["train_dia0_utt2"]
    assert "absent" in reasons["dev_dia0_utt2"]
    assert store.stream("text").valid.all()


@pytest.mark.long
def test_several_labels_go_from_raw_files_to_the_report_and_to_predict(tmp_path):
    def varied(build, pattern, line):
        """The built trees give every row the same ratings."""

        def with_other_ratings(root):
            numbers = (1 + n % 9 / 2 for n in count())
            for path in sorted(build(root).rglob("[!.]*.[tc][xs][tv]")):
                path.write_text(re.sub(pattern, lambda _: line(*islice(numbers, 4)), path.read_text()))
            return root

        return with_other_ratings

    trees = {
        "iemocap": varied(corpora.iemocap, r"2.0000, 3.5000, 3.0000", "{}, {}, {}".format),
        "msp_improv": varied(corpora.msp_improv, r"A:2.6.*D:3.000000", "A:{}; V:{}; D:{}".format),
        "mosei_cmu": varied(
            lambda root: corpora.mosei_cmu(root, "answers"),
            r"(?m),2,3,0,0,1,0$",
            lambda *numbers: "".join(f",{int(n > 4)}" for n in numbers) + ",0,1",
        ),
    }
    targets = {name: {"target": "emotions" if name == "mosei_cmu" else "dimensions"} for name in trees}
    targets["iemocap"]["max_missing"] = 0.6  # Its further turns have no words.
    methods = {
        "methods": {kind: {"kind": kind, **small(kind, epochs=1)} for kind in ("late_fusion", "self_mm")}
    }
    with patch.dict(LAYOUTS, {name: (build, LAYOUTS[name][1]) for name, build in trees.items()}):
        workspace = built(tmp_path, targets, methods)
    assert [predictions_of(workspace, name).groupby("output").id.nunique().tolist() for name in trees] == [
        [40] * 3,
        [37] * 3,
        [2] * 6,
    ]
    page = (workspace / "report/index.html").read_text()
    assert all(words in page for words in ("CCC", "Micro-F1", "for dominance", "for disgust"))
    clip, text = corpora.demo_clip(0)
    for name, outputs in (("iemocap", 3), ("mosei_cmu", 6)):
        answer = affectflow(workspace, "predict", f"models/{name}/late_fusion", clip, "--text", text)
        assert len(json.loads(answer.splitlines()[-1])["prediction"]) == outputs
    affectflow(workspace, "inspect", "iemocap", "Ses01F_impro05a_F000")
    assert "label valence " in (workspace / "inspect/iemocap/Ses01F_impro05a_F000.html").read_text()


@pytest.mark.long
def test_published_features_become_a_trained_model_and_survive_an_export(tmp_path):
    pickle = write_pickle(tmp_path / "unaligned.pkl", mmsa_content(aligned=False))
    roots = ["--corpus", f"csd={csd_folder(tmp_path / 'sdk')}", "--corpus", f"mmsa_pickle={pickle}"]
    workspace = make_workspace(tmp_path / "ws", *roots, "--method", "late_fusion", params=QUICK_METHOD)
    affectflow(workspace, "run")
    assert len(predictions_of(workspace, "csd")) == len(predictions_of(workspace, "mmsa_pickle")) == 2

    affectflow(workspace, "export", "csd", "out.pkl")
    set_params(workspace, {"corpora": {"back": {"reader": "mmsa_pickle", "root": "out.pkl"}}})
    affectflow(workspace, "run", "align")
    before, after = (open_store(workspace / "data" / name) for name in ("csd", "back"))
    assert (before.ids, before.column("words")) == (after.ids, after.column("words"))
    for modality in MODALITIES:
        np.testing.assert_array_equal(before.stream(modality).values, after.stream(modality).values)


@pytest.mark.long
def test_an_exported_row_with_no_words_is_trained_on_and_tested_with_its_audio(tmp_path):
    rows = make_rows()
    rows[1], rows[-1] = rows[1].without("text"), rows[-1].without("text")
    export_pickle(write_store(tmp_path / "store", rows), tmp_path / "out.pkl")
    arguments = ["--corpus", f"mmsa_pickle={tmp_path / 'out.pkl'}", "--method", "late_fusion"]
    workspace = make_workspace(tmp_path / "ws", *arguments, params=QUICK_METHOD)
    affectflow(workspace, "run")
    audio = open_store(workspace / "data" / "mmsa_pickle").stream("audio")
    np.testing.assert_array_equal(audio[1].values, rows[1].steps["audio", "grid"].values)
    predictions = read_table(workspace / "results/mmsa_pickle/late_fusion/predictions.parquet")
    wordless = predictions[predictions.id == rows[-1].id].set_index("condition").prediction
    assert wordless["avt"] == pytest.approx(wordless["av"])
    assert wordless["av"] != wordless["v"]


@pytest.mark.long
def test_real_meld_builds_with_no_nan_and_its_text_reaches_a_weighted_f1_of_58(tmp_path, real_data):
    arguments = ["--corpus", f"meld={real_data / 'meld'}", "--method", "late_fusion"]
    workspace = make_workspace(tmp_path / "ws", *arguments, params={"corpora.meld.max_missing": 1.0})
    affectflow(workspace, "run", "align")
    store = open_store(workspace / "data" / "meld")
    assert [len(store.rows(split)) for split in ("train", "valid", "test")] == [9989, 1109, 2610]
    assert all(np.isfinite(store.stream(modality).values).all() for modality in MODALITIES)
    audio = store.stream("audio")
    assert sum(audio[row].valid.any() for row in range(len(store))) == 22

    set_params(workspace, {"streams.audio": "none", "streams.vision": "none"})
    affectflow(workspace, "run")
    predictions = predictions_of(workspace, "meld")
    score = f1_score(predictions.truth, predictions.prediction, average="weighted")
    print(f"MELD, text only, late_fusion: weighted F1 {score:.4f}")
    assert score >= 0.58

    faces = {"kind": "feature_table", "modality": "vision", "path": str(real_data / "meld_faces/means.csv")}
    set_params(
        workspace, {"streams.vision": "faces", "extractors.faces": faces, "corpora.meld.max_missing": 0.05}
    )
    affectflow(workspace, "run")
    store, table = open_store(workspace / "data" / "meld"), pd.read_csv(faces["path"], index_col="id")
    vision, problems = store.stream("vision", "grid"), store.problems().query("modality == 'vision'")
    lacking = {id_ for row, id_ in enumerate(store.ids) if not vision[row].valid.any()}
    assert lacking == set(store.ids) - set(table.index[table.any(axis=1)]) == set(problems.id)
    assert problems.reason.str.partition(":")[0].value_counts().to_dict() == {
        "the feature table has no such id": 380,
        "all values are zero": 89,
    }
    assert set(predictions_of(workspace, "meld").condition) == {"vt"}
