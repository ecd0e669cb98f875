"""Read a corpus into `manifest.parquet` and `folds.parquet`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from affectflow.features.extractor import Extractor
from affectflow.pipeline.execution.console import say
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.rows import extract_rows
from affectflow.pipeline.stages.clips import change_media, refuse_long_texts
from affectflow.pipeline.stages.missing import MissingRows
from affectflow.pipeline.stages.transcription import transcribe
from affectflow.pipeline.workspace.digests import Digests
from affectflow.pipeline.workspace.kept_splits import KeptSplits
from affectflow.pipeline.workspace.learnable import refuse_unlearnable
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.records import Clip, Frames, Media
from affectflow.store.manifest import write_manifest
from affectflow.store.tables import write_folds


def run(workspace: Workspace, corpus: str) -> None:
    reader = workspace.reader(corpus)
    digests = Digests(workspace, corpus)
    kept = KeptSplits(workspace, corpus, digests)
    kept.adopt()
    loaded = reader.load(kept.settle)
    refuse_unlearnable(workspace.params, loaded)
    refuse_long_texts(loaded.utterances)
    missing = MissingRows(workspace.params, corpus, loaded.utterances, loaded.folds)
    utterances = digests.filled(loaded.utterances)
    digests.save()
    if recogniser := workspace.params.recogniser(corpus):

        def recognise(
            kind: type[Extractor], options: Mapping[str, Any], clips: Sequence[Clip]
        ) -> list[Frames]:
            return list(extract_rows(Job.of(kind, options), clips, workspace.row_cache))

        utterances = transcribe(utterances, recogniser, recognise)
        missing.add({position: row.problems for position, row in enumerate(utterances)})

    def relative(media: Media) -> Media:
        return replace(media, path=os.path.relpath(media.path, reader.root))

    kept.save()
    store = workspace.store(corpus)
    write_manifest(
        store.manifest, loaded.info, [change_media(utterance, relative) for utterance in utterances]
    )
    write_folds(store.folds, loaded.folds)
    say(f"{corpus}: {len(utterances)} rows, {len(digests)} files")
