"""The tables of metrics."""

from collections.abc import Sequence

from affectflow.training.evaluation.bootstrap import CONFIDENCE, RESAMPLES
from affectflow.training.evaluation.conditions import FIXED
from affectflow.training.evaluation.estimates import Estimate
from affectflow.training.evaluation.results import mean_name
from affectflow.training.metrics import METRICS
from affectflow.training.report.corpus import CorpusResults
from affectflow.training.report.standing import Standing
from affectflow.training.report.tables import CLOSE_MARK, Cell, Number, Tabular, metric_title
from affectflow.training.tasks.base import Bins, of_output

PROTOCOLS = {
    FIXED: (
        "fixed subsets",
        "Letters name what is present: audio, vision, text. The mean leaves out the complete condition.",
    ),
    "P2-single": ("row rate", "The rate is the share of rows that lose one modality."),
    "P2-multiple": ("row rate", "The rate is the share of rows that lose one or two modalities."),
    "P3": ("slot rate", "The rate is the share of all modality slots that are absent; every row keeps one."),
    "P4": ("frame rate", "The rate is the chance that each step of each stream is erased."),
}
VALIDATION_NOTE = "On the test rows; val. is the mean on the validation rows."


def protocol_title(protocol: str) -> str:
    return f"{protocol}, {PROTOCOLS[protocol][0]}"


def protocol_note(corpus: CorpusResults, protocol: str) -> str:
    """Its definition, and how it applied to each method: P4 is milder on stored text vectors."""
    applied = [f"For {methods}: {note}" for methods, topic, note in corpus.notes() if topic == protocol]
    return " ".join([PROTOCOLS[protocol][1], *applied])


def for_output(output: str, name: str, title: str) -> tuple[str, str]:
    """A block's name and title, where a row has several labels and the block is about one."""
    return (f"{name}-{output}", f"{title} for {output}") if output else (name, title)


def _spread_note(corpus: CorpusResults) -> str:
    seeds = sorted({len({seed for seed, _ in reported.fits}) for reported in corpus.reported})
    folds = len(corpus.tested)
    if seeds == [1] and folds == 1:
        return "One seed and one fold, so there is no spread."
    return (
        f"Mean ± standard deviation over {' or '.join(map(str, seeds))} seed{'s' * (seeds != [1])} "
        f"and {folds} fold{'s' * (folds > 1)}."
    )


def _bootstrap_note(corpus: CorpusResults) -> str:
    bootstrap = corpus.bootstrap
    return f"paired bootstrap over {bootstrap.groups:,} {bootstrap.unit}). {bootstrap.caveat}".strip()


def _by_method(
    corpus: CorpusResults, name: str, title: str, note: str, columns: dict[str, list[Standing]]
) -> Tabular:
    notes = [note, VALIDATION_NOTE, _spread_note(corpus)]
    if len(corpus.reported) > 1:
        notes.append(
            f"Bold is the best on validation; {CLOSE_MARK} marks a test difference from it whose "
            f"{CONFIDENCE:.0%} interval includes 0 ({_bootstrap_note(corpus)}"
        )
    rows: list[Sequence[Cell]] = list(zip(corpus.methods, *columns.values(), strict=True))
    return Tabular(name, title, " ".join(notes).strip(), ["Method", *columns], rows)


def all_metrics(corpus: CorpusResults, view: str, name: str, title: str, note: str = "") -> Tabular:
    columns = {metric_title(metric): corpus.standings(view, metric) for metric in corpus.overall_metrics}
    return _by_method(corpus, name, title, note, columns)


def by_output(corpus: CorpusResults, view: str, name: str, title: str) -> list[Tabular]:
    """Where a row has several labels: a table for each metric that they have, with a column for each."""
    tables = []
    for metric in corpus.task.metrics:
        own = {output: of_output(metric, output) for output in corpus.target.outputs}
        if columns := {o: corpus.standings(view, each) for o, each in own.items() if each in corpus.metrics}:
            heading = f"{metric_title(metric)} of each label, {title}"
            tables.append(_by_method(corpus, f"{name}-{metric}", heading, "", columns))
    return tables


def by_condition(corpus: CorpusResults, protocol: str, metric: str) -> Tabular:
    note = protocol_note(corpus, protocol)
    if protocol == FIXED:
        titles = [condition.name.upper() for condition in corpus.protocols[protocol]]
    else:
        titles = [f"{each.rate:g} ({corpus.realised_rate(each):.2f})" for each in corpus.protocols[protocol]]
        note += " The realised rate is in brackets, and the mean is over all rates shown."
        names = {each.name for each in corpus.protocols[protocol]}
        if len(names) > 1 and (own := names.intersection(corpus.unlisted)):
            note = f"{note.removesuffix('.')} but {', '.join(sorted(own))}, which only `train_under` names."
    columns = {
        title: corpus.standings(view, metric)
        for title, view in zip([*titles, "Mean"], corpus.views(protocol), strict=True)
    }
    title = f"{metric_title(metric)} under {protocol_title(protocol)}"
    return _by_method(
        corpus, f"{protocol}-{metric}", title, f"{note} One model serves all conditions.", columns
    )


def differences(corpus: CorpusResults) -> Tabular:
    views = {"complete": corpus.complete}
    views |= {f"{protocol} mean": mean_name(protocol) for protocol in list(corpus.protocols)[:1]}
    columns = {
        f"{METRICS[metric].label}, {title}": [
            standing.difference or (Standing(Estimate(metric, 0), is_best=True) if standing.is_best else None)
            for standing in corpus.standings(view, metric)
        ]
        for title, view in views.items()
        for metric in corpus.key_metrics
    }
    caption = (
        f"Each method's test mean less that of the one that is best on validation, with its {CONFIDENCE:.0%} "
        f"interval ({RESAMPLES:,} resamples of a {_bootstrap_note(corpus)} Shares are in percentage points. "
        "The intervals cover the choice of test data, not of seeds, and are not corrected for the number "
        "of comparisons."
    )
    rows: list[Sequence[Cell]] = list(zip(corpus.methods, *columns.values(), strict=True))
    return Tabular("differences", "differences from the best", caption, ["Method", *columns], rows)


def by_fit(corpus: CorpusResults, view: str) -> Tabular:
    rows: list[Sequence[Cell]] = [
        [
            reported.result.method,
            str(seed),
            str(fold),
            *(reported.standing_of_fit(view, name, index) for name in corpus.metrics),
        ]
        for reported in corpus.reported
        if view in reported.test.values
        for index, (seed, fold) in enumerate(reported.fits)
    ]
    header = ["Method", "Seed", "Fold", *map(metric_title, corpus.metrics)]
    caption = "In the complete condition, on the test rows; val. is on the validation rows."
    return Tabular("fits", "each seed and fold", caption, header, rows)


def confusion_counts(corpus: CorpusResults, bins: Bins) -> Tabular:
    rows: list[Sequence[Cell]] = [
        [reported.result.method, name, *map(Number, counts)]
        for reported in corpus.reported
        for name, counts in zip(bins.names, reported.confusion[bins.column], strict=True)
    ]
    header = ["Method", "Truth", *(f"Predicted {name}" for name in bins.names)]
    caption = "Test rows in the complete condition, summed over seeds and folds."
    return Tabular(*for_output(bins.output, "confusion", "confusion counts"), caption, header, rows)
