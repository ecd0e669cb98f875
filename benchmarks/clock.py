"""The CPU time of a command and of every process that descends from it. Linux only."""

import ctypes
import os
import resource
import subprocess
import sysconfig
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    output: str


def measure(command: Sequence[str | Path], folder: Path, **settings: str) -> Cost:
    # Orphans become this process's children, so that their time counts though nobody waited for them.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    cpu, wall = _children_cpu(), time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env={**os.environ, "PATH": path, **settings}, capture_output=True, text=True
    )
    wall = time.perf_counter() - wall
    with suppress(ChildProcessError):
        while True:
            os.wait()
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    return Cost(_children_cpu() - cpu, wall, done.stdout)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
