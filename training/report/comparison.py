"""One table and one plot across the variants of an ablation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from affectflow.errors import AffectflowError
from affectflow.training.evaluation.estimates import Estimate, scale
from affectflow.training.evaluation.results import METRICS_FILE, VALIDATION_FILE, validation_digest
from affectflow.training.evaluation.summary import Summary, read_summary
from affectflow.training.metrics import KEY_METRICS, METRICS
from affectflow.training.report.canvas import (
    COLOURS,
    FAINT,
    INK,
    ROUND_STEPS,
    Plot,
    inches,
    label,
    panels,
    styled,
)
from affectflow.training.report.page import Section, write_page
from affectflow.training.report.result import Result
from affectflow.training.report.standing import Standing, best_of
from affectflow.training.report.tables import Cell, Number, Tabular, metric_title, plain

Variant = tuple[Mapping[str, str], Sequence[Result]]
"""The params that were varied, and the results made with them."""

COMPARED_FILES = (METRICS_FILE, VALIDATION_FILE)
PANELS_A_ROW = 4
VIEWS = {"complete": "", "own_rate": "Own-rate ", "incomplete": "Incomplete "}
ROW_INCHES = 0.3
ROW_LABEL_LENGTH = 70  # characters
POINTS = {"validation": (-0.17, "white"), "test": (0.17, None)}  # the offset in its row, and the filling
BEST_MARK = "*"
BEST_NOTE = (
    "the best on the validation rows, by the first key metric in the complete condition, of the variants "
    "that share a corpus, a method, seeds, and validation rows and labels."
)
SPREAD_NOTE = (
    "Mean ± standard deviation over fits (seeds times folds) on the test rows; val. is the mean on the "
    "validation rows. Incomplete is the mean of the P1 conditions that lack a modality, so it compares only "
    "between variants that have the same modalities."
)
OWN_RATE_NOTE = " Own-rate is the condition that the variant was trained under."


@dataclass(frozen=True)
class _Compared:
    variant: Mapping[str, str]
    result: Result
    summary: Summary
    is_best: bool = False

    @property
    def headline(self) -> Estimate | None:
        complete = self.summary.validation.get("complete", {})
        return next((complete[metric] for metric in KEY_METRICS if metric in complete), None)


@dataclass(frozen=True)
class _Column:
    metric: str
    view: str

    @property
    def title(self) -> str:
        return VIEWS[self.view] + metric_title(self.metric)

    def estimate(self, row: _Compared, part: str) -> Estimate | None:
        """`part` is `test` or `validation`."""
        return getattr(row.summary, part).get(self.view, {}).get(self.metric)

    def standing(self, row: _Compared) -> Standing | None:
        test, validation = self.estimate(row, "test"), self.estimate(row, "validation")
        decides = row.is_best and validation is row.headline
        return (
            Standing(test or Estimate(self.metric, None), validation, decides) if test or validation else None
        )


def variant_title(variant: Mapping[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in variant.items())


def _idle_variants(variants: Sequence[Variant]) -> Iterator[str]:
    """Equal rows of a table would be read as a finding."""
    first: dict[tuple[bytes, ...], Mapping[str, str]] = {}
    for variant, results in variants:
        other = first.setdefault(
            tuple((each.folder / METRICS_FILE).read_bytes() for each in results), variant
        )
        if other is not variant:
            yield (
                f"{variant_title(variant)} gave exactly the metrics of {variant_title(other)}. "
                "What differs between them may not be in use."
            )


class Comparison:
    """Of each result it reads only `COMPARED_FILES`."""

    def __init__(self, variants: Sequence[Variant]) -> None:
        self._count, self._idle = len(variants), list(_idle_variants(variants))
        self._rows = _rows(variants)
        self._keys = list(dict.fromkeys(key for row in self._rows for key in row.variant))
        own = (metric for row in self._rows for metric in row.summary.test.get("complete", {}))
        metrics = dict.fromkeys([*own, *METRICS])
        columns = (_Column(metric, view) for view in VIEWS for metric in metrics)
        self._columns = [column for column in columns if any(map(column.standing, self._rows))]
        self._key_columns = [column for column in self._columns if column.metric in KEY_METRICS]
        self._has_best = any(row.is_best for row in self._rows)

    def write(self, folder: Path) -> Path:
        """Write `index.html`, `tables/comparison.*` and `figures/comparison.*`, and return the first."""
        with styled():
            plots = [self._plot()] if self._key_columns else []
        lead = f"{self._count} variant{'s' * (self._count > 1)} of {', '.join(self._keys) or 'the params'}."
        section = Section("", lead, self.cautions(), {"Metrics": [self._table(), *plots]})
        return write_page("affectflow ablation", [section], folder)

    def lines(self) -> list[list[str]]:
        """The key metrics as plain text for a terminal, header first. A row's two parts have a line each."""
        lines = [[*self._keys, "Corpus", "Method", "Fits", "Rows", *(c.title for c in self._key_columns)]]
        for row in self._rows:
            names = list(map(plain, self._names(row)))
            for part in POINTS:
                mark = f" {BEST_MARK}" * (row.is_best and part == "validation")
                estimates = (str(column.estimate(row, part) or "–") for column in self._key_columns)
                lines.append([*names, part + mark, *estimates])
                names = [""] * len(names)
        return lines

    @property
    def legend(self) -> str:
        """What the mark in `lines` and in the plot means."""
        return f"{BEST_MARK} marks {BEST_NOTE}" + " Here no variant has a rival that it beats." * (
            not self._has_best
        )

    def cautions(self) -> list[str]:
        """Each caution once, with the variants that it holds for unless that is all of them."""
        titles: dict[str, dict[str, None]] = {}
        for row in self._rows:
            for caution in row.summary.named_cautions(row.result.corpus, row.result.method):
                titles.setdefault(caution, {})[variant_title(row.variant)] = None
        return [
            caution if len(found) == self._count else f"{caution} (With {'; '.join(found)}.)"
            for caution, found in titles.items()
        ] + self._idle

    def _names(self, row: _Compared) -> list[Cell]:
        values = (str(row.variant.get(key, "")) for key in self._keys)
        return [*values, row.result.corpus, row.result.method, Number(row.summary.fits)]

    def _table(self) -> Tabular:
        columns = self._columns
        cells: list[list[Cell]] = [
            [*self._names(row), "yes" * row.is_best, *(column.standing(row) for column in columns)]
            for row in self._rows
        ]
        header = [*self._keys, "Corpus", "Method", "Fits", "Best by validation", *(c.title for c in columns)]
        note = SPREAD_NOTE + OWN_RATE_NOTE * any(column.view == "own_rate" for column in columns)
        return Tabular("comparison", "Metrics of each variant", f"{note} Bold is {BEST_NOTE}", header, cells)

    def _plot(self) -> Plot:
        rows, columns = self._rows, self._key_columns
        pairs = [(row.result.corpus, row.result.method) for row in rows]
        colours = [COLOURS[list(dict.fromkeys(pairs)).index(pair) % len(COLOURS)] for pair in pairs]
        names = [
            f"{BEST_MARK} " * row.is_best
            + label(" · ".join([*pair, *map(str, row.variant.values())]), ROW_LABEL_LENGTH)
            for pair, row in zip(pairs, rows, strict=True)
        ]
        size, margins = (1.75, ROW_INCHES * (len(rows) + 1)), (inches(names) + 0.25, 0.3, 0.2, 0.55)
        figure, axes = panels(len(columns), PANELS_A_ROW, size, margins, (0.3, 0.7))
        for at, (panel, column) in enumerate(zip(axes, columns, strict=True)):
            unit = scale(column.metric)
            panel.hlines(range(len(rows)), 0, 1, FAINT, linewidth=0.5, transform=panel.get_yaxis_transform())
            for index, (row, colour) in enumerate(zip(rows, colours, strict=True)):
                for part, (offset, filling) in POINTS.items():
                    if (estimate := column.estimate(row, part)) and estimate.mean is not None:
                        x, spread = estimate.mean * unit, estimate.std and estimate.std * unit
                        panel.errorbar(
                            x, index + offset, xerr=spread, fmt="o", color=colour, mfc=filling, capsize=2
                        )
            shown = [] if at % PANELS_A_ROW else names
            panel.set_yticks(range(len(shown)), shown)
            panel.set_ylim(len(rows) - 0.4, -0.6)
            panel.set_title(column.title, size="medium")
            panel.xaxis.set_major_locator(MaxNLocator(4, steps=ROUND_STEPS))
        points = [Line2D([], [], color=INK, marker="o", mfc=filling, ls="") for _, filling in POINTS.values()]
        figure.legend(points, list(POINTS), loc="lower center", ncols=len(POINTS))
        caption = (
            f"Rows are named by {', '.join(['corpus', 'method', *self._keys])}. Bars are one standard "
            f"deviation. {self.legend}"
        )
        return Plot.of(figure, "comparison", "Key metrics of each variant", caption)


def _rows(variants: Sequence[Variant]) -> list[_Compared]:
    """Rows that can be compared, those of one corpus and method, are next to each other."""
    alike: dict[str, dict[str, list[_Compared]]] = {}
    for variant, results in variants:
        for result in results:
            row = _Compared(variant, result, read_summary(result.folder))
            alike.setdefault(result.corpus, {}).setdefault(result.method, []).append(row)
    if not alike:
        raise AffectflowError("There is nothing to compare: no variant has a trained method.")
    return [row for methods in alike.values() for rows in methods.values() for row in _with_best(rows)]


def _with_best(rows: list[_Compared]) -> list[_Compared]:
    """Rivals have the same validation rows, labels and seeds. If all of them tie, none is marked."""
    rivals: dict[str, list[int]] = {}
    for index, row in enumerate(rows):
        if row.headline:
            rivals.setdefault(validation_digest(row.result.folder), []).append(index)
    best: set[int] = set()
    for places in rivals.values():
        if len(winners := best_of([rows[place].headline for place in places])) < len(places):
            best.update(places[winner] for winner in winners)
    return [replace(row, is_best=index in best) for index, row in enumerate(rows)]
