"""Progress bars with the time left, or a line now and then where there is no terminal."""

from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

LOG_INTERVAL = 30.0  # seconds between lines, where there is no terminal
SPEED_WINDOW = 24 * 3600.0  # seconds; rich's default is shorter than many an epoch or chunk


class Bars(Progress):
    """Each task has a `status`, which is shown after its bar."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        super().__init__(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[status]}", markup=False),
            console=console,
            transient=True,
            disable=not console.is_terminal,
            refresh_per_second=2,
            speed_estimate_period=SPEED_WINDOW,
        )
        self._logged = monotonic()

    def set_status(self, bar: TaskID, status: str) -> None:
        self.update(bar, status=status)
        if not self.console.is_terminal and monotonic() - self._logged > LOG_INTERVAL:
            for task in self.tasks:
                left = f", up to {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
                self.say(f"{task.description}: {task.fields['status']}{left}")

    def say(self, line: str) -> None:
        self._logged = monotonic()
        self.console.print(line, markup=False, highlight=False, soft_wrap=True)
