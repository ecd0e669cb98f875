"""What the report holds, and in what order."""

from collections.abc import Sequence
from pathlib import Path

from affectflow.training.evaluation.conditions import FIXED
from affectflow.training.evaluation.results import mean_name
from affectflow.training.report import data_tables, generated, learning, metric_figures, metric_tables
from affectflow.training.report.canvas import styled
from affectflow.training.report.corpus import CorpusResults
from affectflow.training.report.page import Block, Folded, Section, write_page
from affectflow.training.report.result import Result
from affectflow.training.report.search import search_blocks
from affectflow.training.report.tables import Tabular

OPEN_UP_TO_ROWS = 15  # a longer table of detail starts folded
OPEN_UP_TO_METHODS = 2  # with more, the training curves start folded


def write_report(results: Sequence[Result], folder: Path) -> Path:
    """Write `index.html`, `tables/` and `figures/` into `folder`, and return the page's path."""
    by_corpus: dict[str, list[Result]] = {}
    for result in results:
        by_corpus.setdefault(result.corpus, []).append(result)
    with styled():
        sections = [_section(CorpusResults(alike)) for alike in by_corpus.values()]
    return write_page("affectflow report", sections, folder)


def _section(corpus: CorpusResults) -> Section:
    tested = len({row for rows in corpus.tested.values() for row in rows})
    streams = ", ".join(f"{name} ({stream.extractor})" for name, stream in corpus.store.info.streams.items())
    lead = f"{len(corpus.store):,} rows, {tested:,} tested. Target: {corpus.target.name}. Streams: {streams}."
    parts: dict[str, list[Block]] = {
        "Metrics": _metrics(corpus),
        "Missing modalities": _fixed(corpus),
        "Missing rates": _rates(corpus),
        "Confusion": _confusion(corpus),
        "Search": [block for reported in corpus.reported for block in search_blocks(reported)],
        "Training": _training(corpus),
        "Generated labels": [
            block
            for reported in corpus.reported
            for block in generated.generated_labels(corpus, reported.result)
        ],
        "Data": _data(corpus),
        "Recipe": _recipe(corpus),
    }
    return Section(corpus.name, lead, corpus.cautions, parts)


def _metrics(corpus: CorpusResults) -> list[Block]:
    title = "metrics in the complete condition"
    blocks: list[Block] = [metric_tables.all_metrics(corpus, corpus.complete, "complete", title)]
    blocks += metric_tables.by_output(corpus, corpus.complete, "complete", "in the complete condition")
    if len(corpus.reported) > 1:
        blocks.append(metric_tables.differences(corpus))
    if any(len(reported.fits) > 1 for reported in corpus.reported):
        blocks.append(Folded("Each seed and fold", [metric_tables.by_fit(corpus, corpus.complete)]))
    return blocks


def _fixed(corpus: CorpusResults) -> list[Block]:
    if FIXED not in corpus.protocols:
        return []
    names = ", ".join(condition.name.upper() for condition in corpus.protocols[FIXED][1:])
    title, note = f"mean of the incomplete conditions ({FIXED})", f"The plain mean of {names}."
    first, *others = _by_condition(corpus, FIXED)
    return [
        metric_figures.heat_map(corpus),
        first,
        metric_tables.all_metrics(corpus, mean_name(FIXED), "incomplete", title, note),
        *metric_tables.by_output(corpus, mean_name(FIXED), "incomplete", f"as the {title}"),
        Folded("The other metrics by condition", others),
    ]


def _rates(corpus: CorpusResults) -> list[Block]:
    blocks: list[Block] = []
    for protocol in corpus.protocols:
        if protocol != FIXED:
            blocks.append(metric_figures.rate_curves(corpus, protocol))
            blocks.append(Folded(f"Every metric under {protocol}", _by_condition(corpus, protocol)))
    return blocks


def _by_condition(corpus: CorpusResults, protocol: str) -> list[Tabular]:
    metrics = dict.fromkeys([*corpus.key_metrics, *corpus.overall_metrics])
    return [metric_tables.by_condition(corpus, protocol, metric) for metric in metrics]


def _confusion(corpus: CorpusResults) -> list[Block]:
    return [
        *(metric_figures.confusion_matrices(corpus, bins) for bins in corpus.bins),
        Folded("Counts", [metric_tables.confusion_counts(corpus, bins) for bins in corpus.bins]),
    ]


def _training(corpus: CorpusResults) -> list[Block]:
    plots = [
        (reported.result.method, plot)
        for reported in corpus.reported
        if (plot := learning.training_curves(reported.result))
    ]
    return [plot if len(plots) <= OPEN_UP_TO_METHODS else Folded(method, [plot]) for method, plot in plots]


def _data(corpus: CorpusResults) -> list[Block]:
    blocks = [
        data_tables.coverage(corpus),
        _folded_if_long("Coverage of each part", data_tables.coverage_by_part(corpus)),
        _folded_if_long("Splits", data_tables.splits(corpus)),
        data_tables.problems(corpus),
    ]
    if (suspects := data_tables.suspect_transcripts(corpus)).rows:
        blocks.append(_folded_if_long(f"{len(suspects.rows):,} suspect transcripts", suspects))
    return blocks


def _recipe(corpus: CorpusResults) -> list[Block]:
    tables = [data_tables.recipe(corpus), data_tables.corpus_notes(corpus), data_tables.method_notes(corpus)]
    return [
        *(table for table in tables if table.rows),
        Folded("Options of each method", [data_tables.method_options(corpus)]),
    ]


def _folded_if_long(title: str, table: Tabular) -> Block:
    return table if len(table.rows) <= OPEN_UP_TO_ROWS else Folded(title, [table])
