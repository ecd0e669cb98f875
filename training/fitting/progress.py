"""The progress of a training stage."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from affectflow.progress import Bars
from affectflow.training.evaluation.summary import CAUTION


class Reporter:
    """A bar for the seeds and folds, and one for the running phase. Early stopping may beat its estimate."""

    def __init__(self, progress: Bars, kind: str, runs: int) -> None:
        self._progress, self._kind = progress, kind
        self._runs = progress.add_task(kind, total=runs, visible=runs > 1, status="")
        self._phase = progress.add_task("", visible=False, status="")
        self._run = self._title = ""

    def caution(self, cautions: Iterable[str]) -> None:
        for caution in cautions:
            self._progress.say(f"{CAUTION} {caution}")

    def begin_run(self, name: str) -> None:
        self._run = f"{self._kind} {name}"

    def end_run(self, resumed: bool) -> None:
        if resumed:
            self._progress.say(f"{self._run}: taken from the interrupted run")
        self._progress.advance(self._runs)

    def begin_phase(self, name: str, rows: int) -> None:
        self._title = f"{self._run} {name}"
        self._progress.reset(self._phase, total=rows, description=self._title, visible=True, status="")

    def advance(self, rows: int) -> None:
        self._progress.advance(self._phase, rows)

    def end_epoch(self, status: str) -> None:
        self._progress.set_status(self._phase, status)

    def end_phase(self, status: str) -> None:
        self._progress.say(f"{self._title}: {status}")


@contextmanager
def reporting(kind: str, runs: int) -> Iterator[Reporter]:
    with Bars() as progress:
        yield Reporter(progress, kind, runs)
