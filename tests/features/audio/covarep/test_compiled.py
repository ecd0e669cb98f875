import os
import subprocess
import sys
from pathlib import Path

from affectflow.features.audio import covarep

USE_A_KERNEL = """
import numpy as np
from affectflow.features.audio.covarep.prediction import _overlap_add, residual
assert np.abs(residual(np.sin(np.arange(999.0)), 4)).max() == 1
print(len(_overlap_add.stats.cache_hits))
"""


def worker(cache):
    return subprocess.Popen(
        [sys.executable, "-c", USE_A_KERNEL],
        env={**os.environ, "NUMBA_CACHE_DIR": str(cache)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def test_of_two_workers_one_compiles_and_the_other_loads_from_outside_the_package(tmp_path):
    workers = [worker(tmp_path), worker(tmp_path)]
    assert sorted(process.communicate()[0].strip() for process in workers) == ["0", "1"]
    assert list(tmp_path.rglob("*.nbc"))
    assert not list(Path(covarep.__file__).parent.rglob("*.nbc"))


def test_a_cache_that_cannot_be_written_costs_only_a_warning(tmp_path):
    (tmp_path / "file").touch()
    hits, warning = worker(tmp_path / "file").communicate()
    assert hits.strip() == "0"
    assert "compiled on every run" in warning
