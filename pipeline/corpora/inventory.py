"""What `affectflow check` says about a corpus before anything is extracted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from affectflow.errors import first_few
from affectflow.pipeline.corpora import splits
from affectflow.pipeline.corpora.reader import Corpus
from affectflow.records import SPLITS
from affectflow.training.tasks.registry import task_of

NAMES_SHOWN = 20


def take_inventory(corpus: Corpus) -> list[str]:
    notes = corpus.info.notes | {"split": corpus.split_description}
    return [
        *(f"{topic}: {note}" for topic, note in notes.items()),
        *_sizes(corpus),
        *_labels(corpus),
        *(
            f"{unit}s in more than one part, which this split allows: {_some(names)}"
            for unit, names in corpus.shared.items()
        ),
        *_gaps(corpus),
    ]


def _against(found: int, published: int | None) -> str:
    if published is None:
        return f"{found:,}"
    return f"{found:,} (as published)" if found == published else f"{found:,} (published: {published:,})"


def _some(names: Sequence[str]) -> str:
    return f"{len(names):,} ({first_few(names, NAMES_SHOWN)})"


def _sizes(corpus: Corpus) -> Iterator[str]:
    rows, usual = corpus.utterances, corpus.usual
    yield f"rows: {_against(len(rows), usual.rows if usual else None)}"
    for unit in splits.UNITS:
        if names := {getattr(row, unit) for row in rows} - {None}:
            yield f"{unit}s: {len(names):,}"
    single = len(corpus.folds) == 1
    for number, fold in enumerate(corpus.folds):
        sizes = Counter(fold.values())
        published = usual.parts if usual and single else {}
        parts = ", ".join(f"{part} {_against(sizes[part], published.get(part))}" for part in SPLITS)
        yield f"{'parts' if single else f'fold {number}'}: {parts}"


def _labels(corpus: Corpus) -> Iterator[str]:
    published: Mapping[str, int] = corpus.usual.classes if corpus.usual else {}
    labels = {row.id: row.label for row in corpus.utterances}
    return task_of(corpus.info.target).inventory(
        labels, corpus.folds, lambda name, size: _against(size, published.get(name))
    )


def _gaps(corpus: Corpus) -> Iterator[str]:
    ids: dict[str, list[str]] = defaultdict(list)
    for row in corpus.utterances:
        lacking = [name for name in ("audio", "video") if getattr(row, name) is None]
        if lacking:
            ids[f"rows with no {' or '.join(lacking)} file"].append(row.id)
        if not row.text:
            ids["rows with no transcript"].append(row.id)
        for problem in row.problems:
            ids[f"{problem.kind}, {problem.reason.partition(':')[0]}"].append(row.id)
    if corpus.unmatched:
        ids["files that no row uses"] = list(corpus.unmatched)
    for what, names in ids.items():
        yield f"{what}: {_some(names)}"
