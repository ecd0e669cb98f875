"""Training curves: each phase's loss terms and validation criterion, by epoch."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from affectflow.store.tables import read_table
from affectflow.training.evaluation.results import HISTORY_FILE
from affectflow.training.report.canvas import (
    COLOURS,
    INK,
    LEGEND_ROW_INCHES,
    ROUND_STEPS,
    Plot,
    inches,
    label,
    panels,
)
from affectflow.training.report.result import Result

TOTAL_LOSS = "train_loss"
VALIDATION_PREFIX = "valid_"


def training_curves(result: Result) -> Plot | None:
    """One row of panels for each phase, since each has its own losses and criterion."""
    path = result.folder / HISTORY_FILE
    if not path.is_file() or (history := read_table(path)).empty:
        return None
    phases = list(history.groupby("phase", sort=False))
    names = [label(name) for name in history["name"].unique()]
    height = max(1.3, LEGEND_ROW_INCHES * max(rows["name"].nunique() for _, rows in phases))
    legend = inches(names) + 0.6
    figure, axes = panels(2 * len(phases), 2, (2.7, height), (0.6, 0.3, legend, 0.45), (legend + 0.55, 0.7))
    for (phase, rows), losses, validation in zip(phases, axes[::2], axes[1::2], strict=True):
        is_validation = rows["name"].str.startswith(VALIDATION_PREFIX)
        _curves(losses, rows[~is_validation], f"Losses ({label(str(phase))})")
        _curves(validation, rows[is_validation], f"Validation ({label(str(phase))})")
    title = f"training of {result.method}"
    return Plot.of(
        figure, f"training-{result.method}", title, "One line for each seed and fold.", for_print=False
    )


def _curves(axes: Axes, rows: pd.DataFrame, title: str) -> None:
    if rows.empty:
        axes.set_visible(False)
        return
    lines, names = [], []
    for index, (name, points) in enumerate(rows.groupby("name", sort=False)):
        points = points.sort_values(["seed", "fold", "epoch"])
        # One line with a gap between fits draws much faster than a line for each.
        gaps = np.flatnonzero(points[["seed", "fold"]].diff().iloc[1:].any(axis=1)) + 1
        x, y = (np.insert(points[column].to_numpy(float), gaps, np.nan) for column in ("epoch", "value"))
        colour = INK if name == TOTAL_LOSS else COLOURS[index % len(COLOURS)]
        marker = "o" if points["epoch"].nunique() == 1 else ""
        lines += axes.plot(x, y, color=colour, marker=marker, alpha=0.7 if len(gaps) else 1, linewidth=0.9)
        names.append(label(str(name)))
    axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1.02, 1), borderpad=0, handlelength=1.2)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=ROUND_STEPS))
    axes.set(title=title, xlabel="Epoch")
    axes.grid(axis="y")
