"""The wall time of ten small fits on one worker, on two, and on a Dask cluster of two.

python -m benchmarks.fits DATA [--rounds N] [--method KIND]
"""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from tests.builders.cluster import dask_cluster
from tests.builders.fits import digests
from tests.builders.mosi_features import mosi_workspace
from tests.builders.toy import wait_for
from tests.builders.workspace import affectflow, set_params

FITS = 10


@dataclass(frozen=True)
class Timed:
    whole: float
    started: float
    """The seconds from when the first fit began."""
    results: dict[str, str]


def timed(built: Path, route: str) -> Timed:
    """`affectflow run train` from an empty fit cache."""
    with TemporaryDirectory() as scratch, ExitStack() as stack, ThreadPoolExecutor() as threads:
        workspace, variables = shutil.copytree(built, Path(scratch, "ws")), {"AFFECTFLOW_WORKERS": route}
        if route == "dask":
            variables = {"AFFECTFLOW_DASK_SCHEDULER": stack.enter_context(dask_cluster(workspace, 2))[0]}
        began, command = (
            time.perf_counter(),
            threads.submit(affectflow, workspace, "run", "train", **variables),
        )
        wait_for(lambda: command.done() or (workspace / ".affectflow/fits").exists())
        first = time.perf_counter()
        command.result()
        ended = time.perf_counter()
        return Timed(ended - began, ended - first, digests(workspace, "results/**/*"))


def main(data: Path, rounds: int = 3, method: str = "lmf") -> None:
    with TemporaryDirectory() as scratch:
        built = mosi_workspace(Path(scratch), data.resolve(), method)
        set_params(built, {"train.seeds": list(range(FITS))})
        affectflow(built, "run", "align")
        runs = [{route: timed(built, route) for route in ("1", "2", "dask")} for _ in range(rounds)]
    for route, span in product(runs[0], ("whole", "started")):
        pairs = [(getattr(run["1"], span), getattr(run[route], span)) for run in runs]
        print(f"Workers {route}, {span}:", ", ".join(f"{own:.1f} s ({one / own:.2f}x)" for one, own in pairs))
    print(
        "The same results:",
        all(each.results == runs[0]["1"].results for run in runs for each in run.values()),
    )


if __name__ == "__main__":
    typer.run(main)
