"""A real Dask cluster on loopback."""

import json
from contextlib import ExitStack, contextmanager

from tests.builders.toy import started, wait_for

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def dask_cluster(folder, count, protocol="tcp", **settings):
    """Gives the scheduler's address and the workers' processes."""
    about, shared = folder.parent / "scheduler.json", [*LOOPBACK, "--protocol", protocol]
    with ExitStack() as stack:
        scheduler = ["dask", "scheduler", "--port", "0", "--scheduler-file", about, *shared]
        stack.enter_context(started(folder, *scheduler, log="scheduler", **settings))
        address = json.loads(wait_for(lambda: about.exists() and about.read_text()))["address"]
        worker = ["dask", "worker", address, "--nthreads", "1", "--no-nanny", *shared]
        workers = [
            stack.enter_context(started(folder, *worker, log=f"worker{n}", **settings)) for n in range(count)
        ]
        wait_for(lambda: all("Registered to" in worker.log.read_text() for worker in workers))
        yield address, workers
