"""Read a corpus into `manifest.parquet` and `folds.parquet`."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from affectflow.features.extractor import Extractor
from affectflow.files import atomic_path, file_digest, file_stamp
from affectflow.pipeline.clips import change_media, refuse_long_texts
from affectflow.pipeline.console import progress, say
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.rows import extract_rows
from affectflow.pipeline.missing import MissingRows
from affectflow.pipeline.transcription import transcribe
from affectflow.pipeline.workspace import Workspace
from affectflow.records import MEDIA_FIELDS, Clip, Frames, Media
from affectflow.store.manifest import write_manifest
from affectflow.store.tables import write_folds

HASHING_THREADS = 4


def run(workspace: Workspace, corpus: str) -> None:
    reader = workspace.reader(corpus)
    loaded = reader.load()
    refuse_long_texts(loaded.utterances)
    missing = MissingRows(workspace.params, corpus, loaded.utterances, loaded.folds)
    media = (getattr(utterance, field) for utterance in loaded.utterances for field in MEDIA_FIELDS)
    digests = _digests({file.path for file in media if file}, workspace.state / "digests" / f"{corpus}.json")
    utterances = [
        change_media(utterance, lambda media: replace(media, digest=digests[media.path]))
        for utterance in loaded.utterances
    ]
    if recogniser := workspace.params.recogniser(corpus):

        def recognise(
            kind: type[Extractor], options: Mapping[str, Any], clips: Sequence[Clip]
        ) -> list[Frames]:
            return list(extract_rows(Job.of(kind, options), clips, workspace.row_cache))

        utterances = transcribe(utterances, recogniser, recognise)
        missing.add({position: row.problems for position, row in enumerate(utterances)})

    def relative(media: Media) -> Media:
        return replace(media, path=os.path.relpath(media.path, reader.root))

    store = workspace.store(corpus)
    write_manifest(
        store.manifest, loaded.info, [change_media(utterance, relative) for utterance in utterances]
    )
    write_folds(store.folds, loaded.folds)
    say(f"{corpus}: {len(utterances)} rows, {len(digests)} files")


def _digests(paths: Collection[str], memory: Path) -> dict[str, str]:
    """The hash of each file. One that has not been touched since the last run is not read again."""
    try:
        known = json.loads(memory.read_text())
    except (FileNotFoundError, ValueError):
        known = {}

    def entry(path: str) -> list[str | int]:
        stamp = file_stamp(Path(path))
        return known[path] if tuple(known.get(path, ())[1:]) == stamp else [file_digest(path), *stamp]

    entries = {}
    with ThreadPoolExecutor(HASHING_THREADS) as threads, progress("hashing", len(paths)) as advance:
        for path, found in zip(paths, threads.map(entry, paths), strict=True):
            entries[path] = found
            advance(1)
    with atomic_path(memory) as partial:
        partial.write_text(json.dumps(entries))
    return {path: str(found[0]) for path, found in entries.items()}
