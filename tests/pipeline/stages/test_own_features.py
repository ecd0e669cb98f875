"""Feature tables and joined streams, through the real commands."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from affectflow import open_store
from affectflow.errors import AffectflowError
from tests.builders.workspace import affectflow, extracted, make_workspace, set_params, stages_run

FACES = {"kind": "feature_table", "modality": "vision", "path": "faces.csv"}
CLIP = "raw/demo/speaker01_1.mp4"
OWN_PART = """
from affectflow.features.audio.opensmile import OpenSmile


class Own(OpenSmile):
    pass
"""


def write_faces(folder, labels, name="faces.csv", factor=1.0):
    values = labels.label.to_numpy()[:, None] * factor + [0.1, 0.2, 0.3, 0.4]
    pd.DataFrame(values, labels.id, list("abcd")).to_csv(folder / name)


@pytest.fixture(scope="module")
def built(tmp_path_factory, prefect_server):
    params = {
        "streams": {"text": "none", "audio": "both", "vision": "faces"},
        "extractors.faces": FACES,
        "extractors.both": {"kind": "joined", "parts": ["egemaps", "functionals"]},
        "methods.late_fusion.epochs": 2,
    }
    folder = make_workspace(tmp_path_factory.mktemp("own") / "ws", "--method", "late_fusion", params=params)
    write_faces(folder, pd.read_csv(folder / "raw/demo/labels.csv")[:-1])
    counts = extracted(affectflow(folder, "run", "train"))
    assert (counts["egemaps"], counts["functionals"]) == (60, 60)
    return folder


@pytest.fixture
def workspace(built, tmp_path):
    return shutil.copytree(built, tmp_path / "ws")


def test_each_word_has_its_rows_vector_and_an_absent_id_is_marked(built):
    store = open_store(built / "data/demo")
    table = store.to_pandas()
    for row in table[:-1].itertuples():
        assert row.vision_valid.all() and row.vision_grid_valid.all()
        np.testing.assert_allclose(np.vstack([row.vision, row.vision_grid])[:, 0], row.label + 0.1, atol=1e-6)
    assert not table.vision_valid.iloc[-1].any()
    [problem] = store.problems().query("modality == 'vision'").itertuples()
    assert (problem.id, problem.kind) == (table.id.iloc[-1], "absent") and "no such id" in problem.reason
    assert "faces: 4 columns for 59 of 60 rows" in affectflow(built, "check")


def test_a_part_alone_comes_from_the_cache_with_the_same_values(built, workspace):
    set_params(workspace, {"streams.audio": "egemaps"})
    assert extracted(affectflow(workspace, "run", "align")) == {"egemaps": 0}
    joined, alone = (open_store(folder / "data/demo") for folder in (built, workspace))
    places = [
        joined.names("audio").index(n if n == "voiced_share" else f"egemaps.{n}")
        for n in alone.names("audio")
    ]
    np.testing.assert_allclose(
        joined.stream("audio").values[:, places], alone.stream("audio").values, atol=1e-5
    )
    assert len(joined.names("audio")) == len(places) + 88


def test_an_edit_to_the_table_or_to_a_part_rebuilds_what_depends_on_it(workspace):
    write_faces(workspace, pd.read_csv(workspace / "raw/demo/labels.csv"), factor=2.0)
    set_params(workspace, {"extractors.functionals.set": "IS09"})
    assert "the store was built with" in affectflow(workspace, "run", "--store-only", status=1)
    output = affectflow(workspace, "run", "align")
    assert {"extract@demo-faces", "extract@demo-both", "align@demo"} <= stages_run(output)
    assert (extracted(output)["egemaps"], extracted(output)["functionals"]) == (0, 60)
    table = open_store(workspace / "data/demo").to_pandas()
    assert [cell[0, 0] for cell in table.vision] == pytest.approx(list(table.label * 2 + 0.1), abs=1e-6)
    affectflow(workspace, "prune")
    set_params(workspace, {"streams.audio": "functionals"})
    assert extracted(affectflow(workspace, "run", "align")) == {"functionals": 0}


def test_store_only_sees_a_change_to_a_part_that_is_a_users_class(workspace):
    (workspace / "mine.py").write_text(OWN_PART)
    parts = {"extractors.mine": {"kind": "mine:Own", "level": "functionals", "set": "IS09"}}
    set_params(workspace, parts | {"extractors.both.parts": ["egemaps", "mine"]})
    affectflow(workspace, "run", "align")
    require = ("run", "--store-only", "train")
    affectflow(workspace, *require)
    set_params(workspace, {"extractors.mine": {"kind": "mine:Own", "level": "functionals"}})
    assert "the store was built with" in affectflow(workspace, *require, status=1)


def test_a_model_refuses_a_store_whose_table_of_zeros_was_read_otherwise(built):
    from affectflow.training.predict import predict

    store = open_store(built / "data/demo")
    store.info.streams["vision"].backend["zeros"] = "measured"
    with pytest.raises(AffectflowError, match="zeros: measured, but the model's with zeros: absent"):
        predict(built / "models/demo/late_fusion", store)


def test_absent_ids_count_towards_max_missing(workspace):
    write_faces(workspace, pd.read_csv(workspace / "raw/demo/labels.csv")[:50])
    for arguments in (["check"], ["run", "align"]):
        output = affectflow(workspace, *arguments, status=None)
        assert "max_missing is 0.05" in output and "no such id" in output


def test_predict_asks_for_the_new_files_features_and_then_scores_as_the_store_does(built):
    from affectflow.training.predict import predict

    arguments = ["predict", "models/demo/late_fusion", CLIP]
    assert "--table faces=PATH" in affectflow(built, *arguments, status=1)
    answer = json.loads(affectflow(built, *arguments, "--table", "faces=faces.csv"))
    expected = predict(built / "models/demo/late_fusion", open_store(built / "data/demo"))[0]
    assert answer["modalities"] == ["audio", "vision"]
    assert answer["prediction"] == pytest.approx(expected.prediction, abs=1e-4)
    (built / "new.csv").write_text("id,a,b,c,d\nspeaker01_1,0,0,0,0")
    assert json.loads(affectflow(built, *arguments, "--table", "faces=new.csv"))["modalities"] == ["audio"]


def test_a_corpus_with_no_media_trains_on_a_table_and_its_grid_hides_the_words(workspace):
    for clip in workspace.glob("raw/demo/*.mp4"):
        clip.unlink()
    set_params(workspace, {"streams.audio": "none"})
    affectflow(workspace, "run", "train")
    table = open_store(workspace / "data/demo").to_pandas()[:-1]
    assert all(flags.all() for flags in table.vision_valid) and set(map(len, table.vision_grid)) == {1}


@pytest.mark.parametrize("media", ["none", "*.mp4"], ids=["with media", "without"])
def test_another_corpus_with_the_same_ids_does_not_get_these_features(workspace, media):
    for clip in workspace.glob(f"raw/demo/{media}"):
        clip.unlink()
    set_params(workspace, {"streams.audio": "none"})
    shutil.copytree(workspace / "raw/demo", workspace / "raw/other")
    set_params(workspace, {"corpora.other": {"reader": "table", "root": "raw/other", "bounds": [-3, 3]}})
    assert "other rows under the same ids" in affectflow(workspace, "check", status=1)


@pytest.mark.long
def test_the_other_commands_work_on_such_streams(workspace):
    assert "extractors.both" not in affectflow(workspace, "upgrade")
    assert "level: functionals" in affectflow(workspace, "check", "--options")
    assert "Report: " in affectflow(workspace, "run", "--store-only")
    page = affectflow(workspace, "inspect", "demo", "speaker01_1").strip()
    assert "faces" in (workspace / page).read_text()
    affectflow(workspace, "export", "demo", "out.pkl")
    assert pd.read_pickle(workspace / "out.pkl")["train"]["vision"].shape[2] == 4
