"""What `dvc repro`, `run`, `ablate` and `prune` do with fits, through the real commands."""

import os
import shutil
import signal

import pandas as pd
import pytest

from tests.builders.fits import METHOD, digests, fits_trained
from tests.builders.toy import descendants, started, toy_workspace, wait_for
from tests.builders.workspace import affectflow, command, extracted, set_params, stages_run

THREE = {kind: {"kind": kind, "epochs": 2} for kind in ("late_fusion", "lmf", "tfn")}
COMMANDS = {
    "run": lambda folder: affectflow(folder, "run"),
    "dvc repro": lambda folder: command(folder, "dvc", "repro"),
    "ablate": lambda folder: affectflow(folder, "ablate", "methods.lmf.epochs=2"),
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = toy_workspace(tmp_path_factory.mktemp("toy"))
    set_params(folder, {"methods": THREE})
    assert fits_trained(affectflow(folder, "run")) == dict.fromkeys(THREE, 1)
    return folder


@pytest.fixture
def workspace(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "ws")


def fits(workspace):
    return len(list(workspace.glob(".affectflow/fits/*/model.safetensors")))


@pytest.mark.long
@pytest.mark.parametrize("name", COMMANDS)
def test_each_change_trains_only_what_is_new(workspace, name):
    def trained_after(changes):
        set_params(workspace, changes)
        output = COMMANDS[name](workspace)
        assert not any(extracted(output).values())
        return fits_trained(output)

    assert trained_after({"train.seeds": [0, 1]}) == dict.fromkeys(THREE, 1)
    (params := workspace / "params.yaml").write_text(f"# A comment.\n{params.read_text()}")
    more = {"kind": "lmf", "epochs": 1}
    assert trained_after({"train.protocols": ["P4"], "methods.more": more, "methods.tfn.dropout": 0.1}) == {
        "more": 2,
        "tfn": 2,
    }
    # DVC has no record of these params, so only the fit cache can spare the training.
    assert trained_after({"train.seeds": [1], "methods.tfn.dropout": 0.2}) == {}
    assert fits(workspace) == 10


@pytest.mark.long
def test_prune_keeps_what_the_params_need_and_of_other_trials_only_the_outcome(workspace):
    search = {"kind": "lmf", "epochs": 2, "search": {"rank": [1, 2, 3]}, "trials": 2}
    set_params(workspace, {"methods": {"lmf": search, "same": {"kind": "lmf", "options_from": "lmf"}}})
    assert fits_trained(affectflow(workspace, "run")) == {"lmf": 2}
    assert (workspace / "report/tables/table-trials-lmf.csv").exists()
    (workspace / ".affectflow/streams/left-by-a-kill").mkdir()
    affectflow(workspace, "prune")
    assert fits(workspace) == 1
    assert not list(workspace.glob(".affectflow/streams/*"))
    set_params(workspace, {"methods.lmf.trials": 3})
    assert "has yet to choose" in affectflow(workspace, "prune")
    assert "that entry searches it" in affectflow(workspace, "ablate", "methods.lmf.rank=1,2", status=1)
    assert fits(workspace) == 1
    output = affectflow(workspace, "run", "train")
    assert fits_trained(output) == {"lmf": 1}
    assert "train@table-same" in stages_run(output)


@pytest.mark.long
def test_a_killed_run_leaves_nothing_running_and_its_fit_goes_on_from_its_last_epoch(workspace, tmp_path):
    def epochs(folder):
        log = folder / "epochs"
        return [int(line.split()[1]) for line in log.read_text().splitlines()] if log.exists() else []

    (workspace / "moody.py").write_text(METHOD)
    set_params(workspace, {"methods": {"moody": {"kind": "moody:Moody", "epochs": 5, "pause": 1.1}}})
    undisturbed = shutil.copytree(workspace, tmp_path / "undisturbed")
    with started(workspace, "affectflow", "run", "train") as process:
        wait_for(lambda: 3 in epochs(workspace))
        os.kill(process.pid, signal.SIGKILL)
        wait_for(lambda: not descendants(process.log), 30)
    before = epochs(workspace)
    for folder in (workspace, undisturbed):
        affectflow(folder, "run", "train")
    assert not list(workspace.glob(".affectflow/streams/*"))
    assert epochs(workspace)[len(before) :] == list(range(before[-1], 6))
    assert digests(workspace, "[mr]*/table/moody/**/*") == digests(undisturbed, "[mr]*/table/moody/**/*")
    assert len(pd.read_parquet(workspace / "results/table/moody/validation.parquet")) == 3
