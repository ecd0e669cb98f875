"""A torch worker goes on to the next stage's job."""

import numpy as np
import psutil

from affectflow.features.api import run_here
from affectflow.features.text.hf_text import HfText
from affectflow.pipeline.execution.host import hosting
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.pool import COMMAND
from affectflow.pipeline.execution.rows import extract_rows
from affectflow.records import Clip
from tests.builders.store import write_text_model


def workers():
    return [child.pid for child in psutil.Process().children() if COMMAND[-1] in child.cmdline()]


def test_one_process_does_each_job_with_its_own_options_until_the_settings_change(tmp_path, monkeypatch):
    monkeypatch.setenv("AFFECTFLOW_DEVICE", "cpu")
    write_text_model(tmp_path / "model")
    clips, seen = [Clip(("good", "bad"))], []
    with hosting():
        for layer, setting in ((0, "DVC_STAGE"), (1, "DVC_STAGE"), (-1, "AFFECTFLOW_WORKERS")):
            monkeypatch.setenv(setting, str(len(seen) + 1))
            options = {"model": str(tmp_path / "model"), "layer": layer}
            (found,) = extract_rows(Job.create("text", "hf_text", options), clips, tmp_path / "rows")
            np.testing.assert_allclose(found.values, run_here(HfText, options, clips)[0].values, atol=1e-5)
            seen.append(workers())
    assert [len(pids) for pids in seen] == [1, 1, 1]
    assert seen[0] == seen[1] != seen[2]
    assert not workers()


def test_a_user_s_extractor_leaves_no_process(run, levels, tmp_path):
    source = tmp_path / "toy.py"
    source.write_text(source.read_text().replace("batch_size = 2", "uses_torch = True"))
    with hosting():
        assert run() == levels
        assert not workers()
