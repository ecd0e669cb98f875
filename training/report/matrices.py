"""Matrices of shaded cells: the heat map's, and counts of one class against another."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from affectflow.training.report.canvas import FONT_POINTS, INK, inches, label, panels
from affectflow.training.tasks.base import Floats

CLASS_LABEL_LENGTH = 20  # characters
TITLE_CHARACTERS_PER_INCH = 14
NUMBERED_UP_TO = 10  # classes; the cells of a larger confusion matrix are too small for numbers
FIGURE_WIDTH_INCHES = 9.0
DARK_ABOVE = 0.6  # of the colour scale; text on a darker cell is white


def shade_cells(axes: Axes, shades: Floats, texts: list[list[str]], points: float = FONT_POINTS) -> None:
    """`shades` is [rows, columns], from 0 for white to 1 for the darkest."""
    rows, columns = shades.shape
    edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
    axes.pcolormesh(
        *edges, shades, cmap=colormaps["Blues"], vmin=0, vmax=1, edgecolors="white", linewidth=0.5
    )
    axes.set_ylim(rows - 0.5, -0.5)
    for row, line in enumerate(texts):
        for column, text in enumerate(line):
            if text:
                colour = "white" if shades[row, column] > DARK_ABOVE else INK
                axes.text(column, row, text, ha="center", va="center_baseline", color=colour, size=points)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def count_matrices(
    matrices: Sequence[tuple[str, Floats]], classes: Sequence[str], row_title: str, column_title: str
) -> Figure:
    """A titled panel for each [classes, classes] matrix, in per cent of its rows."""
    bins = [label(name, CLASS_LABEL_LENGTH) for name in classes]
    side = max(1.4, len(bins) * (0.22 if len(bins) <= NUMBERED_UP_TO else 0.13))
    reach = inches(bins)
    upright = reach > 0.9 * side / len(bins)
    columns = max(1, int((FIGURE_WIDTH_INCHES - reach) / (side + 0.2)))
    margins = reach + 0.4, 0.3, 0.15, 0.4 + reach * upright
    figure, axes = panels(len(matrices), columns, (side, side), margins, (0.2, 0.35))
    for index, (panel, (title, counts)) in enumerate(zip(axes, matrices, strict=True)):
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        texts = [[f"{100 * share:.0f}" if share else "" for share in row] for row in shares]
        shade_cells(panel, shares, texts if len(bins) <= NUMBERED_UP_TO else [], FONT_POINTS - 1)
        panel.set(title=label(title, int(side * TITLE_CHARACTERS_PER_INCH)), xticks=[], yticks=[])
        if index % columns == 0:
            panel.set_yticks(range(len(bins)), bins)
            panel.set_ylabel(row_title)
        if index + columns >= len(matrices):
            panel.set_xticks(range(len(bins)), bins, rotation=90 * upright)
            panel.set_xlabel(column_title)
    return figure
