"""The two ways in which a stage gets frames: from workers through the row cache, or in its own process."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from affectflow.features.api import loaded, run_here
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.rows import Watcher, extract_rows
from affectflow.records import Clip, Column, Frames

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
