"""How many workers this machine can carry. None of this is a tracked parameter."""

import math
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import psutil

from affectflow.errors import AffectflowError

TORCH_THREADS = 4  # per worker; more threads gain little, and more workers each hold a copy of the model
THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
# A model's steps are long beside the waking of a thread, so spinning between them would gain nothing.
QUIET_THREADS = {"TOKENIZERS_PARALLELISM": "false", "GOMP_SPINCOUNT": "300"}
CGROUP = Path("/sys/fs/cgroup")
GIGABYTE = 1e9


@dataclass(frozen=True)
class Machine:
    cores: int
    memory_gb: float
    gpus: tuple[str, ...] = ()

    @classmethod
    def here(cls) -> Machine:
        """What this process may use: its affinity, its container's limits and its visible GPUs."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        memory = psutil.virtual_memory().available
        if quota := _limit("cpu.max"):
            cores = min(cores, math.ceil(quota[0] / quota[1]))
        if allowed := _limit("memory.max"):
            memory = min(memory, allowed[0])
        return cls(cores, memory / GIGABYTE, _gpus())


@dataclass(frozen=True)
class Needs:
    """What the workers of a flow need."""

    uses_torch: bool
    memory_gb: float
    """Each."""
    most: int
    """More workers than this would have nothing to do."""
    threads: int | None = None
    """Given where results depend on it. Otherwise torch's workers share out the cores."""


def plan_workers(needs: Needs, machine: Machine) -> list[dict[str, str]]:
    """The environment of each worker."""
    device = os.environ.get("AFFECTFLOW_DEVICE") or "cuda"
    gpus = machine.gpus if needs.uses_torch and device == "cuda" else ()
    fixed = needs.threads and positive_setting("AFFECTFLOW_THREADS", min(needs.threads, machine.cores))
    if needs.uses_torch and device not in ("cuda", "cpu"):
        wanted = 1  # The worker uses a device such as `cuda:1` as it is named.
    elif fixed:
        wanted = len(gpus) or machine.cores // fixed
    else:
        wanted = len(gpus) or math.ceil(machine.cores / (TORCH_THREADS if needs.uses_torch else 1))
    fitting = max(1, min(wanted, int(machine.memory_gb // needs.memory_gb)))
    count = min(needs.most, positive_setting("AFFECTFLOW_WORKERS", fitting))
    threads = fixed or (max(1, machine.cores // count) if needs.uses_torch else 1)
    shared = dict.fromkeys(THREAD_SETTINGS, str(threads)) | QUIET_THREADS
    return [shared | ({"CUDA_VISIBLE_DEVICES": gpus[n % len(gpus)]} if gpus else {}) for n in range(count)]


def positive_setting(name: str, default: int) -> int:
    text = os.environ.get(name, str(default))
    if not text.isdecimal() or int(text) < 1:
        raise AffectflowError(f"{name} must be a whole number above 0, not '{text}'.")
    return int(text)


def _limit(name: str) -> list[int]:
    words = (CGROUP / name).read_text().split() if (CGROUP / name).exists() else ["max"]
    return [] if words[0] == "max" else list(map(int, words))


def _gpus() -> tuple[str, ...]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return tuple(name for name in visible.split(",") if name not in ("", "-1"))
    if not shutil.which("nvidia-smi"):
        return ()
    listing = subprocess.run(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True)
    return tuple(listing.stdout.decode().split()) if listing.returncode == 0 else ()
