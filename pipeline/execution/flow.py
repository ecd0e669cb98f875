"""The Prefect flow that extracts batches: one task each, here or on a Dask cluster."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any
from uuid import uuid4

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import as_completed
from prefect.task_runners import ThreadPoolTaskRunner

from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.pool import Pool
from affectflow.pipeline.execution.resources import Machine, plan_workers
from affectflow.pipeline.execution.server import connected
from affectflow.pipeline.execution.worker import Done, Place
from affectflow.records import Clip

DASK_SCHEDULER = "AFFECTFLOW_DASK_SCHEDULER"

_pools: dict[str, Pool] = {}
_pools_lock = Lock()
# Prefect sends a flow's parameters to its server and with every Dask task, so the flow is given only a key.
_requests: dict[str, tuple["Work", Sequence[Mapping[str, Clip]], Callable[[Done], None]]] = {}


@dataclass(frozen=True)
class Work:
    """What all batches of a flow share."""

    job: Job
    folder: Path
    batches: int
    place: Place = field(default_factory=Place)
    token: str = field(default_factory=lambda: uuid4().hex)

    def plan(self) -> list[dict[str, str]]:
        self.place.make_importable()
        return plan_workers(self.job.extractor, self.batches, Machine.here())


class Batch:
    """No dataclass, because Prefect would search every field of one for futures."""

    def __init__(self, work: Work, clips: Mapping[str, Clip]) -> None:
        self.work, self.clips = work, clips


@task(cache_policy=NO_CACHE, persist_result=False)
def extract_batch(batch: Batch) -> Done:
    return pool_for(batch.work).extract(batch.work.folder, batch.clips)


def pool_for(work: Work) -> Pool:
    """This process's workers: the stage's own, or on a cluster those of one Dask worker."""
    with _pools_lock:
        if work.token not in _pools:
            _pools[work.token] = Pool(work.job, work.plan(), work.place)
        return _pools[work.token]


def run_flow(
    job: Job, folder: Path, batches: Sequence[Mapping[str, Clip]], finished: Callable[[Done], None]
) -> None:
    """`finished` is called as each batch ends, and may stop the flow by raising."""
    work = Work(job, folder, len(batches))
    extract = flow(
        name="affectflow-extract", flow_run_name=job.name, task_runner=_runner(work), persist_result=False
    )(_extract)
    _requests[work.token] = work, batches, finished
    with connected():
        extract(work.token)


def _extract(token: str) -> None:
    work, batches, finished = _requests.pop(token)
    try:
        futures = [extract_batch.submit(Batch(work, clips)) for clips in batches]
        for future in as_completed(futures):
            finished(future.result())
    finally:
        pool_for(work).close()


def _runner(work: Work) -> Any:
    if not (address := os.environ.get(DASK_SCHEDULER)):
        return ThreadPoolTaskRunner(len(work.plan()))
    try:
        from distributed import Client
        from prefect_dask import DaskTaskRunner

        Client(address, set_as_default=False).close()
    except ImportError:
        raise AffectflowError(f"{DASK_SCHEDULER} needs affectflow's `dask` extra. Install it.") from None
    except (OSError, ValueError):
        raise AffectflowError(
            f"No Dask scheduler answers at {address}, which {DASK_SCHEDULER} names."
        ) from None
    return DaskTaskRunner(address=address)
