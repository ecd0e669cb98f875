"""Fits on real workers, here and on a Dask cluster."""

import sys

import pandas as pd
import psutil
import pytest

from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.cluster import DASK_SCHEDULER
from affectflow.pipeline.execution.host import run_hosted
from affectflow.pipeline.execution.pool import COMMAND
from tests.builders.cluster import dask_cluster
from tests.builders.fits import METHOD, Watched, digests
from tests.builders.store import make_rows, write_store

MOODY = {"kind": "moody:Moody", "epochs": 3, "batch_size": 8}
SEEDS = [0, 1, 2]


@pytest.fixture
def store(tmp_path, monkeypatch):
    (tmp_path / "moody.py").write_text(METHOD)
    monkeypatch.syspath_prepend(tmp_path)
    yield write_store(tmp_path / "store", make_rows())
    sys.modules.pop("moody", None)


def logged(folder, column):
    values = list(
        dict.fromkeys(line.split()[column] for line in (folder / "epochs").read_text().splitlines())
    )
    (folder / "epochs").unlink()
    return values


@pytest.mark.long
def test_one_worker_two_and_a_cluster_give_the_same_files_and_map_one_copy_of_the_streams(
    store, tmp_path, monkeypatch
):
    options = MOODY | {"search": {"dropout": [0.1, 0.2, 0.3]}, "pause": 0.1}
    mapped, found = set(), []

    def watch_memory(work, units, finished):
        def look(answer):
            for child in psutil.Process().children(recursive=True):
                if COMMAND[-1] in child.cmdline():
                    mapped.update(each.path for each in child.memory_maps() if "audio-words" in each.path)
            return finished(answer)

        run_hosted(work, units, look)

    def train(name, workers):
        mapped.clear()
        Watched(tmp_path / name, store)(options, seeds=SEEDS, runner=watch_memory)
        found.append(digests(tmp_path / name, "[mr]*/**/*"))
        assert (len(logged(tmp_path, 2)), len(mapped)) == (workers, 1)
        assert not list(tmp_path.glob(f"{name}/state/streams/*"))

    for count in (1, 2):
        monkeypatch.setenv("AFFECTFLOW_WORKERS", str(count))
        train(f"on{count}", count)
    (tmp_path / "dask").mkdir()
    with dask_cluster(tmp_path / "dask", 2) as (address, _):
        monkeypatch.setenv(DASK_SCHEDULER, address)
        train("cluster", 2)
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize(
    ("fault", "cause"), [("crash", "crashed: status -11"), ("bug", "moody.py.*ZeroDivisionError")]
)
def test_a_failed_fit_names_itself_and_loses_no_other(store, tmp_path, monkeypatch, fault, cause):
    expected = Watched(tmp_path / "sound", store)(MOODY, seeds=SEEDS)
    train = Watched(tmp_path, store)
    with monkeypatch.context() as patch:
        for name, value in {
            "FAULTY_SEED": logged(tmp_path, 0)[1],
            "FAULT": fault,
            "AFFECTFLOW_WORKERS": "1",
        }.items():
            patch.setenv(name, value)
        with pytest.raises(AffectflowError, match=f"(?s)^mine seed1-fold0 failed: .*{cause}"):
            train(MOODY, seeds=SEEDS, runner=run_hosted)
    assert not (tmp_path / "results").exists()
    pd.testing.assert_frame_equal(train(MOODY, seeds=SEEDS), expected, atol=1e-5)
    assert train.trained == ["seed1-fold0"]


def test_the_time_limit_for_clips_ends_no_fit_and_progress_is_shown(store, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("AFFECTFLOW_TIME_LIMIT", "1")
    monkeypatch.setattr("affectflow.progress.LOG_INTERVAL", 0)
    Watched(tmp_path, store)(MOODY | {"pause": 0.5}, runner=run_hosted)
    lines = capfd.readouterr().err.splitlines()
    assert any(line.startswith("mine seed0-fold0 train: epoch") and line.endswith("left") for line in lines)
    assert "mine: 1 trained, 0 from the cache, 1 tested" in lines
