import os

import pytest

from affectflow.errors import AffectflowError
from affectflow.features.text.hf_text import HfText
from affectflow.features.timing.hmm.aligner import HmmAligner
from affectflow.pipeline.execution.chunks import needs_of
from affectflow.pipeline.execution.resources import Machine, Needs, plan_workers


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("AFFECTFLOW_WORKERS", "AFFECTFLOW_DEVICE"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("extractor", "chunks", "machine", "workers", "threads"),
    [
        (HmmAligner, 99, Machine(16, 64), 16, "1"),
        (HmmAligner, 3, Machine(16, 64), 3, "1"),
        (HmmAligner, 99, Machine(16, 3.2), 2, "1"),
        (HmmAligner, 99, Machine(16, 64, ("0",)), 16, "1"),
        (HfText, 99, Machine(16, 64), 4, "4"),
        (HfText, 99, Machine(16, 0.1), 1, "16"),
        (HfText, 99, Machine(16, 64, ("0", "1")), 2, "8"),
    ],
)
def test_workers_fit_the_cores_the_memory_and_the_gpus(extractor, chunks, machine, workers, threads):
    plan = plan_workers(needs_of(extractor, chunks), machine)
    assert [worker["OMP_NUM_THREADS"] for worker in plan] == [threads] * workers


def test_each_worker_gets_one_of_the_visible_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    machine = Machine(8, 64, Machine.here().gpus)
    assert [worker["CUDA_VISIBLE_DEVICES"] for worker in plan_workers(needs_of(HfText, 9), machine)] == [
        "2",
        "5",
    ]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_cores_are_those_that_the_process_may_run_on():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert Machine.here().cores == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_a_senseless_worker_count_is_refused(monkeypatch):
    monkeypatch.setenv("AFFECTFLOW_WORKERS", "0")
    with pytest.raises(AffectflowError, match="AFFECTFLOW_WORKERS"):
        plan_workers(needs_of(HfText, 9), Machine(2, 8))


@pytest.mark.parametrize(("device", "workers"), [("cuda:1", 1), ("cuda:0", 1), ("", 2), ("cpu", 16)])
def test_a_named_gpu_gets_one_worker_which_sees_it_under_that_name(monkeypatch, device, workers):
    monkeypatch.setenv("AFFECTFLOW_DEVICE", device)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    machine = Machine(64, 512, Machine.here().gpus)
    plan = plan_workers(needs_of(HfText, 99), machine)
    assert len(plan) == workers
    assert ("CUDA_VISIBLE_DEVICES" in plan[0]) == (device == "")
    assert len(plan_workers(needs_of(HmmAligner, 99), machine)) == 64


@pytest.mark.parametrize(("threads", "workers", "each"), [(1, 6, "1"), (4, 1, "4"), (16, 1, "6")])
def test_a_fit_has_the_same_threads_however_many_run_beside_it(monkeypatch, threads, workers, each):
    def planned(fits):
        return [
            worker["OMP_NUM_THREADS"]
            for worker in plan_workers(Needs(True, 1, fits, threads), Machine(6, 64))
        ]

    assert (planned(1), planned(99)) == ([each], [each] * workers)
    monkeypatch.setenv("AFFECTFLOW_WORKERS", "3")
    assert planned(99) == [each] * 3


def test_each_gpu_gets_one_fit_at_a_time():
    plan = plan_workers(Needs(True, 1, 99, 1), Machine(64, 512, ("0", "1", "2")))
    assert [worker["CUDA_VISIBLE_DEVICES"] for worker in plan] == ["0", "1", "2"]
