"""Time every word: `timing.parquet`."""

from collections.abc import Mapping, Sequence
from typing import Any

from affectflow.features.extractor import Extractor
from affectflow.features.timing.aligner import COLUMNS, OTHER_SCRIPT
from affectflow.features.timing.chain import given_times, time_words
from affectflow.pipeline.execution.console import say
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.rows import extract_rows
from affectflow.pipeline.stages.clips import as_clip, located_utterances
from affectflow.pipeline.stages.missing import MissingRows
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.records import Clip, Frames, Problem
from affectflow.store.frames import write_frames
from affectflow.store.recipe import StreamRecipe
from affectflow.store.tables import read_folds


def run(workspace: Workspace, corpus: str) -> None:
    params = workspace.params
    utterances = located_utterances(workspace, corpus)
    missing = MissingRows(params, corpus, utterances, read_folds(workspace.store(corpus).folds))
    clips = [as_clip(utterance) for utterance in utterances]
    positions = {id(clip): position for position, clip in enumerate(clips)}

    def run_aligner(
        aligner: type[Extractor], options: Mapping[str, Any], some: Sequence[Clip]
    ) -> list[Frames]:
        def watch(problems: Mapping[int, Sequence[Problem]]) -> None:
            if "audio" in params.used:
                # The others are stretches of clips that have been counted.
                whole = {
                    index: positions[id(some[index])] for index in problems if id(some[index]) in positions
                }
                missing.add({position: problems[index] for index, position in whole.items()})

        return list(extract_rows(Job.of(aligner, options), some, workspace.row_cache, watch))

    pairs = list(zip(utterances, clips, strict=True))
    timings = time_words([clip for row, clip in pairs if row.word_times is None], params.timing, run_aligner)
    if unread := sum(any(p.reason.endswith(OTHER_SCRIPT) for p in timing.problems) for timing in timings):
        say(f"{corpus}: the words of {unread:,} of {len(clips):,} rows are spread evenly, as {OTHER_SCRIPT}.")
    timed = iter(timings)
    rows = (
        (row.id, next(timed) if row.word_times is None else given_times(clip, row.word_times))
        for row, clip in pairs
    )
    recipe = params.timing.model_dump()
    if params.timing.aligner == "ctc" or any("ctc" in timing.info["aligner"] for timing in timings):
        recipe["revision"] = params.timing.pretrained.revision  # So that `predict` times words alike.
    info = StreamRecipe(extractor="timing", kind="timing", options=recipe, columns=COLUMNS)
    write_frames(workspace.store(corpus).timing, info, rows)
