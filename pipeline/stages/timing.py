"""Time every word: `timing.parquet`."""

from collections.abc import Mapping, Sequence
from typing import Any

from affectflow.features.extractor import Extractor
from affectflow.features.timing.aligner import COLUMNS, OTHER_SCRIPT
from affectflow.features.timing.chain import TimingOptions, given_times, time_words
from affectflow.pipeline.execution.console import say
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.stages.clips import as_clip, located_rows
from affectflow.pipeline.stages.missing import MissingRows
from affectflow.pipeline.stages.runners import Extract, through_cache
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.records import Clip, Frames, Problem, Utterance
from affectflow.store.frames import write_frames
from affectflow.store.layout import Layout
from affectflow.store.recipe import StreamRecipe
from affectflow.store.tables import read_folds


def run(workspace: Workspace, corpus: str) -> None:
    params, store, rows = workspace.params, workspace.store(corpus), located_rows(workspace, corpus)
    missing = MissingRows.of(params, corpus, rows, read_folds(store.folds))
    counted = missing if "audio" in params.from_media else None
    timings = build_timing(store, rows, params.timing, through_cache(workspace.row_cache), counted)
    if unread := sum(any(p.reason.endswith(OTHER_SCRIPT) for p in timing.problems) for timing in timings):
        say(f"{corpus}: the words of {unread:,} of {len(rows):,} rows are spread evenly, as {OTHER_SCRIPT}.")


def build_timing(
    store: Layout,
    rows: Sequence[Utterance],
    options: TimingOptions,
    extract: Extract,
    missing: MissingRows | None = None,
) -> list[Frames]:
    """Gives the word times of the rows that came with none."""
    clips = [as_clip(row) for row in rows]
    positions = {id(clip): position for position, clip in enumerate(clips)}

    def run_aligner(aligner: type[Extractor], own: Mapping[str, Any], some: Sequence[Clip]) -> list[Frames]:
        def watch(problems: Mapping[int, Sequence[Problem]]) -> None:
            # The others are stretches of clips that have been counted.
            whole = {index: positions[id(some[index])] for index in problems if id(some[index]) in positions}
            if missing:
                missing.add({position: problems[index] for index, position in whole.items()})

        return list(extract(Job.of(aligner, own), some, watch)[1])

    pairs = list(zip(rows, clips, strict=True))
    timings = time_words([clip for row, clip in pairs if row.word_times is None], options, run_aligner)
    timed = iter(timings)
    cells = (
        (row.id, next(timed) if row.word_times is None else given_times(clip, row.word_times))
        for row, clip in pairs
    )
    used = options.model_dump()
    if options.aligner == "ctc" or any("ctc" in timing.info["aligner"] for timing in timings):
        used["revision"] = options.pretrained.revision  # So that `predict` times words alike.
    recipe = StreamRecipe(extractor="timing", kind="timing", options=used, columns=COLUMNS)
    write_frames(store.timing, recipe, cells)
    return timings
