"""Run one extractor over a corpus: `features/<extractor>.parquet`."""

from affectflow.errors import AffectflowError
from affectflow.features.pooling.alignment import at_word_times
from affectflow.pipeline.execution.rows import extract_rows
from affectflow.pipeline.stages.clips import as_clip, located_utterances
from affectflow.pipeline.stages.missing import MissingRows
from affectflow.pipeline.workspace.params import NO_STREAM
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.store.frames import read_frames, write_frames
from affectflow.store.tables import read_folds, write_nothing


def run(workspace: Workspace, corpus: str, extractor: str) -> None:
    store = workspace.store(corpus)
    if extractor == NO_STREAM:
        write_nothing(store.features(extractor))  # DVC needs every stage's output.
        return
    utterances = located_utterances(workspace, corpus)
    missing = MissingRows(workspace.params, corpus, utterances, read_folds(store.folds))
    job = workspace.job(extractor)
    clips = [as_clip(utterance) for utterance in utterances]
    rows = extract_rows(job, clips, workspace.row_cache, missing.add, workspace.folder)
    if not rows.columns:
        reason = next(iter(rows)).problems[0].reason
        raise AffectflowError(f"{corpus}: '{extractor}' gave nothing for any row. For the first: {reason}.")
    frames = iter(rows)
    if job.extractor.modality == "text":
        frames = map(at_word_times, rows, (timing for _, timing in read_frames(store.timing)))
    ids = [utterance.id for utterance in utterances]
    write_frames(store.features(extractor), job.stream_info(rows.columns), zip(ids, frames, strict=True))
