"""The usual mistakes each get a line or two that say what to do."""

import re
import shutil
import sys
from functools import partial
from threading import Event, Thread

import pandas as pd
import pytest
from ruamel.yaml import YAML

from affectflow.errors import AffectflowError
from affectflow.pipeline.commands.ablate import variants as ablate
from affectflow.pipeline.commands.check import check_workspace
from affectflow.pipeline.commands.init import create
from affectflow.pipeline.commands.init.create import create_workspace
from affectflow.pipeline.commands.prune import prune
from affectflow.pipeline.stages import manifest
from affectflow.pipeline.stages.fingerprint import fingerprints
from affectflow.pipeline.workspace.git import git
from affectflow.pipeline.workspace.params import read_params, with_changes
from affectflow.pipeline.workspace.paths import Workspace
from tests.builders.workspace import affectflow, set_params
from tests.conftest import REPOSITORY


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fresh")
    create_workspace(folder, [], [])
    return folder


@pytest.fixture
def folder(fresh, tmp_path):
    return shutil.copytree(fresh, tmp_path / "ws")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"corpora.demo.root": "nowhere"}, "nowhere does not exist"),
        ({"corpora.demo.reader": "mossi"}, "Did you mean 'mosi'"),
        (
            {"corpora.demo.max_missing": 5},
            "corpora.demo.max_missing: Input should be less than or equal to 1",
        ),
        ({"corpora.demo.splt": "grouped"}, "corpora.demo.splt: unknown key. Did you mean 'split'"),
        ({"train.seed": [1]}, "train.seed: unknown key. Did you mean 'seeds'"),
        ({"train.seeds": 3}, "train.seeds: Input should be a list in square brackets, not 3"),
        ({"methods.lmf": None}, "methods.lmf: Input should be `key: value` entries, not empty"),
        ({"streams.vision": None}, "streams.vision: to leave a modality out, write `none`"),
        ({"methods.lmf": {"kind": "mine.Mine"}}, "Name your own as module:Class"),
        ({"streams.audio": "egemap"}, "Did you mean 'egemaps'"),
        ({"streams.audio": "facemesh"}, "streams.audio is 'facemesh', but that extractor gives vision"),
        ({"streams": dict.fromkeys(["text", "audio", "vision"], "none")}, "every stream is `none`"),
        ({"extractors.covarep.quirk": True}, "extractors.covarep.quirk: unknown key"),
        ({"methods.self_mm.kind": "selfmm"}, "Unknown method 'selfmm'. Did you mean 'self_mm'"),
        ({"methods.self_mm.epochs": 0}, "methods.self_mm.epochs"),
        ({"methods": {"a; b": {"kind": "lmf"}}}, "a; b"),
        (
            {
                "corpora": {name: {"reader": "table", "root": "raw/demo"} for name in ("a", "a-b")},
                "methods": {name: {"kind": "lmf"} for name in ("c", "b-c")},
            },
            "would both be the stage train@a-b-c",
        ),
        (
            {
                "corpora": {name: {"reader": "table", "root": "raw/demo"} for name in ("a", "a-b")},
                "extractors.b-bert": {"kind": "librosa"},
                "streams.audio": "b-bert",
            },
            "would both be the stage extract@a-b-bert",
        ),
        ({"methods.lmf": {"kind": "absent_module:Mine"}}, "Put absent_module.py in the workspace"),
        ({"methods.ctfn": {"kind": "ctfn"}, "train.streams": "frames"}, "Set train.streams to words"),
        ({"streams.vision": "openface", "extractors.openface.binary": "NoSuchProgram"}, "NoSuchProgram"),
    ],
)
def test_a_mistake_in_the_params_is_named_before_any_work(folder, change, message):
    set_params(folder, change)
    with pytest.raises(AffectflowError) as error:
        fingerprints(Workspace(folder, folder))
    assert message in str(error.value)
    assert len(str(error.value).splitlines()) <= 2


def test_a_misspelt_stage_is_named_with_the_nearest(folder):
    output = affectflow(folder, "run", "algin@demo", status=1)
    assert output == "Error: There is no stage 'algin'. Did you mean 'align'?\n"


def test_broken_yaml_is_named_by_line_with_no_traceback(folder):
    (folder / "params.yaml").write_text("corpora: {}\nstreams:\n\ttext: bert\n")
    output = affectflow(folder, "run", status=1)
    assert output.startswith("Error: params.yaml, line 3")
    assert len(output.splitlines()) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "params.yaml has none of its sections: corpora, streams"),
        ("train: {a: 1}\ntrain: {b: 2}", 'line 2: found duplicate key "train". Merge it into the first.'),
    ],
)
def test_an_empty_file_or_a_section_pasted_twice_gets_one_line(folder, text, message):
    (folder / "params.yaml").write_text(text)
    with pytest.raises(AffectflowError, match=rf"^[^\n]*{re.escape(message)}[^\n]*$"):
        read_params(folder / "params.yaml")


def test_a_stage_that_explains_its_failure_has_the_last_word(folder):
    set_params(folder, {"methods.self_mm.kind": "mine:Mine"})
    (folder / "mine.py").write_text("\nclass Mine(\n")
    output = affectflow(folder, "run", status=None)
    assert (
        output.splitlines()[-1]
        == "Error: Cannot load the method 'mine:Mine': '(' was never closed (mine.py, line 2)"
    )
    assert "'align@mosi' not found" in affectflow(folder, "run", "align@mosi", status=None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"methods.mine": {"kind": "lmf", "epoch": 2}}, "methods.mine.epoch: unknown key"),
        ({"timing.model": "./no such model"}, "Cannot download the model './no such model'"),
        ({"corpora.demo.transcribe": "./no such model"}, "Cannot download the model './no such model'"),
    ],
)
def test_check_finds_what_a_run_would_meet_only_later(folder, change, message):
    with (folder / "raw/demo/labels.csv").open("a") as file:
        file.write("wordless,speaker01_1.mp4,,0,train,someone\n")
    set_params(folder, {"corpora.demo.shared_clips": True})
    set_params(folder, change)
    with pytest.raises(AffectflowError, match=message):
        check_workspace(Workspace(folder, folder))


@pytest.mark.parametrize(
    ("axis", "message"),
    [
        ("extractors.covarep.quirks=true,false", "would change nothing, since no stream is 'covarep'"),
        ("stream.audio=mfcc,covarep", "no section 'stream' for stream.audio. Did you mean 'streams'"),
        ("streams.audio.set=a,b", "no section 'audio'"),
        ("train.seeds=[0],[1", "cannot be set to"),
    ],
)
def test_an_ablation_that_cannot_show_anything_is_refused(folder, axis, message):
    with pytest.raises(AffectflowError, match=message):
        ablate.ablate(Workspace(folder, folder), [axis])


def test_an_ablation_ignores_edits_made_while_it_runs_and_writes_through_no_link(folder, monkeypatch):
    real = (folder / "params.yaml").rename(folder.parent / "real.yaml")
    (folder / "params.yaml").symlink_to(real)
    git(folder, "commit", "--all", "--message", "Link the params")
    seen = []

    def edit_and_fail(variant, name):
        seen.append((variant.params.streams.audio, variant.params.train.seeds))
        set_params(folder, {"train.seeds": [7]})

    monkeypatch.setattr(ablate, "_run_experiment", edit_and_fail)
    with pytest.raises(AffectflowError, match="These experiments failed"):
        ablate.ablate(Workspace(folder, folder), ["streams.audio=compare,none"])
    assert seen == [("compare", (0,)), ("none", (0,))]
    assert read_params(real).streams.audio == "egemaps"


@pytest.mark.parametrize("changed", ["a", "b", "c"])
def test_a_change_reaches_no_entry_that_shares_an_anchor(changed):
    text = "methods:\n  a: &x {rank: 4, inner: {n: 1}}\n  b: *x\n  c: {<<: *x, dropout: 0.1}\n"
    changes = {f"methods.{changed}.inner.n": 2, f"methods.{changed}.rank": 8}
    found = YAML(typ="safe").load(with_changes(text, changes))["methods"]
    expected = {name: (8, 2) if name == changed else (4, 1) for name in "abc"}
    assert {name: (entry["rank"], entry["inner"]["n"]) for name, entry in found.items()} == expected


def test_work_that_starts_during_a_prune_waits_for_it(folder, monkeypatch):
    workspace, entered = Workspace(folder, folder), Event()

    def work():
        with workspace.at_work():
            entered.set()

    def slow_deletion(_):
        Thread(target=work).start()
        return entered.wait(0.5)

    monkeypatch.setattr("affectflow.pipeline.commands.prune._delete_unused", slow_deletion)
    assert not prune(workspace)
    assert entered.wait(30)


def test_prune_refuses_while_a_run_is_at_work_and_clears_up_after_a_killed_one(folder):
    workspace = Workspace(folder, folder)
    manifest.run(workspace, "demo")
    scratch = workspace.state / "ablate-abc/clone"
    scratch.mkdir(parents=True)
    with workspace.at_work(), pytest.raises(AffectflowError, match="A run is at work"):
        prune(workspace)
    assert scratch.exists()
    (workspace.locks / "left-by-a-kill").touch()
    prune(workspace)
    assert not scratch.parent.exists()


@pytest.mark.parametrize(("inside", "is_copy"), [(".dvc/tmp/exps/a", True), ("studies/ws", False)])
def test_only_an_experiment_s_copy_takes_dvc_s_root_for_its_home(tmp_path, monkeypatch, inside, is_copy):
    (tmp_path / inside).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / inside)
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert Workspace.current().home == (tmp_path if is_copy else tmp_path / inside)


def test_params_saved_by_windows_mean_the_same(folder, fresh):
    text = (folder / "params.yaml").read_text()
    (folder / "params.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Workspace(folder, folder).params == Workspace(fresh, fresh).params


def test_absent_media_stops_the_run_before_any_file_is_read(folder):
    for path in sorted((folder / "raw/demo").glob("*.mp4"))[:4]:
        path.unlink()
    with pytest.raises(AffectflowError, match=r"4 of 60 rows .* media file is absent"):
        manifest.run(Workspace(folder, folder), "demo")
    set_params(folder, {"streams.audio": "none", "streams.vision": "none"})
    manifest.run(Workspace(folder, folder), "demo")
    assert (folder / "data/demo/manifest.parquet").exists()


def test_init_overwrites_nothing_and_leaves_nothing_after_a_mistake(folder, tmp_path):
    (folder / "params.yaml").write_text("mine")
    with pytest.raises(AffectflowError, match="already has"):
        create_workspace(folder, [], [])
    assert (folder / "params.yaml").read_text() == "mine"
    for corpora, methods in [(["mosi"], []), ([f"mosi={tmp_path / 'absent'}"], []), ([], ["unknown"])]:
        with pytest.raises(AffectflowError):
            create_workspace(tmp_path / "new", corpora, methods)
    assert not (tmp_path / "new").exists()
    (tmp_path / "paper/report").mkdir(parents=True)
    with pytest.raises(AffectflowError, match="already has report"):
        create_workspace(tmp_path / "paper", [], [])


def test_the_repository_is_the_demo_workspace_that_init_makes(fresh):
    assert (REPOSITORY / "dvc.yaml").read_text() == (fresh / "dvc.yaml").read_text()
    params = (fresh / "params.yaml").read_text().replace(create.DEMO_ROOT, "pipeline/demo/corpus")
    assert (REPOSITORY / "params.yaml").read_text() == params


def test_labels_that_cannot_be_learnt_stop_a_run_before_extraction_unless_it_trains_nothing(folder):
    table = folder / "raw/demo/labels.csv"
    pd.read_csv(table).assign(label=0.5).to_csv(table, index=False)
    for start in (check_workspace, partial(manifest.run, corpus="demo")):
        with pytest.raises(AffectflowError, match=r"Every training row has the label 0\.5"):
            start(Workspace(folder, folder))
    assert "demo: 60 rows" in affectflow(folder, "run", "manifest")
