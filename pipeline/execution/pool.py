"""Worker processes, seen from the parent. One that crashes or hangs costs only the clip at fault."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import Empty, LifoQueue
from threading import Event, Lock, Timer
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.features.attempt import Outcome
from affectflow.pipeline.execution.processes import end_process_tree
from affectflow.pipeline.execution.resources import Machine, plan_workers, positive_setting
from affectflow.pipeline.execution.work import Done, Work
from affectflow.pipeline.workspace.sources import is_own
from affectflow.records import Clip

TIME_LIMIT_SECONDS = 1800  # for a batch, and then for each of its clips alone
IDLE_SECONDS = 30
STAGE_NAME = "DVC_STAGE"  # the one variable that differs between stages unasked
# `-P` keeps the working folder's files from hiding installed modules.
COMMAND = (sys.executable, "-P", "-c", "from affectflow.pipeline.execution.worker import main; main()")


class _Lost(Exception):
    """The worker is gone. The message says how."""


class _Spare:
    """A process whose job is over. Importing torch and transformers takes longer than many a job."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._kept: tuple[subprocess.Popen[bytes], Mapping[str, str], Timer] | None = None

    def keep(self, process: subprocess.Popen[bytes], environment: Mapping[str, str]) -> None:
        self.take(None)
        self._kept = process, environment, _after(IDLE_SECONDS, lambda: self.take(None))

    def take(self, environment: Mapping[str, str] | None) -> subprocess.Popen[bytes] | None:
        """The process, if it was started with this environment. Otherwise it is ended."""
        with self._lock:
            kept, self._kept = self._kept, None
        if not kept:
            return None
        process, started_with, timer = kept
        timer.cancel()
        if started_with == environment and process.poll() is None:
            return process
        _end(process)
        return None


_spare = _Spare()


class Worker:
    """One process at a time, started when it is first needed and again after it is lost."""

    def __init__(self, work: Work, environment: Mapping[str, str]) -> None:
        self._work, self.job, self._environment = work, work.job, environment
        self._process: subprocess.Popen[bytes] | None = None
        self._started_with: dict[str, str] = {}
        self.closed = False

    def extract(self, clips: Mapping[str, Clip]) -> Done:
        self._start()
        try:
            return self._ask(clips, positive_setting("AFFECTFLOW_TIME_LIMIT", TIME_LIMIT_SECONDS))
        except _Lost as cause:
            if len(clips) == 1 and not self.closed:
                failure = Outcome.failure(self.job.extractor.modality, f"the extractor {cause}")
                return Done(failures=dict.fromkeys(clips, failure.frames))
        done = Done()
        for key, clip in clips.items():
            alone = self.extract({key: clip})
            done.files.extend(alone.files)
            done.failures.update(alone.failures)
        return done

    def stop(self) -> None:
        # Its pipes close when the last thread lets go of it.
        process, self._process = self._process, None
        _end(process)

    def retire(self) -> None:
        """Leave the process for the next job, if that could save importing torch again."""
        if self._process and self._is_reusable():
            _spare.keep(self._process, self._started_with)
            self._process = None

    def _is_reusable(self) -> bool:
        """A user's code may leave anything behind, and an idle process must not hold a GPU."""
        device = os.environ.get("AFFECTFLOW_DEVICE") or "cpu"
        on_cpu = device == "cpu" and "CUDA_VISIBLE_DEVICES" not in self._environment
        return on_cpu and self.job.extractor.uses_torch and not is_own(self.job.kind)

    def _start(self) -> None:
        if self.closed:
            raise AffectflowError(f"{self.job.name} was stopped.")
        if self._process and self._process.poll() is None:
            return
        environment = {**os.environ, **self._environment}
        self._started_with = {name: value for name, value in environment.items() if name != STAGE_NAME}
        spare = _spare.take(self._started_with if self._is_reusable() else None)
        # In a session of its own it does not get Ctrl-C, which would look like a clip's fault.
        self._process = spare or subprocess.Popen(
            COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        try:
            self._ask(self._work, TIME_LIMIT_SECONDS)
        except _Lost as cause:
            raise AffectflowError(
                f"The extractor '{self.job.name}' could not be loaded: it {cause}"
            ) from None

    def _ask(self, request: Any, seconds: int) -> Any:
        if not (process := self._process):
            raise AffectflowError(f"{self.job.name} was stopped.")
        assert process.stdin and process.stdout
        late = Event()

        def give_up() -> None:
            late.set()
            end_process_tree(process.pid)

        timer = _after(seconds, give_up)
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            answer = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            with suppress(BrokenPipeError):
                process.stdin.close()
            status = process.wait()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # Any program that it had started.
            raise _Lost(f"hung: over {seconds} s" if late.is_set() else f"crashed: status {status}") from None
        finally:
            timer.cancel()
        if isinstance(answer, AffectflowError):
            self.stop()
            raise answer
        return answer


class Pool:
    """Workers for one job, lent to the threads that run its tasks."""

    def __init__(self, work: Work) -> None:
        work.make_importable()
        plan = plan_workers(work.job.extractor, work.batches, Machine.here())
        self._workers = [Worker(work, environment) for environment in plan]
        self.size = len(plan)
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._rest: Timer | None = None

    def extract(self, clips: Mapping[str, Clip]) -> Done:
        worker = self._idle.get()
        try:
            return worker.extract(clips)
        finally:
            self._idle.put(worker)
            if self._rest:
                self._rest.cancel()
            self._rest = _after(IDLE_SECONDS, self._release_idle)

    def retire(self) -> None:
        """Call this when all batches are done, and before `close`."""
        self._workers[-1].retire()  # The first to be lent.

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
    _spare.take(None)


def _end(process: subprocess.Popen[bytes] | None) -> None:
    if process and process.poll() is None:
        end_process_tree(process.pid)
        process.wait()


def _after(seconds: float, action: Callable[[], object]) -> Timer:
    timer = Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer
