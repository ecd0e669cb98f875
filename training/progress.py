"""Progress on the terminal, or as a line now and then in a log."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

LOG_INTERVAL = 30.0  # seconds between lines, where there is no terminal
SPEED_WINDOW = 24 * 3600.0  # seconds; rich's default is shorter than many an epoch


class Reporter:
    """A bar for the seeds and folds, and one for the running phase. Early stopping may beat its estimate."""

    def __init__(self, progress: Progress, kind: str, runs: int) -> None:
        self._progress, self._kind = progress, kind
        self._runs = progress.add_task(kind, total=runs, visible=runs > 1, status="")
        self._phase = progress.add_task("", visible=False, status="")
        self._run = self._title = ""
        self._logged = monotonic()

    def begin_run(self, name: str) -> None:
        self._run = f"{self._kind} {name}"

    def end_run(self, resumed: bool) -> None:
        if resumed:
            self._say(f"{self._run}: taken from the interrupted run")
        self._progress.advance(self._runs)

    def begin_phase(self, name: str, rows: int) -> None:
        self._title = f"{self._run} {name}"
        self._progress.reset(self._phase, total=rows, description=self._title, visible=True, status="")

    def advance(self, rows: int) -> None:
        self._progress.advance(self._phase, rows)

    def end_epoch(self, status: str) -> None:
        self._progress.update(self._phase, status=status)
        if not self._progress.console.is_terminal and monotonic() - self._logged > LOG_INTERVAL:
            left = self._progress.tasks[self._phase].time_remaining
            self._say(
                f"{self._title}: {status}" + (f", up to {timedelta(seconds=left)} left" if left else "")
            )

    def end_phase(self, status: str) -> None:
        self._say(f"{self._title}: {status}")

    def _say(self, line: str) -> None:
        self._logged = monotonic()
        self._progress.console.print(line, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def reporting(kind: str, runs: int) -> Iterator[Reporter]:
    console = Console(stderr=True)
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=2,
        speed_estimate_period=SPEED_WINDOW,
    ) as progress:
        yield Reporter(progress, kind, runs)
