"""Kills, Ctrl-C and a Dask cluster, through the real commands."""

import os
import shutil
import signal
import socket
import sqlite3
from contextlib import ExitStack, closing

import pytest

from affectflow.pipeline.workspace.git import with_identity
from tests.builders.cluster import dask_cluster
from tests.builders.toy import descendants, started, toy_workspace, visits, wait_for
from tests.builders.workspace import affectflow, command, extracted, set_params, stages_run, store_bytes


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """A new workspace, and the store that a copy of it built."""
    workspace = toy_workspace(tmp_path_factory.mktemp("toy"))
    built = shutil.copytree(workspace, workspace.with_name("built"))
    affectflow(built, "run", "align")
    return workspace, store_bytes(built)


@pytest.fixture
def workspace(undisturbed, tmp_path):
    return shutil.copytree(undisturbed[0], tmp_path / "ws")


@pytest.mark.parametrize(
    ("program", "stop"),
    [
        (["affectflow", "run"], lambda pid: os.kill(pid, signal.SIGKILL)),
        (["affectflow", "run"], lambda pid: os.killpg(pid, signal.SIGINT)),
        (["dvc", "repro"], lambda pid: os.killpg(pid, signal.SIGKILL)),
    ],
    ids=["kill the command alone", "ctrl-c", "kill dvc and its stage"],
)
def test_a_stopped_run_leaves_nothing_running_and_resumes_to_the_same_store(
    workspace, undisturbed, program, stop
):
    (workspace / "faults/c07").write_text("wait")
    with started(workspace, *program, "align", AFFECTFLOW_WORKERS="1", PREFECT_API_URL="") as process:
        wait_for(lambda: "c07" in visits(workspace))
        stop(process.pid)
        assert process.wait(60) != 0
        wait_for(lambda: not descendants(process.log), 30)
        assert "Traceback" not in process.log.read_text()
    (workspace / "faults/c07").unlink()
    (workspace / "visits").unlink()
    (workspace / ".dvc/tmp/rwlock").write_text("")  # As a kill in the middle of DVC's rewrite leaves it.
    affectflow(workspace, "run", "align")
    assert sorted(visits(workspace)) == ["c06", "c07", "c08", "c09", "c10", "c11"]
    assert store_bytes(workspace) == undisturbed[1]


@pytest.mark.long
def test_a_dask_cluster_that_loses_a_worker_builds_the_same_store(workspace, undisturbed):
    (workspace / "faults/c05").write_text("wait")
    with ExitStack() as stack:
        address, workers = stack.enter_context(dask_cluster(workspace, 2))
        run = stack.enter_context(
            started(workspace, "affectflow", "run", "align", AFFECTFLOW_DASK_SCHEDULER=address)
        )

        wait_for(lambda: "c05" in visits(workspace) or run.poll() is not None)
        assert run.poll() is None, run.log.read_text()
        pid = int(dict(line.split() for line in (workspace / "visits").read_text().splitlines())["c05"])
        (victim,) = (
            worker for worker in workers if pid in [process.pid for process in descendants(worker.log)]
        )
        victim.kill()
        wait_for(lambda: not descendants(victim.log), 30)
        (workspace / "faults/c05").unlink()
        assert run.wait(240) == 0, run.log.read_text()
    assert visits(workspace).count("c05") == 2
    assert store_bytes(workspace) == undisturbed[1]
    assert "Running stage 'extract" not in command(workspace, "dvc", "repro", "align")


@pytest.mark.parametrize(
    "program", [["affectflow", "run"], pytest.param(["dvc", "repro"], marks=pytest.mark.long)]
)
def test_prefect_s_own_record_has_every_flow_and_task_finished(workspace, tmp_path, program):
    """It is in a database of our own. The user's holds their secrets, and is never opened."""
    theirs = {
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{tmp_path}/theirs.db",
    }
    output = command(workspace, *program, "align", PREFECT_API_URL="", XDG_STATE_HOME=str(tmp_path), **theirs)
    assert "Traceback" not in output
    [ours] = tmp_path.rglob("*.db")
    assert ours.parent.parent == tmp_path / "affectflow"
    assert ours.parent.stat().st_mode & 0o777 == 0o700
    with closing(sqlite3.connect(ours)) as database:
        for table, count in (("flow_run", 1), ("task_run", 6)):
            assert database.execute(f"SELECT state_type FROM {table}").fetchall() == [("COMPLETED",)] * count


def test_a_stage_s_own_settings_reach_its_flow(workspace):
    stages = workspace / "dvc.yaml"
    command = "affectflow stage extract"
    stages.write_text(stages.read_text().replace(command, f"AFFECTFLOW_TIME_LIMIT=soon {command}"))
    assert "AFFECTFLOW_TIME_LIMIT must be a whole number" in affectflow(
        workspace, "run", "align", status=None
    )


def test_a_prefect_server_that_does_not_answer_is_named(workspace):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/api"
        output = affectflow(workspace, "run", "align", status=None, PREFECT_API_URL=url)
    assert f"No Prefect server answers at {url}" in output
    assert "Traceback" not in output


def test_the_next_run_tries_a_crashed_clip_again(workspace, undisturbed):
    set_params(workspace, {"corpora.table.max_missing": 0.1})
    (workspace / "faults/c03").write_text("killed")
    assert "1 failed and will be tried again" in affectflow(workspace, "run", "align")
    assert store_bytes(workspace) != undisturbed[1]
    (workspace / "faults/c03").unlink()
    assert extracted(affectflow(workspace, "run", "align")) == {"level": 1}
    assert store_bytes(workspace) == undisturbed[1]
    assert stages_run(affectflow(workspace, "run", "align")) == {"fingerprint"}


def test_an_experiment_in_a_temporary_copy_uses_the_workspace_s_own_code_and_cache(workspace):
    affectflow(workspace, "run", "align")
    identity = {key: value for key, value in with_identity(workspace).items() if key.startswith("GIT_")}
    output = command(
        workspace, "dvc", "exp", "run", "--temp", "-S", "++corpora.table.split=grouped", "align", **identity
    )
    assert "align@table" in stages_run(output)
    assert len(visits(workspace)) == 12
