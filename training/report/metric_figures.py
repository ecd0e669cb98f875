"""The figures of test metrics: the heat map, curves against missing rate, and confusion matrices."""

import numpy as np
from matplotlib.colors import Normalize

from affectflow.training.evaluation.conditions import FIXED
from affectflow.training.evaluation.estimates import scale, shown
from affectflow.training.metrics import METRICS
from affectflow.training.report.canvas import (
    FONT_POINTS,
    LEGEND_ROW_INCHES,
    Plot,
    inches,
    label,
    line_style,
    panels,
)
from affectflow.training.report.corpus import CorpusResults
from affectflow.training.report.matrices import count_matrices, shade_cells
from affectflow.training.report.metric_tables import for_output, protocol_note, protocol_title
from affectflow.training.report.tables import metric_title
from affectflow.training.tasks.base import Bins, Floats

CELL_INCHES = (0.47, 0.24)


def _means(corpus: CorpusResults, views: list[str], metric: str) -> Floats:
    """[methods, views], NaN where undefined."""
    return np.array([[each.mean for each in corpus.estimates(view, metric)] for view in views], float).T


def heat_map(corpus: CorpusResults) -> Plot:
    views, methods = corpus.views(FIXED), [label(method) for method in corpus.methods]
    size = CELL_INCHES[0] * len(views), CELL_INCHES[1] * len(methods)
    figure, axes = panels(
        len(corpus.key_metrics), 2, size, (inches(methods) + 0.2, 0.3, 0.1, 0.45), (0.25, 0)
    )
    for panel, metric in zip(axes, corpus.key_metrics, strict=True):
        means = _means(corpus, views, metric)
        merit = np.ma.masked_invalid(means if METRICS[metric].higher_is_better else -means)
        texts = [["–" if np.isnan(mean) else shown(metric, mean) for mean in row] for row in means]
        shade_cells(panel, np.ma.filled(Normalize()(merit), np.nan), texts)
        panel.set_xticks(range(len(views)), [*(view.upper() for view in views[:-1]), "Mean"])
        names = methods if panel is axes[0] else []
        panel.set_yticks(range(len(names)), names)
        panel.set(title=metric_title(metric), xlabel="Modalities present")
    caption = f"{protocol_note(corpus, FIXED)} Darker is better."
    return Plot.of(figure, "heat-map", f"test metrics by method and condition ({FIXED})", caption)


def rate_curves(corpus: CorpusResults, protocol: str) -> Plot:
    conditions, methods = corpus.protocols[protocol], [label(method) for method in corpus.methods]
    size = 3.5, max(2.6, LEGEND_ROW_INCHES * len(methods))
    figure, axes = panels(len(corpus.key_metrics), 2, size, (0.5, 0.3, inches(methods) + 0.65, 0.6), (0.7, 0))
    rates = [condition.rate or 0.0 for condition in conditions]
    for panel, metric in zip(axes, corpus.key_metrics, strict=True):
        estimates = [corpus.estimates(condition.name, metric) for condition in conditions]
        lines = []
        for index, curve in enumerate(zip(*estimates, strict=True)):
            mean, std = np.array([(each.mean, each.std) for each in curve], float).T * scale(metric)
            style = line_style(index)
            lines += panel.plot(rates, mean, **style)
            panel.fill_between(rates, mean - std, mean + std, color=style["color"], alpha=0.08, linewidth=0)
        ticks = [f"{each.rate:g}\n({corpus.realised_rate(each):.2f})" for each in conditions]
        panel.set_xticks(rates, ticks, size=FONT_POINTS - 1.5)
        panel.set(title=metric_title(metric), xlabel=f"{protocol_title(protocol)} (realised)")
        panel.grid(axis="y")
    axes[-1].legend(lines, methods, loc="upper left", bbox_to_anchor=(1.02, 1), borderpad=0)
    caption = (
        f"{protocol_note(corpus, protocol)} Bands, where there are several fits, are one standard deviation."
    )
    return Plot.of(figure, f"{protocol}-curves", f"test metrics against missing rate ({protocol})", caption)


def confusion_matrices(corpus: CorpusResults, bins: Bins) -> Plot:
    matrices = [(reported.result.method, reported.confusion[bins.column]) for reported in corpus.reported]
    figure = count_matrices(matrices, bins.names, "Truth", "Prediction")
    caption = (
        "Per cent of each true row, for the test rows in the complete condition, over all seeds and folds."
    )
    return Plot.of(
        figure, *for_output(bins.output, "confusion", "confusion matrices"), f"{caption} {bins.note}".strip()
    )
