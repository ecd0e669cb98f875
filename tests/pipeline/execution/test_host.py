"""A stage's flow, run by the command that started it."""

import os
import sys
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client

import pytest

from affectflow.errors import AffectflowError
from affectflow.files import file_digest
from affectflow.pipeline.execution.host import HOST, hosting
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.rows import extract_rows
from affectflow.records import Clip, Media
from tests.builders.toy import add_clip, level, visits, write_extractor

COUNT = 8


@pytest.fixture
def run(tmp_path, monkeypatch):
    write_extractor(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("AFFECTFLOW_WORKERS", "1")
    paths = [add_clip(tmp_path / "corpus", number) for number in range(COUNT)]
    clips = [Clip(audio=Media(str(path), digest=file_digest(path))) for path in paths]
    with hosting():
        yield lambda watch=None: extract_rows(Job.create("level", "toy:Level", {}), clips, tmp_path, watch)
    assert HOST not in os.environ
    sys.modules.pop("toy", None)


def test_a_caller_without_the_key_is_refused_and_the_host_goes_on(run):
    with pytest.raises(AuthenticationError):
        Client(("127.0.0.1", int(os.environ[HOST].partition(":")[0])), authkey=b"another run's")
    assert [row.values[0, 0] for row in run()] == pytest.approx(list(map(level, range(COUNT))), abs=1e-4)


def test_a_stage_that_raises_stops_its_flow_and_the_next_resumes(run, tmp_path):
    def watch(problems):
        if problems:
            raise AffectflowError("too many")

    (tmp_path / "faults/c05").write_text("wait")
    with pytest.raises(AffectflowError, match=r"^too many$"):
        run(watch)
    (tmp_path / "faults/c05").unlink()
    assert len(list(run())) == COUNT
    assert visits(tmp_path).count("c00") == 1


def test_a_worker_s_error_reaches_the_stage(run, tmp_path):
    (tmp_path / "faults/c02").write_text("mount")
    with pytest.raises(AffectflowError, match="Input/output error"):
        run()
