"""Run one extractor over a corpus: `features/<extractor>.parquet`."""

from collections.abc import Sequence

from affectflow.errors import AffectflowError
from affectflow.features.joined import join, joined_columns
from affectflow.features.pooling.alignment import at_word_times
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.rows import Watcher
from affectflow.pipeline.stages.clips import as_clip, located_rows
from affectflow.pipeline.stages.missing import MissingRows
from affectflow.pipeline.stages.runners import ClipFrames, Extract, looked_up, through_cache
from affectflow.pipeline.workspace.params import NO_STREAM
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.pipeline.workspace.shared_ids import refuse_shared_ids
from affectflow.records import Utterance
from affectflow.store.frames import read_frames, write_frames
from affectflow.store.layout import Layout
from affectflow.store.tables import read_folds, write_nothing


def run(workspace: Workspace, corpus: str, extractor: str) -> None:
    store = workspace.store(corpus)
    if extractor == NO_STREAM:
        write_nothing(store.features(extractor))  # DVC needs every stage's output.
        return
    rows = located_rows(workspace, corpus)
    missing = MissingRows.of(workspace.params, corpus, rows, read_folds(store.folds))
    refuse_shared_ids(workspace, corpus, extractor)
    extract = through_cache(workspace.row_cache, workspace.folder)
    build_features(store, rows, workspace.job(extractor), extract, missing)


def build_features(
    store: Layout, rows: Sequence[Utterance], job: Job, extract: Extract, missing: MissingRows | None = None
) -> None:
    """A text extractor needs the store's word times."""
    columns, frames = _frames(job, rows, extract, missing.add if missing else None)
    if not columns:
        reason = next(frames).problems[0].reason
        raise AffectflowError(
            f"{store.folder.name}: '{job.name}' gave nothing for any row. For the first: {reason}."
        )
    if job.modality == "text":
        frames = map(at_word_times, frames, (timing for _, timing in read_frames(store.timing)), strict=True)
    ids = [row.id for row in rows]
    write_frames(store.features(job.name), job.stream_recipe(columns), zip(ids, frames, strict=True))


def _frames(job: Job, rows: Sequence[Utterance], extract: Extract, watch: Watcher | None) -> ClipFrames:
    if job.parts:
        found = {part.name: _frames(part, rows, extract, watch) for part in job.parts}
        columns, modality = {name: own for name, (own, _) in found.items()}, job.modality
        by_row = zip(*(frames for _, frames in found.values()), strict=True)
        return joined_columns(columns), (join(columns, parts, modality) for parts in by_row)
    if job.extractor.in_workers:
        return extract(job, list(map(as_clip, rows)), watch)
    return looked_up(job, rows, watch)
