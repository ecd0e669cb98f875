"""How a stage gets frames: from workers through the row cache, in its own process, or from a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from affectflow.features.api import loaded, run_here
from affectflow.features.attempt import attempt
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.rows import Watcher, extract_rows
from affectflow.pipeline.stages.clips import as_clip
from affectflow.records import Clip, Column, Frames, Utterance

ClipFrames = tuple[tuple[Column, ...], Iterator[Frames]]
"""The columns, of which there are none if no clip could tell them, and the frames of each clip in order."""
Extract = Callable[[Job, Sequence[Clip], Watcher | None], ClipFrames]


def through_cache(cache: Path, copy: Path | None = None) -> Extract:
    """`copy` is an experiment's copy of the workspace."""

    def extract(job: Job, clips: Sequence[Clip], watch: Watcher | None) -> ClipFrames:
        found = extract_rows(job, clips, cache, watch, copy)
        return found.columns, iter(found)

    return extract


def in_this_process(job: Job, clips: Sequence[Clip], watch: Watcher | None) -> ClipFrames:
    found, extractor = run_here(job.extractor, job.options, clips), loaded(job.extractor, job.options)
    if watch:
        watch({position: frames.problems for position, frames in enumerate(found)})
    return extractor.columns, (frames.named(extractor.names) for frames in found)


def looked_up(job: Job, rows: Sequence[Utterance], watch: Watcher | None) -> ClipFrames:
    """A row at a time, since a folder of arrays may not fit in memory."""
    table = loaded(job.extractor, job.options)

    def found() -> Iterator[Frames]:
        for position, row in enumerate(rows):
            frames = attempt(table, [replace(as_clip(row), id=row.id)])[0].frames
            if watch:
                watch({position: frames.problems})
            yield frames.named(table.names)

    return table.columns, found()
