"""Worker processes, seen from the parent. One that crashes or hangs costs only the unit at fault."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import Empty, LifoQueue
from threading import Event, Lock, Thread, Timer
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.processes import end_process_tree
from affectflow.pipeline.execution.resources import Machine, plan_workers
from affectflow.pipeline.execution.work import Work
from affectflow.pipeline.workspace.sources import is_own

LOADING_SECONDS = 1800
IDLE_SECONDS = 30
UNASKED = ("DVC_STAGE", "no_proxy")  # variables that differ between stages though no user sets them
# `-P` keeps the working folder's files from hiding installed modules.
COMMAND = (sys.executable, "-P", "-c", "from affectflow.pipeline.execution.worker import main; main()")


class Lost(Exception):
    """The worker is gone. The message says how."""


class _Spares:
    """Processes whose flow is over. Importing torch and transformers takes longer than many a flow."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._kept: dict[subprocess.Popen[bytes], Mapping[str, str]] = {}
        self._timer: Timer | None = None

    def keep(self, process: subprocess.Popen[bytes], environment: Mapping[str, str]) -> None:
        with self._lock:
            self._kept[process] = environment
            self._timer = _after(IDLE_SECONDS, lambda: self.take(None), instead_of=self._timer)

    def take(self, environment: Mapping[str, str] | None) -> subprocess.Popen[bytes] | None:
        """One that was started with this environment. Those with another are ended."""
        with self._lock:
            for process, started_with in list(self._kept.items()):
                if started_with != environment or process.poll() is not None:
                    del self._kept[process]
                    _end(process)
            return self._kept.popitem()[0] if self._kept else None


_spares = _Spares()


class Worker:
    """One process at a time, started when it is first needed and again after it is lost."""

    def __init__(self, work: Work, environment: Mapping[str, str]) -> None:
        self._work, self._environment = work, environment
        self._process: subprocess.Popen[bytes] | None = None
        self._started_with: dict[str, str] = {}
        self.closed = False

    def ask(self, unit: Any, seconds: int | None = None) -> Any:
        """Raises `Lost` if the process dies, or has not answered in so many seconds."""
        self.start()
        return self._ask(unit, seconds)

    def stop(self) -> None:
        # Its pipes close when the last thread lets go of it.
        process, self._process = self._process, None
        _end(process)

    def retire(self) -> None:
        """Leave the process for the next flow, if that could save importing torch again."""
        if self._process and self._is_reusable():
            _spares.keep(self._process, self._started_with)
            self._process = None

    def _is_reusable(self) -> bool:
        """A user's code may leave anything behind, and an idle process must not hold a GPU."""
        device = os.environ.get("AFFECTFLOW_DEVICE") or "cpu"
        on_cpu = device == "cpu" and "CUDA_VISIBLE_DEVICES" not in self._environment
        return on_cpu and self._work.needs.uses_torch and not is_own(self._work.kind)

    def start(self) -> None:
        if self.closed:
            raise AffectflowError(f"{self._work.name} was stopped.")
        if self._process and self._process.poll() is None:
            return
        environment = {**os.environ, **self._environment}
        self._started_with = {name: value for name, value in environment.items() if name not in UNASKED}
        spare = _spares.take(self._started_with if self._is_reusable() else None)
        # In a session of its own it does not get Ctrl-C, which would look like a unit's fault.
        self._process = spare or subprocess.Popen(
            COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        try:
            self._ask(self._work, LOADING_SECONDS)
        except Lost as cause:
            raise AffectflowError(f"'{self._work.name}' could not be loaded: it {cause}") from None

    def _ask(self, request: Any, seconds: int | None) -> Any:
        if not (process := self._process):
            raise AffectflowError(f"{self._work.name} was stopped.")
        assert process.stdin and process.stdout
        late = Event()

        def give_up() -> None:
            late.set()
            end_process_tree(process.pid)

        timer = _after(seconds, give_up) if seconds else None
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            answer = pickle.load(process.stdout)
        except EOFError, BrokenPipeError, pickle.UnpicklingError:
            with suppress(BrokenPipeError):
                process.stdin.close()
            status = process.wait()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # Any program that it had started.
            raise Lost(f"hung: over {seconds} s" if late.is_set() else f"crashed: status {status}") from None
        finally:
            if timer:
                timer.cancel()
        if isinstance(answer, AffectflowError):
            self.stop()
            raise answer
        return answer


class Pool:
    """Workers for one flow, lent to the threads that run its tasks."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._workers = [Worker(work, each) for each in plan_workers(work.needs, Machine.here())]
        self.size = len(self._workers)
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._rest: Timer | None = None

    def warm_up(self, count: int) -> None:
        """Start so many workers in the background."""

        def start(worker: Worker) -> None:
            try:
                with suppress(AffectflowError, OSError):  # Its first unit meets this again.
                    worker.start()
            finally:
                self._idle.put(worker)

        for worker in [self._idle.get() for _ in range(min(count, self.size))]:
            Thread(target=start, args=(worker,), daemon=True).start()

    def perform(self, unit: Any) -> Any:
        worker = self._idle.get()
        try:
            return self._work.perform(worker, unit)
        finally:
            self._idle.put(worker)
            self._rest = _after(IDLE_SECONDS, self._release_idle, instead_of=self._rest)

    def retire(self) -> None:
        """Call this when all units are done, and before `close`."""
        for worker in self._workers:
            worker.retire()

    def close(self) -> None:
        for worker in self._workers:
            worker.closed = True
            worker.stop()

    def _release_idle(self) -> None:
        """On a cluster nobody says that a flow is over, so an idle worker gives back its memory."""
        idle = []
        with suppress(Empty):
            while True:
                idle.append(self._idle.get_nowait())
        for worker in idle:
            worker.stop()
            self._idle.put(worker)


_pools: dict[str, Pool] = {}
_pools_lock = Lock()


def pool_for(work: Work) -> Pool:
    """This process's workers: the flow's own, or on a cluster those of one Dask worker."""
    with _pools_lock:
        if work.token not in _pools:
            _pools[work.token] = Pool(work)
        return _pools[work.token]


def close_pools() -> None:
    with _pools_lock:
        for pool in _pools.values():
            pool.close()
    _spares.take(None)


def _end(process: subprocess.Popen[bytes] | None) -> None:
    if process and process.poll() is None:
        end_process_tree(process.pid)
        process.wait()


def _after(seconds: float, action: Callable[[], object], instead_of: Timer | None = None) -> Timer:
    if instead_of:
        instead_of.cancel()
    timer = Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer
