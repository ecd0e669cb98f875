"""The wall time of extracting MOSI with two workers on two cores, against one worker on one core.

python -m benchmarks.workers DATA
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from affectflow.pipeline.execution.chunks import Extracting, make_chunks
from affectflow.pipeline.execution.flow import run_flow
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.pool import pool_for
from affectflow.pipeline.execution.server import connected
from affectflow.pipeline.stages.clips import as_clip
from affectflow.pipeline.workspace.own_files.ledger import Places
from affectflow.records import Clip
from benchmarks.clock import measure
from benchmarks.extraction import rows_with_video

KINDS = {
    "word times": "affectflow.features.timing.hmm.aligner:HmmAligner",
    "bert": "hf_text",
    "egemaps": "opensmile",
    "facemesh": "facemesh",
}


def flow_seconds(kind: str, clips: list[Clip], cache: Path) -> float:
    """The clock starts when every worker has loaded its model and extracted one clip."""
    job = Job.create("timed", kind, {})
    chunks = make_chunks(job, {str(key): job.extractor.inputs(clip) for key, clip in enumerate(clips)})
    work = Extracting.of(job, cache, len(chunks), Places(Path.cwd(), Path.cwd()))
    pool = pool_for(work)
    with ThreadPoolExecutor(pool.size) as threads:
        list(threads.map(pool.perform, [dict(list(chunks[0].items())[:1])] * pool.size))
    began = time.perf_counter()
    run_flow(work, chunks, lambda done: None)
    return time.perf_counter() - began


def time_here(data: Path) -> dict[str, float]:
    clips = [as_clip(row) for row in rows_with_video("mosi", data / "mosi")]
    with TemporaryDirectory() as folder, connected():
        flow_seconds("opensmile", clips[:4], Path(folder))  # Prefect's first flow is part of start-up.
        return {name: flow_seconds(kind, clips, Path(folder)) for name, kind in KINDS.items()}


def compare(data: Path) -> None:
    walls = []
    for count in (1, 2):
        cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))
        command = ["taskset", "-c", cores, sys.executable, "-m", "benchmarks.workers", str(data), "here"]
        seconds = json.loads(measure(command, Path.cwd(), AFFECTFLOW_WORKERS=str(count)).output)
        walls.append(seconds | {"all": sum(seconds.values())})
    for name, one in walls[0].items():
        print(f"{name}: one worker {one:.1f} s, two {walls[1][name]:.1f} s: {one / walls[1][name]:.2f}x")


if __name__ == "__main__":
    if sys.argv[2:]:
        print(json.dumps(time_here(Path(sys.argv[1]))))
    else:
        compare(Path(sys.argv[1]).resolve())
