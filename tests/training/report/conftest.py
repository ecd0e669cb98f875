import pytest

from affectflow.records import Problem, Target
from affectflow.training.report import write_report
from tests.builders.results import HOSTILE, build_run, build_store, made_up_predictions


@pytest.fixture(scope="session")
def hostile_report(tmp_path_factory):
    """A report in which every class, method, phase, transcript, reason and note is markup of some kind."""
    folder = tmp_path_factory.mktemp("hostile")
    notes = dict(zip(HOSTILE, HOSTILE, strict=True))
    store = build_store(
        folder / "<b>$x$",
        Target(HOSTILE[0], HOSTILE),
        problems=[(f"u{row}", Problem("text", "suspect", text)) for row, text in enumerate(HOSTILE)],
        cells={f"u{row}": (text, 0.1) for row, text in enumerate(HOSTILE)},
        notes=notes,
    )
    runs = [
        build_run(
            folder / str(index),
            store,
            method,
            made_up_predictions(store, 1.0, range(8), ("at", "a", "t"), {"P3": (0, 0.3)}, index),
            notes,
            phases=[r"$\frac{$"] * (index == 0),
            terms=[r"$\frac{$", "_hidden"],
        )
        for index, method in enumerate([*HOSTILE, "../_up"])
    ]
    return write_report(runs, folder / "report")
