"""A short `params.yaml`: what it leaves out can be seen, and can be set."""

import pytest

from affectflow.errors import AffectflowError
from affectflow.pipeline.commands.init.create import create_workspace
from affectflow.pipeline.commands.options import resolved_params
from affectflow.pipeline.workspace.git import with_identity
from affectflow.pipeline.workspace.methods import resolved_options
from affectflow.pipeline.workspace.params import read_params
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.pipeline.workspace.yaml_files import editable, read_yaml
from tests.builders.corpora import mosei_cmu, mosi_cmu
from tests.builders.workspace import affectflow, command, set_params


@pytest.fixture
def folder(tmp_path):
    create_workspace(tmp_path / "ws", [], ["late_fusion"])
    return tmp_path / "ws"


def test_init_writes_no_default_and_check_prints_them_as_params(folder):
    assert read_yaml(folder / "params.yaml")["methods"] == {"late_fusion": {"kind": "late_fusion"}}
    printed = affectflow(folder, "check", "--options")
    values = editable(printed)
    assert values["corpora"]["demo"]["max_missing"] == 0.05
    assert list(values["extractors"]) == ["bert", "egemaps", "facemesh"]
    assert (values["extractors"]["bert"]["layer"], values["timing"]["aligner"]) == (-1, "hmm")
    assert (values["methods"]["late_fusion"]["epochs"], values["train"]["streams"]) == (40, "words")
    (folder / "params.yaml").write_text(printed)
    assert editable(resolved_params(Workspace(folder, folder))) == values


def test_printed_options_still_follow_each_corpus(tmp_path):
    mosi_cmu(tmp_path / "a")
    mosei_cmu(tmp_path / "b")
    corpora = [f"mosi={tmp_path / 'a'}", f"mosei={tmp_path / 'b'}"]
    create_workspace(folder := tmp_path / "ws", corpora, ["self_mm"])
    set_params(folder, {"corpora.mosei.split": "grouped", "corpora.mosei.folds": 3})
    before = Workspace(folder, folder)
    printed = resolved_params(before)
    assert "batch_size: null  # mosi: 16, mosei: 32\n" in printed
    (folder / "params.yaml").write_text(printed)
    for reader in ("mosi", "mosei"):
        after = resolved_options(read_params(folder / "params.yaml"), "self_mm", reader)
        assert after == resolved_options(before.params, "self_mm", reader)


def test_an_empty_section_takes_its_defaults_and_an_absent_one_is_named(folder):
    path = folder / "params.yaml"
    text, before = path.read_text(), read_params(path)
    path.write_text(text.replace("timing: {}", "timing:").replace("none: {}", "none:"))
    assert read_params(path) == before
    set_params(folder, {"timing.aligner": "ctc", "corpora.demo.columns.speaker": "Who"})
    assert read_params(path).timing.aligner == "ctc"
    assert read_params(path).corpora["demo"].options["columns"] == {"speaker": "Who"}
    path.write_text(text.replace("timing: {}", ""))
    with pytest.raises(AffectflowError, match=r"write `timing: {}`"):
        read_params(path)


def test_dvc_sets_a_key_that_is_not_written_with_two_plus_signs(folder):
    changes = ["streams.audio=covarep", "++methods.late_fusion.epochs=5", "++timing.aligner=ctc"]
    with (folder / "dvc.yaml").open("a") as file:
        file.write("  quick: {cmd: echo}\n")
    options = [f"--set-param={change}" for change in changes]
    command(folder, "dvc", "exp", "run", "quick", *options, **with_identity(folder))
    params = read_params(folder / "params.yaml")
    assert (params.streams.audio, params.timing.aligner) == ("covarep", "ctc")
    assert params.methods["late_fusion"].options == {"epochs": 5}
