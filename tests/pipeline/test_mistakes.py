"""The usual mistakes each get a line or two that say what to do."""

import shutil

import pytest

from affectflow.errors import AffectflowError
from affectflow.pipeline.scaffold import create
from affectflow.pipeline.scaffold.create import create_workspace
from affectflow.pipeline.sources import source_digest
from affectflow.pipeline.stages import manifest
from affectflow.pipeline.stages.fingerprint import fingerprints
from affectflow.pipeline.workspace import Workspace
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
        ({"streams.audio": "egemap"}, "Did you mean 'egemaps'"),
        ({"streams.audio": "facemesh"}, "streams.audio is 'facemesh', but that extractor gives vision"),
        ({"streams": dict.fromkeys(["text", "audio", "vision"], "none")}, "every stream is `none`"),
        ({"extractors.covarep.quirk": True}, "extractors.covarep.quirk: unknown key"),
        ({"methods.self_mm.kind": "selfmm"}, "Unknown method 'selfmm'. Did you mean 'self_mm'"),
        ({"methods.self_mm.epochs": 0}, "methods.self_mm.epochs"),
        ({"methods": {"a; b": {"kind": "lmf"}}}, "a; b"),
        ({"methods.lmf": {"kind": "absent_module:Mine"}}, "Cannot load the method"),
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


def test_broken_yaml_is_named_by_line_with_no_traceback(folder):
    (folder / "params.yaml").write_text("corpora: {}\nstreams:\n\ttext: bert\n")
    output = affectflow(folder, "run", status=1)
    assert output.startswith("Error: params.yaml, line 3")
    assert len(output.splitlines()) == 1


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


def test_source_counts_with_what_it_imports_and_without_its_comments(tmp_path, monkeypatch):
    def digest(name, top, helper):
        folder = tmp_path / name
        folder.mkdir()
        (folder / "mine.py").write_text(top)
        (folder / "helper.py").write_text(helper)
        monkeypatch.syspath_prepend(folder)
        return source_digest("mine")

    lazy = "def run():\n    from helper import x\n"
    first = digest("a", lazy, "x = 1")
    assert digest("b", f"# a comment\n{lazy}", "x  =  1") == first
    assert digest("c", lazy, "x = 2") != first
