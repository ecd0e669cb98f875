"""Read a corpus into `manifest.parquet` and `folds.parquet`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from affectflow.pipeline.corpora.reader import Corpus
from affectflow.pipeline.execution.console import say
from affectflow.pipeline.stages.clips import change_media, refuse_long_texts
from affectflow.pipeline.stages.missing import MissingRows
from affectflow.pipeline.stages.runners import Extract, through_cache
from affectflow.pipeline.stages.transcription import transcribe
from affectflow.pipeline.workspace.digests import Digests
from affectflow.pipeline.workspace.kept_splits import KeptSplits
from affectflow.pipeline.workspace.params import Params
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.records import Media
from affectflow.store.layout import Layout
from affectflow.store.manifest import write_manifest
from affectflow.store.tables import write_folds
from affectflow.training.data.dialogues import Dialogues
from affectflow.training.fitting.entry import lineage, sample_options
from affectflow.training.tasks.learnable import check_labels
from affectflow.training.tasks.registry import task_of

NO_TRAINING = "AFFECTFLOW_NO_TRAINING"  # set by a command that is asked only for the store


def run(workspace: Workspace, corpus: str) -> None:
    params, reader, kept = workspace.params, workspace.reader(corpus), KeptSplits(workspace, corpus)
    loaded = reader.load(kept.settle)
    refuse_unlearnable(params, loaded)
    missing = MissingRows.of(params, corpus, loaded.utterances, loaded.folds)
    store, extract = workspace.store(corpus), through_cache(workspace.row_cache)
    build_manifest(store, loaded, reader.root, kept.digests, params.recogniser(corpus), extract, missing)
    kept.save()
    say(f"{corpus}: {len(loaded.utterances)} rows, {len(kept.digests)} files")


def refuse_unlearnable(params: Params, corpus: Corpus) -> None:
    """Before any extraction, unless the run trains nothing."""
    if params.methods and not os.environ.get(NO_TRAINING):
        check_labels({row.id: row.label for row in corpus.utterances}, corpus.folds, corpus.info.target)
        _refuse_methods(params, corpus)


def _refuse_methods(params: Params, corpus: Corpus) -> None:
    target, rows = corpus.info.target, corpus.utterances
    dialogues = Dialogues(*([getattr(row, name) for row in rows] for name in Dialogues.COLUMNS))
    if dialogues.fault or not task_of(target).class_names:  # Otherwise all can, and torch is slow to import.
        from affectflow.training.fitting.pairing import check_corpus

        for name, entry in params.methods.items():
            for options in sample_options(lineage(params.methods, name)):
                check_corpus(entry.kind, options, target, dialogues)


def build_manifest(
    store: Layout,
    corpus: Corpus,
    root: Path,
    digests: Digests,
    recogniser: Mapping[str, str] | None,
    extract: Extract,
    missing: MissingRows | None = None,
) -> None:
    """With a `recogniser`, rows that have no transcript get one."""
    refuse_long_texts(corpus.utterances)
    rows = digests.filled(corpus.utterances)
    digests.save()
    if recogniser:
        rows = transcribe(rows, recogniser, extract)
        if missing:
            missing.add({position: row.problems for position, row in enumerate(rows)})

    def relative(media: Media) -> Media:
        return replace(media, path=os.path.relpath(media.path, root))

    write_manifest(store.manifest, corpus.info, [change_media(row, relative) for row in rows])
    write_folds(store.folds, corpus.folds)
