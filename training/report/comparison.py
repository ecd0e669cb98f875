"""One table and one plot across the variants of an ablation. Only each run's `metrics.json` is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.ticker import MaxNLocator

from affectflow.errors import AffectflowError
from affectflow.training.evaluation.estimates import Estimate, scale
from affectflow.training.evaluation.summary import Summary, read_summary
from affectflow.training.metrics import KEY_METRICS, METRICS
from affectflow.training.report.canvas import (
    COLOURS,
    FAINT,
    ROUND_STEPS,
    Picture,
    inches,
    label,
    panels,
    styled,
)
from affectflow.training.report.corpus import Result, Standing
from affectflow.training.report.page import Section, write_page
from affectflow.training.report.tables import Cell, Number, Table, metric_title, plain

Variant = tuple[Mapping[str, str], Sequence[Result]]
"""The settings that were varied, and the runs made with them."""

PANELS_A_ROW = 4
PARTS = {"complete": "", "own_rate": "Own-rate ", "incomplete": "Incomplete "}
ROW_INCHES = 0.24
ROW_LABEL_LENGTH = 70  # characters
SPREAD_NOTE = (
    "Mean ± standard deviation over fits (seeds times folds). Incomplete is the mean of the P1 conditions "
    "that lack a modality, so it compares only between variants that have the same modalities."
)
OWN_RATE_NOTE = " Own-rate is the condition that the variant was trained under."


@dataclass(frozen=True)
class _Row:
    settings: Mapping[str, str]
    run: Result
    summary: Summary


@dataclass(frozen=True)
class _Column:
    metric: str
    part: str
    estimates: list[Estimate | None]

    @property
    def title(self) -> str:
        return PARTS[self.part] + metric_title(self.metric)


def write_comparison(variants: Sequence[Variant], folder: Path) -> Path:
    """Write `index.html`, `tables/comparison.*` and `figures/comparison.*`, and return the page's path."""
    rows = _rows(variants)
    columns = _columns(rows)
    key_columns = [column for column in columns if column.metric in KEY_METRICS]
    with styled():
        plots = [_plot(rows, key_columns)] if key_columns else []
    lead = (
        f"{len(variants)} variant{'s' * (len(variants) > 1)} of {', '.join(_keys(rows)) or 'the settings'}."
    )
    section = Section("", lead, comparison_cautions(variants), {"Scores": [_table(rows, columns), *plots]})
    return write_page("affectflow ablation", [section], folder)


def comparison_rows(variants: Sequence[Variant]) -> list[list[str]]:
    """The table as plain text, header first. It has only the key metrics, so that it fits a terminal."""
    rows = _rows(variants)
    columns = [column for column in _columns(rows) if column.metric in KEY_METRICS]
    table = _table(rows, columns)
    return [[plain(cell) for cell in row] for row in (table.header, *table.rows)]


def comparison_cautions(variants: Sequence[Variant]) -> list[str]:
    """Each caution once, with the variants that it holds for unless that is all of them."""
    titles: dict[str, dict[str, None]] = {}
    for row in _rows(variants):
        title = " ".join(f"{key}={value}" for key, value in row.settings.items())
        for caution in row.summary.named_cautions(row.run.corpus, row.run.method):
            titles.setdefault(caution, {})[title] = None
    return [
        caution if len(found) == len(variants) else f"{caution} (With {'; '.join(found)}.)"
        for caution, found in titles.items()
    ]


def _rows(variants: Sequence[Variant]) -> list[_Row]:
    """Rows that can be compared, those of one corpus and method, are next to each other."""
    alike: dict[str, dict[str, list[_Row]]] = {}
    for settings, runs in variants:
        for run in runs:
            row = _Row(settings, run, read_summary(run.results))
            alike.setdefault(run.corpus, {}).setdefault(run.method, []).append(row)
    if not alike:
        raise AffectflowError("There is nothing to compare: no variant has a trained method.")
    return [row for methods in alike.values() for rows in methods.values() for row in rows]


def _keys(rows: list[_Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row.settings))


def _columns(rows: list[_Row]) -> list[_Column]:
    columns = (
        _Column(metric, part, [getattr(row.summary, part).get(metric) for row in rows])
        for part in PARTS
        for metric in METRICS
    )
    return [column for column in columns if any(column.estimates)]


def _table(rows: list[_Row], columns: list[_Column]) -> Table:
    keys = _keys(rows)
    cells: list[list[Cell]] = [
        [
            *(str(row.settings.get(key, "")) for key in keys),
            row.run.corpus,
            row.run.method,
            Number(row.summary.fits),
            *(Standing(estimate) if (estimate := column.estimates[index]) else None for column in columns),
        ]
        for index, row in enumerate(rows)
    ]
    header = [*keys, "Corpus", "Method", "Fits", *(column.title for column in columns)]
    note = SPREAD_NOTE + OWN_RATE_NOTE * any(column.part == "own_rate" for column in columns)
    return Table("comparison", "Scores of each variant", note, header, cells)


def _plot(rows: list[_Row], columns: list[_Column]) -> Picture:
    pairs = list(dict.fromkeys((row.run.corpus, row.run.method) for row in rows))
    names = [
        label(
            " · ".join([row.run.corpus, row.run.method, *map(str, row.settings.values())]), ROW_LABEL_LENGTH
        )
        for row in rows
    ]
    size = 1.75, ROW_INCHES * (len(rows) + 1)
    figure, axes = panels(len(columns), PANELS_A_ROW, size, (inches(names) + 0.25, 0.3, 0.2, 0.3), (0.3, 0.7))
    for at, (panel, column) in enumerate(zip(axes, columns, strict=True)):
        unit = scale(column.metric)
        panel.hlines(range(len(rows)), 0, 1, FAINT, linewidth=0.5, transform=panel.get_yaxis_transform())
        for index, (row, estimate) in enumerate(zip(rows, column.estimates, strict=True)):
            if estimate and estimate.mean is not None:
                colour = COLOURS[pairs.index((row.run.corpus, row.run.method)) % len(COLOURS)]
                spread = estimate.std and estimate.std * unit
                panel.errorbar(estimate.mean * unit, index, xerr=spread, fmt="o", color=colour, capsize=2)
        shown = [] if at % PANELS_A_ROW else names
        panel.set_yticks(range(len(shown)), shown)
        panel.set_ylim(len(rows) - 0.4, -0.6)
        panel.set_title(column.title, size="medium")
        panel.xaxis.set_major_locator(MaxNLocator(4, steps=ROUND_STEPS))
    caption = (
        f"Rows are named by {', '.join(['corpus', 'method', *_keys(rows)])}. Bars are one standard deviation."
    )
    return Picture.of(figure, "comparison", "Key scores of each variant", caption)
