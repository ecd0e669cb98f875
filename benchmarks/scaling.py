"""One job at two sizes, timed in this process, as a row of a Markdown table."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

Work = Callable[[], object]


@dataclass(frozen=True)
class Case:
    title: str
    prepare: Callable[[Path, int], Work]
    """Writes an input of some size into a folder, and gives the work to time."""
    small: int
    large: int
    unit: str = "rows"


def print_table(cases: Sequence[Case]) -> None:
    """Words on the command line choose the cases whose titles hold one of them."""
    print("| Work | Small input | CPU s | Large input | CPU s |\n|---|---|---|---|---|")
    for case in cases:
        if not sys.argv[1:] or any(word in case.title for word in sys.argv[1:]):
            _cpu_seconds(case, case.small)  # pays for imports and models
            cells = (f"{n:,} {case.unit} | {_cpu_seconds(case, n):.2f}" for n in (case.small, case.large))
            print(f"| {case.title} | {' | '.join(cells)} |", flush=True)


def _cpu_seconds(case: Case, size: int) -> float:
    with TemporaryDirectory() as folder:
        work = case.prepare(Path(folder), size)
        began = time.process_time()
        work()
        return time.process_time() - began
