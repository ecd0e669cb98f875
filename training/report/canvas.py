"""What all figures share: the style, a grid of panels, and the files."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from affectflow.training.report.tables import printable

FONT_POINTS = 8
POINTS_PER_INCH = 72
LABEL_LENGTH = 32  # characters; tables give a longer name in full
LEGEND_ROW_INCHES = 0.175
ROUND_STEPS = (1, 2, 5, 10)  # between ticks, times a power of ten
INK, FAINT = "#1f2430", "#d5d9e0"
# Paul Tol's muted and vibrant colours, which colour-blind readers can tell apart.
COLOURS = (
    *("#0077bb", "#cc3311", "#117733", "#ee7733", "#332288", "#aa4499", "#33bbee"),
    *("#999933", "#882255", "#44aa99", "#ee3377", "#777777", "#000000"),
)
MARKERS = "osD^vP<X>*"
STYLE = {
    "text.parse_math": False,  # a name with two dollar signs is still a name
    "svg.fonttype": "none",
    "svg.hashsalt": "affectflow",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "savefig.dpi": 200,
    "font.size": FONT_POINTS,
    "axes.titlesize": FONT_POINTS + 1,
    "axes.titley": 1.0,  # fixed, since searching for a place is slow
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], INK),
}


@dataclass(frozen=True)
class Plot:
    name: str
    """Its files' name, within its section."""
    title: str
    caption: str
    svg: bytes
    pdf: bytes | None

    @classmethod
    def of(cls, figure: Figure, name: str, title: str, caption: str, for_print: bool = True) -> Plot:
        """A PDF takes longer than all the rest, so only a figure `for_print` gets one."""
        svg, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
        if for_print:
            figure.savefig(pdf, format="pdf", metadata=dict.fromkeys(["CreationDate", "Creator", "Producer"]))
        return cls(name, title, caption, svg.getvalue(), pdf.getvalue() or None)


@contextmanager
def styled() -> Iterator[None]:
    """Our style, whatever the user's `matplotlibrc` says."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # The SVG keeps text as text, and the browser has fonts for the scripts that DejaVu lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def label(text: str, length: int = LABEL_LENGTH) -> str:
    """A long name loses its middle, since names that are alike tend to differ at an end."""
    text = printable(text)
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"


def inches(labels: list[str]) -> float:
    """The width of the widest label."""
    font = FontProperties(size=FONT_POINTS)
    widths = (text_to_path.get_text_width_height_descent(text, font, False)[0] for text in labels)
    return max(widths, default=0) / POINTS_PER_INCH


def line_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def panels(
    count: int,
    columns: int,
    size: tuple[float, float],
    margins: tuple[float, float, float, float],
    gaps: tuple[float, float] = (0.6, 0.7),
) -> tuple[Figure, list[Axes]]:
    """Panels of one size in rows. Sizes are inches; margins are left, top, right and bottom.

    Matplotlib's constrained layout draws every figure twice, which slows the whole report by over a tenth.
    """
    columns = min(columns, count)
    rows = -(-count // columns)
    left, top, right, bottom = margins
    width = left + columns * (size[0] + gaps[0]) - gaps[0] + right
    height = top + rows * (size[1] + gaps[1]) - gaps[1] + bottom
    figure = Figure((width, height))
    axes = []
    for index in range(count):
        row, column = divmod(index, columns)
        x, y = left + column * (size[0] + gaps[0]), height - top - size[1] - row * (size[1] + gaps[1])
        axes.append(figure.add_axes((x / width, y / height, size[0] / width, size[1] / height)))
    return figure, axes
