"""The tables that say what the metrics rest on: the data, its problems, and the options."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from itertools import product
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from affectflow.records import SPLITS
from affectflow.store.store import Store
from affectflow.training.report.corpus import CorpusResults
from affectflow.training.report.tables import Cell, Number, Tabular

EXAMPLE_IDS = 3
# A report gets passed around, and an absolute path would give away the user's folders.
FOLDERS = re.compile(r"""(?<![^\s'"(])(?:/|[A-Za-z]:\\)(?:[^\s/\\]+[/\\])+""")


def splits(corpus: CorpusResults) -> Tabular:
    columns = [
        (f"{bins.output or 'Label'} {name}", bins.of(corpus.labels) == index)
        for bins in corpus.bins
        for index, name in enumerate(bins.names)
    ]
    caption = f"Rows of each part, and how many have each label ({corpus.target.name})."
    return _by_part(corpus.store, "splits", "splits", caption, columns)


def coverage_by_part(corpus: CorpusResults) -> Tabular:
    columns = [(f"With {modality}", has) for modality, has in corpus.coverage.present.items()]
    caption = "Rows of each part, and how many have each modality."
    return _by_part(corpus.store, "coverage-parts", "coverage of each part", caption, columns)


def _by_part(
    store: Store, name: str, title: str, caption: str, columns: list[tuple[str, np.ndarray]]
) -> Tabular:
    """Each column has its heading, and flags for the store's rows that it counts."""
    rows: list[list[Cell]] = []
    for fold, split in product(range(len(store.folds)), SPLITS):
        part = store.rows(split, fold)
        rows.append([str(fold), split, Number(len(part)), *(Number(has[part].sum()) for _, has in columns)])
    return Tabular(name, title, caption, ["Fold", "Part", "Rows", *(heading for heading, _ in columns)], rows)


def coverage(corpus: CorpusResults) -> Tabular:
    store = corpus.store
    rows: list[list[Cell]] = []
    for modality, stream in store.info.streams.items():
        by_word = store.column(f"{modality}_valid")
        present = corpus.coverage.present[modality]
        words = sum(map(len, by_word))
        rows.append(
            [
                modality,
                stream.extractor,
                Number(len(stream.pooled_names)),
                Number(int(present.sum())),
                Number(100 * present.mean(), 1),
                Number(100 * sum(map(sum, by_word)) / words, 1) if words else None,
            ]
        )
    timed = Counter(filter(None, store.column("aligner"))).most_common()
    caption = f"Of {len(store):,} rows. A row has a modality if any of its steps was measured."
    if timed:
        caption += (
            f" Rows by source of word times: {', '.join(f'{name} {count:,}' for name, count in timed)}."
        )
    header = ["Modality", "Extractor", "Columns", "Rows that have it", "Rows (%)", "Words measured (%)"]
    return Tabular("coverage", "coverage", caption, header, rows)


def problems(corpus: CorpusResults) -> Tabular:
    ids: dict[tuple[str, str, str], dict[str, None]] = {}
    for problem in corpus.store.problems().to_dict("records"):
        key = problem["modality"], problem["kind"], problem["reason"].partition(":")[0]
        ids.setdefault(key, {})[problem["id"]] = None
    rows: list[list[Cell]] = [
        [*key, Number(len(found)), ", ".join(list(found)[:EXAMPLE_IDS])]
        for key, found in sorted(ids.items(), key=lambda item: (-len(item[1]), item[0]))
    ]
    caption = "The store's problems.parquet has every row and its details." if rows else "None were recorded."
    header = ["Modality", "Kind", "Reason", "Rows", "Examples"]
    return Tabular("problems", "problems", caption, header, rows)


def suspect_transcripts(corpus: CorpusResults) -> Tabular:
    found = corpus.store.problems()
    found = found[(found["kind"] == "suspect") & found["modality"].isin(["text", "timing"])]
    reasons: dict[int, list[str]] = {}
    for id_, reason in zip(found["id"], found["reason"], strict=True):
        if id_ in corpus.row_of:
            reasons.setdefault(corpus.row_of[id_], []).append(reason)
    scores, transcripts = corpus.store.column("fit"), corpus.store.column("transcript")
    rows: list[list[Cell]] = [
        [
            corpus.store.ids[row],
            None if scores[row] is None else Number(scores[row], 2),
            transcripts[row],
            "; ".join(reasons[row]),
        ]
        for row in sorted(reasons, key=lambda row: (scores[row] is None, scores[row] or 0, row))
    ]
    caption = (
        "Worst first. Fit is the alignment score: how well the transcript matches the audio, from 0 to 1."
    )
    return Tabular("suspects", "suspect transcripts", caption, ["Id", "Fit", "Transcript", "Reason"], rows)


def recipe(corpus: CorpusResults) -> Tabular:
    made = corpus.store.info
    rows: list[list[Cell]] = [
        [
            modality,
            f"{stream.extractor} ({stream.kind})",
            _options(stream.options),
            _options(stream.backend),
        ]
        for modality, stream in made.streams.items()
    ]
    if made.timing:
        rows.append(["word times", "", _options(made.timing), ""])
    caption = "How the features were made."
    if made.grid_step is not None:
        caption += f" Where text is absent, audio and vision come from a grid of {made.grid_step:g} s steps."
    return Tabular("recipe", "feature recipe", caption, ["Stream", "Extractor", "Options", "Versions"], rows)


def corpus_notes(corpus: CorpusResults) -> Tabular:
    found = corpus.store.info.corpus
    rows = [["reader", found.reader]]
    rows += [[topic, _without_folders(note)] for topic, note in found.notes.items()]
    return Tabular("notes", "notes on the corpus", "From its reader.", ["Topic", "Note"], rows)


def method_notes(corpus: CorpusResults) -> Tabular:
    rows = [[methods, topic, _without_folders(note)] for methods, topic, note in corpus.notes()]
    header = ["Methods", "Topic", "Note"]
    return Tabular("method-notes", "notes on the methods", "Recorded in training.", header, rows)


def method_options(corpus: CorpusResults) -> Tabular:
    rows = [
        [
            reported.result.method,
            reported.about.get("kind", ""),
            *(_options(reported.about.get(key, {})) for key in ("options", "settings")),
        ]
        for reported in corpus.reported
    ]
    header = ["Method", "Kind", "Options", "Training"]
    caption = "As resolved for this corpus. Those that a search chose for each fold are under Search."
    return Tabular("settings", "options", caption, header, rows)


def _options(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}: {option_text(value)}" for key, value in options.items())


def option_text(value: Any) -> str:
    """As in `params.yaml`, but with no folders."""
    if isinstance(value, Mapping):
        return f"{{{_options(value)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(option_text, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    paths = (path for path in (PurePosixPath(value), PureWindowsPath(value)) if path.is_absolute())
    return next((f"…/{path.name}" for path in paths), value)


def _without_folders(note: str) -> str:
    return FOLDERS.sub("…/", note)
