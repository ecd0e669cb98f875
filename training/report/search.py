"""A method's search: its trials, and the values that each fold chose or reused."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from affectflow.store.parquet import ParquetFile
from affectflow.training.evaluation.estimates import scale
from affectflow.training.evaluation.results import TRIALS_FILE
from affectflow.training.metrics import METRICS
from affectflow.training.report.canvas import INK, Plot, label, line_style, panels
from affectflow.training.report.data_tables import option_text
from affectflow.training.report.page import Block, Folded
from affectflow.training.report.result import Reported, Result
from affectflow.training.report.tables import Cell, Number, Tabular, metric_title

STATES = ("finished", "stopped", "diverged")
CONDITIONS = {
    "complete": "the complete condition",
    "incomplete": "the incomplete conditions",
    "all": "all of P1",
}
PANELS_A_ROW = 4
LOGARITHMIC_ABOVE = 20  # times the smallest value tried
VALUE_LENGTH = 14  # characters


def search_blocks(reported: Reported) -> list[Block]:
    result, chosen = reported.result, reported.about.get("chosen") or {}
    if not chosen:
        return []
    name, title = f"chosen-{result.method}", f"options chosen for {result.method}"
    options = list(dict.fromkeys(option for values in chosen.values() for option in values))
    rows = {int(fold): [fold, *(_cell(own.get(key)) for key in options)] for fold, own in chosen.items()}
    file, origin = ParquetFile(result.folder / TRIALS_FILE), reported.about.get("options_from")
    trials, about = file.table().to_pandas(), file.about
    if trials.empty:
        caption = f"It has no search of its own, and reuses the values that each fold chose for {origin}."
        return [Tabular(name, title, caption, ["Fold", *options], [rows[fold] for fold in sorted(rows)])]
    criterion = about["criterion"]
    heading = f"Validation {metric_title(criterion) if criterion in METRICS else f'{criterion} ↓'}"
    trials["score"] = trials["score"].astype(float) * (scale(criterion) if criterion in METRICS else 1)
    summary: list[list[Cell]] = [
        [*rows[fold], Number(best["trial"]), Number(best["score"], 3)]
        + [Number((own["state"] == state).sum()) for state in STATES]
        for fold, own in trials.groupby("fold")
        for best in own[own["chosen"]].to_dict("records")
    ]
    caption = (
        f"Each fold chose on its own validation rows, in {CONDITIONS[about['on']]}, with seed "
        f"{about['seed']}. The last columns count the trials; a stopped one looked hopeless and was "
        "ended early."
    )
    if origin:
        caption += f" It searched {', '.join(about['options'])}, and has its other options from {origin}."
    header = ["Fold", *options, "Trial", heading, *map(str.title, STATES)]
    return [
        Tabular(name, title, caption, header, summary),
        _plot(result, trials, about["options"], heading),
        Folded(f"Every trial of {result.method}", [_trials(result, trials, about["options"], heading)]),
    ]


def _cell(value: Any) -> Cell:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return Number(value, 0 if value % 1 == 0 else None) if is_number else option_text(value)


def _trials(result: Result, trials: pd.DataFrame, options: list[str], heading: str) -> Tabular:
    rows: list[list[Cell]] = [
        [
            str(trial["fold"]),
            Number(trial["trial"]),
            *(_cell(None if pd.isna(trial[option]) else trial[option]) for option in options),
            None if pd.isna(trial["score"]) else Number(trial["score"], 3),
            trial["state"],
            "yes" * trial["chosen"],
        ]
        for trial in trials.to_dict("records")
    ]
    header = ["Fold", "Trial", *options, heading, "State", "Chosen"]
    title = f"trials of {result.method}"
    return Tabular(f"trials-{result.method}", title, "Only a finished trial has a value.", header, rows)


def _plot(result: Result, trials: pd.DataFrame, options: list[str], heading: str) -> Plot:
    columns, finished = ["trial", *options], trials.dropna(subset="score")
    figure, axes = panels(len(columns), PANELS_A_ROW, (1.9, 1.5), (0.65, 0.15, 0.2, 0.75), (0.3, 0.85))
    for at, (panel, column) in enumerate(zip(axes, columns, strict=True)):
        places = _places(panel, finished[column])
        for index, (_, own) in enumerate(finished.groupby("fold")):
            panel.plot(places[own.index], own["score"], linestyle="", alpha=0.8, **line_style(index))
        best = finished[finished["chosen"]]
        panel.plot(places[best.index], best["score"], "o", ms=8, mfc="none", mec=INK, mew=0.7)
        panel.set(xlabel=label(column), ylabel="" if at % PANELS_A_ROW else heading)
        panel.tick_params(labelleft=at % PANELS_A_ROW == 0)
        panel.margins(0.1)
        panel.grid(axis="y")
    caption = "A point for each finished trial, a colour for each fold, and a ring around those chosen."
    title = f"search of {result.method}"
    return Plot.of(figure, f"search-{result.method}", title, caption)


def _places(axes: Axes, values: pd.Series) -> pd.Series:
    """Where each value lies along the x axis, which is set up to suit them."""
    if values.dtype.kind not in "if" or values.isna().any():
        codes, names = values.map(lambda value: option_text(None if pd.isna(value) else value)).factorize(
            sort=True
        )
        axes.set_xticks(
            range(len(names)), [label(name, VALUE_LENGTH) for name in names], rotation=30, ha="right"
        )
        return pd.Series(codes, values.index)
    if values.max() > LOGARITHMIC_ABOVE * values.min() > 0:
        # The usual labels are mathematical text, which our style does not parse.
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=values.dtype.kind == "i"))
    return values
