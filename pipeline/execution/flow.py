"""The Prefect flow of a stage: one task for each chunk of clips or fit, here or on a Dask cluster."""

from collections.abc import Iterable, Sequence
from queue import SimpleQueue
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import ThreadPoolTaskRunner

from affectflow.pipeline.execution.cluster import dask_runner, secrets_withheld
from affectflow.pipeline.execution.pool import pool_for
from affectflow.pipeline.execution.work import Finished, UnitFailed, Work

# Prefect sends a flow's parameters to its server and with every Dask task, so the flow is given only a key.
_requests: dict[str, tuple[Work, Sequence[Any], Finished, bool]] = {}


class Order:
    """No dataclass, because Prefect would search every field of one for futures."""

    def __init__(self, work: Work, unit: Any) -> None:
        self.work, self.unit, self.title = work, unit, work.title(unit)


@task(cache_policy=NO_CACHE, persist_result=False, task_run_name="{order.title}")
def perform(order: Order) -> Any:
    return pool_for(order.work).perform(order.unit)


def run_flow(work: Work, units: Sequence[Any], finished: Finished, *, more_to_come: bool = False) -> None:
    run = flow(
        name=work.flow,
        flow_run_name=work.name,
        task_runner=dask_runner() or ThreadPoolTaskRunner(pool_for(work).size),
        persist_result=False,
    )(_run)
    _requests[work.token] = work, units, finished, more_to_come
    run(work.token)


def _run(token: str) -> None:
    work, first, finished, more_to_come = _requests.pop(token)
    ended: SimpleQueue[Any] = SimpleQueue()
    running = set()

    def submit(units: Iterable[Any]) -> None:
        with secrets_withheld():
            for unit in units:
                running.add(future := perform.submit(Order(work, unit)))
                future.add_done_callback(ended.put)

    try:
        submit(first)
        while running:
            running.remove(future := ended.get())
            try:
                answer = future.result()
            except UnitFailed as failure:
                answer = failure
            submit(finished(answer) or ())
        if more_to_come:
            pool_for(work).retire()
    finally:
        pool_for(work).close()
