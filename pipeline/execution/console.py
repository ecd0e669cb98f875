"""What the commands print. Users' text is never read as markup."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console


def say(line: str) -> None:
    Console(markup=False, highlight=False, emoji=False, soft_wrap=True).print(line)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.table import Table

    table = Table(*header, box=SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    # Wide enough that no figure is cut.
    console.width = max(
        console.width, console.measure(table, options=console.options.update_width(1000)).maximum
    )
    console.print(table)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar with the time left. Gives the function that advances it."""
    from affectflow.progress import Bars

    with Bars() as bars:
        bar = bars.add_task(title, total=total, status="")

        def advance(count: int) -> None:
            bars.advance(bar, count)
            bars.set_status(bar, f"{bars.tasks[bar].completed:.0f} of {total}")

        yield advance
