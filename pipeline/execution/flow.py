"""The Prefect flow that extracts batches: one task each, here or on a Dask cluster."""

from collections.abc import Callable, Mapping, Sequence

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import as_completed
from prefect.task_runners import ThreadPoolTaskRunner

from affectflow.pipeline.execution.cluster import dask_runner, secrets_withheld
from affectflow.pipeline.execution.pool import pool_for
from affectflow.pipeline.execution.work import Done, Work
from affectflow.records import Clip

# Prefect sends a flow's parameters to its server and with every Dask task, so the flow is given only a key.
_requests: dict[str, tuple[Work, Sequence[Mapping[str, Clip]], Callable[[Done], None], bool]] = {}


class Batch:
    """No dataclass, because Prefect would search every field of one for futures."""

    def __init__(self, work: Work, clips: Mapping[str, Clip]) -> None:
        self.work, self.clips = work, clips


@task(cache_policy=NO_CACHE, persist_result=False)
def extract_batch(batch: Batch) -> Done:
    return pool_for(batch.work).extract(batch.clips)


def run_flow(
    work: Work,
    batches: Sequence[Mapping[str, Clip]],
    finished: Callable[[Done], None],
    *,
    more_to_come: bool = False,
) -> None:
    extract = flow(
        name="affectflow-extract",
        flow_run_name=work.job.name,
        task_runner=dask_runner() or ThreadPoolTaskRunner(pool_for(work).size),
        persist_result=False,
    )(_extract)
    _requests[work.token] = work, batches, finished, more_to_come
    extract(work.token)


def _extract(token: str) -> None:
    work, batches, finished, more_to_come = _requests.pop(token)
    try:
        with secrets_withheld():
            futures = [extract_batch.submit(Batch(work, clips)) for clips in batches]
        for future in as_completed(futures):
            finished(future.result())
        if more_to_come:
            pool_for(work).retire()
    finally:
        pool_for(work).close()
