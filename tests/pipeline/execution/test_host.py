"""A stage's flow, run by the command that started it."""

import gc
import os
import shutil
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path

import pytest

from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.host import HOST, _call, announce_flow, hosting
from tests.builders.toy import visits


@pytest.fixture(autouse=True)
def host():
    with hosting():
        yield
    assert HOST not in os.environ


def test_a_caller_without_the_key_is_refused_and_the_host_goes_on(run, levels):
    with pytest.raises(AuthenticationError):
        Client(("127.0.0.1", int(os.environ[HOST].partition(":")[0])), authkey=b"another run's")
    assert run() == levels


def test_a_flow_runs_after_one_that_was_announced_and_never_came(run, levels):
    announce_flow()
    assert run() == levels


def test_a_stage_that_raises_stops_its_flow_and_the_next_resumes(run, levels, tmp_path):
    def watch(problems):
        if problems:
            raise AffectflowError("too many")

    (tmp_path / "faults/c05").write_text("wait")
    with pytest.raises(AffectflowError, match=r"^too many$"):
        run(watch)
    (tmp_path / "faults/c05").unlink()
    assert run() == levels
    assert visits(tmp_path).count("c00") == 1


def test_a_worker_s_error_reaches_the_stage(run, tmp_path):
    (tmp_path / "faults/c02").write_text("mount")
    with pytest.raises(AffectflowError, match="Input/output error"):
        run()


def test_a_stage_that_is_killed_while_it_sends_does_not_end_the_host(run, levels):
    with _call(os.environ[HOST]) as stage:
        os.write(stage.fileno(), (1000).to_bytes(4) + b"cut off")
    assert run() == levels


def test_finished_flows_leave_no_pipe_open(run, tmp_path):
    def pipes():
        return sum(str(link.resolve().name).startswith("pipe:") for link in Path("/proc/self/fd").iterdir())

    counts = []
    for _ in range(2):
        run()
        shutil.rmtree(tmp_path / "rows")
        gc.collect()
        counts.append(pipes())
    assert counts[0] == counts[1]
