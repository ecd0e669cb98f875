"""A result comes from the data and the params that it names, with real DVC."""

import json
import shutil
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from threading import Thread

import pandas as pd
import pytest

from affectflow import open_store
from affectflow.errors import AffectflowError
from affectflow.pipeline.stages import fingerprint, train
from affectflow.pipeline.workspace import fingerprints
from affectflow.pipeline.workspace.git import git
from affectflow.pipeline.workspace.guard import run_stage
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.pipeline.workspace.store_only import require_store_as_named
from affectflow.records import Column
from affectflow.store.frames import write_frames
from affectflow.store.recipe import StreamRecipe
from tests.builders.toy import add_clip, level, started, toy_workspace, visits, wait_for
from tests.builders.workspace import affectflow, command, set_params, stages_run

SCALED = """
from dataclasses import replace

from toy import HERE, Level


class Scaled(Level):
    class Options(Level.Options):
        gain: float = 1

    def extract(self, clip):
        frames = super().extract(clip)
        return replace(frames, values=frames.values * self.options.gain * float((HERE / "scale").read_text()))
"""
METHOD = """
from pathlib import Path

import torch

from affectflow.training.methods.late_fusion import LateFusion

WIDTH = Path("width.txt").read_text()


class Mine(LateFusion):
    class Options(LateFusion.Options):
        trace: str = "trace.txt"
        out_weights: str = "weights.pt"

    def __init__(self, options, spec):
        super().__init__(options, spec)
        torch.save(torch.rand(1), options.out_weights)
        with open(options.trace, "a") as trace:
            trace.write("built")
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Its corpus lies in the workspace, under a relative root, and git tracks only part of it."""
    top = tmp_path_factory.mktemp("provenance")
    folder = toy_workspace(top)
    (top / "corpus").rename(folder / "corpus")
    (folder / "scaled.py").write_text(SCALED)
    set_params(folder, {"corpora.table.root": "corpus", "extractors.level": {"kind": "scaled:Scaled"}})
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "Add the corpus")
    for number in range(12, 16):
        add_clip(folder / "corpus", number)
    (folder / "scale").write_text("1")
    affectflow(folder, "run")
    return folder


@pytest.fixture
def folder(built, tmp_path, monkeypatch):
    copy = shutil.copytree(built, tmp_path / "ws")
    monkeypatch.chdir(copy)
    monkeypatch.syspath_prepend(copy)
    yield copy
    for module in ("toy", "scaled", "mine"):
        sys.modules.pop(module, None)


def here(folder):
    return Workspace(folder, folder)


def first_level(folder):
    return open_store(folder / "data/table").to_pandas().audio_grid[0][0, 0]


def test_a_first_run_leaves_nothing_to_do_and_nothing_unsaved(built):
    command(built, "dvc", "checkout")
    assert stages_run(command(built, "dvc", "repro")) == {"fingerprint"}
    assert (built / "report/index.html").exists()


def test_params_edited_during_a_stage_are_not_credited_with_its_result(folder):
    set_params(folder, {"extractors.level.gain": 2})
    (folder / "faults/c15").write_text("wait")
    (folder / "visits").unlink()
    with started(folder, "dvc", "repro") as process:
        wait_for(lambda: "c15" in visits(folder))
        set_params(folder, {"extractors.level.gain": 3})
        (folder / "faults/c15").unlink()
        assert process.wait(240) != 0
    assert "params.yaml changed while this stage ran" in process.log.read_text()
    assert "gain: 3" not in (folder / "dvc.lock").read_text()
    assert not (folder / "report").exists()
    assert (folder / ".affectflow/outdated/report/index.html").exists()
    command(folder, "dvc", "repro", "align")
    assert first_level(folder) == pytest.approx(3 * level(0), abs=1e-3)


def test_an_extractor_s_own_file_reaches_the_store(folder):
    (folder / "scale").write_text("4")
    affectflow(folder, "run", "align")
    assert first_level(folder) == pytest.approx(4 * level(0), abs=1e-3)


@pytest.mark.parametrize(
    ("stage", "arguments", "edit"),
    [
        ("manifest", ["table"], {"corpora.table.split": "grouped"}),
        ("timing", ["table"], {"timing.language": "fr"}),
        ("align", ["table"], {"streams.text": "bert"}),
        ("train", ["table", "late_fusion"], {"methods.late_fusion.epochs": 3}),
        ("train", ["table", "late_fusion"], {"train.seeds": [1]}),
        ("train", ["table", "late_fusion"], {"methods": {"lmf": {"kind": "lmf"}}}),
        ("report", [], {"train.seeds": [1]}),
    ],
)
def test_every_stage_fails_if_its_params_are_edited_meanwhile(folder, monkeypatch, stage, arguments, edit):
    module = import_module(f"affectflow.pipeline.stages.{stage}")
    monkeypatch.setattr(module, "run", lambda *_: set_params(folder, edit))
    with pytest.raises(AffectflowError, match=r"params\.yaml (has )?changed"):
        run_stage(here(folder), stage, arguments)


def test_an_edit_that_a_stage_does_not_read_lets_it_finish_and_stops_the_report(folder, monkeypatch):
    edit = {"methods.late_fusion.epochs": 3}
    monkeypatch.setattr("affectflow.pipeline.stages.align.run", lambda *_: set_params(folder, edit))
    run_stage(here(folder), "align", ["table"])
    with pytest.raises(AffectflowError, match="has changed since this run began"):
        run_stage(here(folder), "report", [])


def test_an_edit_between_a_stage_s_end_and_dvc_s_record_still_reruns_it(folder):
    """DVC then holds the new params beside the old fingerprint, and the next fingerprint differs."""
    before = fingerprints.take(here(folder), "methods/late_fusion")
    set_params(folder, {"methods.late_fusion.epochs": 3})
    assert fingerprints.take(here(folder), "methods/late_fusion") != before


def test_a_method_s_own_file_counts_though_it_is_not_declared(folder):
    (folder / "mine.py").write_text(METHOD)
    (folder / "width.txt").write_text("8")
    written = {"trace": "trace.txt", "out_weights": "weights.pt"}
    for name in written.values():
        (folder / name).write_text("of an earlier run")
    set_params(folder, {"methods": {"mine": {"kind": "mine:Mine", "epochs": 1, **written}}})
    run_stage(here(folder), "train", ["table", "mine"])
    recorded = fingerprints.read(here(folder), "methods/mine")
    (folder / "trace.txt").write_text("of another method")
    assert fingerprints.take(here(folder), "methods/mine") == recorded
    (folder / "width.txt").write_text("9")
    assert fingerprints.take(here(folder), "methods/mine") != recorded


def test_fits_outlive_an_edit_of_the_params_and_not_one_of_a_file_that_they_read(folder, monkeypatch, capsys):
    (folder / "mine.py").write_text(METHOD)
    (folder / "width.txt").write_text("8")
    set_params(folder, {"methods": {"mine": {"kind": "mine:Mine", "epochs": 1}}})
    run_stage(here(folder), "train", ["table", "mine"])
    real = train.run

    def resumed_after(edit, undo):
        def run_and_edit(*arguments):
            real(*arguments)
            edit()

        sys.modules.pop("mine")
        with monkeypatch.context() as patch, pytest.raises(AffectflowError, match="changed while"):
            patch.setattr(train, "run", run_and_edit)
            run_stage(here(folder), "train", ["table", "mine"])
        undo()
        capsys.readouterr()
        run_stage(here(folder), "train", ["table", "mine"])
        return "mine: 0 trained" in "".join(capsys.readouterr())

    assert resumed_after(lambda: set_params(folder, {"train.protocols": ["P4"]}), lambda: None)
    width = folder / "width.txt"
    assert not resumed_after(lambda: width.write_text("9"), lambda: None)


def test_a_removed_method_s_results_and_the_report_are_set_aside_whole(folder):
    predictions = (folder / "results/table/late_fusion/predictions.parquet").read_bytes()
    (folder / "results/table/notes").mkdir()
    set_params(folder, {"methods": {"other": {"kind": "late_fusion"}}})
    fingerprint.run(here(folder))
    assert [path.name for path in (folder / "results/table").iterdir()] == ["notes"]
    kept = folder / ".affectflow/outdated"
    assert (kept / "results/table/late_fusion/predictions.parquet").read_bytes() == predictions
    assert not (folder / "report").exists()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"corpora.table.target": "binary"}, "corpora.table.target is binary, but the store was built with"),
        ({"corpora.table.split": "grouped"}, "corpora.table.split is grouped, but .* with standard"),
        ({"extractors.level.gain": 2}, r"extractors.level.gain is 2.0, but .* with 1.0"),
        ({"timing.aligner": "ctc"}, "timing.aligner is ctc"),
        ({"streams.audio": "mfcc"}, "streams.audio is mfcc"),
        ({"corpora.more": {"reader": "table", "root": "corpus"}}, "no record of manifest@more"),
    ],
)
def test_store_only_refuses_params_that_the_store_was_not_built_with(folder, edit, message):
    set_params(folder, edit)
    with pytest.raises(AffectflowError, match=message):
        require_store_as_named(here(folder))


def test_store_only_allows_what_decides_no_value_and_refuses_a_mixed_store(folder):
    harmless = {"corpora.table.root": "/gone", "extractors.level.gain": 1, "extractors.bert.layer": 3}
    set_params(folder, harmless | {"train.seeds": [4]})
    require_store_as_named(here(folder))
    shutil.copyfile(folder / "data/table/problems.parquet", folder / "data/table/folds.parquet")
    assert "folds.parquet is not from the same run" in affectflow(folder, "run", "--store-only", status=1)
    assert not (folder / "report").exists()


def test_store_only_notices_a_default_that_has_changed_since_the_store_was_built(folder):
    recipe = StreamRecipe(extractor="level", kind="librosa", options={"n_mfcc": 13}, columns=[Column("x")])
    write_frames(here(folder).store("table").features("level"), recipe, [])
    set_params(folder, {"extractors.level": {"kind": "librosa"}})
    with pytest.raises(AffectflowError, match=r"^extractors.level.n_mfcc is 20, but .* built with 13.\n--"):
        require_store_as_named(here(folder))


def test_an_ablation_scores_what_run_scores_tells_nobody_and_applies_with_its_report(folder):
    posts = []

    class Studio(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(self.path)
            self.send_response(200)
            self.end_headers()

    scores = json.loads((folder / "results/table/late_fusion/metrics.json").read_text())
    report = (folder / "report/tables/table-complete.csv").read_text()
    with HTTPServer(("127.0.0.1", 0), Studio) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        studio = {"DVC_STUDIO_TOKEN": "token", "DVC_STUDIO_URL": url, "DVC_STUDIO_REPO_URL": f"{url}/repo"}
        output = affectflow(folder, "ablate", "train.seeds=[0],[1]", **studio)
        server.shutdown()
    assert posts == []
    assert len(visits(folder)) == 16
    table = pd.read_csv(folder / "ablation/tables/comparison.csv")
    same, reseeded = table.filter(like="MAE").iloc[:, 0]
    assert same == pytest.approx(scores["complete"]["mae"]["mean"], abs=1e-3)

    name = output.partition("Experiment 2 of 2, ")[2].partition(":")[0]
    command(folder, "dvc", "exp", "apply", name)
    applied = folder / "report/tables/table-complete.csv"
    assert applied.read_text() != report
    assert pd.read_csv(applied).filter(like="MAE").iloc[0, 0] == pytest.approx(reseeded)
    assert (folder / "scale").read_text() == "1"
    assert len(list((folder / "corpus").glob("*.wav"))) == 16
