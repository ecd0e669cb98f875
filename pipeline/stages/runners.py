"""The two ways in which a stage gets frames: from workers through the row cache, or in its own process."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from affectflow.features.api import loaded, run_here
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.rows import Watcher, extract_rows
from affectflow.records import Clip, Column, Frames


class ClipFrames(Protocol):
    """The frames of each clip, in order. There are no columns if no clip could tell them."""

    @property
    def columns(self) -> tuple[Column, ...]: ...

    def __iter__(self) -> Iterator[Frames]: ...


Extract = Callable[[Job, Sequence[Clip], Watcher | None], ClipFrames]


def through_cache(cache: Path, copy: Path | None = None) -> Extract:
    """`copy` is an experiment's copy of the workspace."""
    return lambda job, clips, watch: extract_rows(job, clips, cache, watch, copy)


def in_this_process(job: Job, clips: Sequence[Clip], watch: Watcher | None) -> ClipFrames:
    found = run_here(job.extractor, job.options, clips)
    if watch:
        watch({position: frames.problems for position, frames in enumerate(found)})
    return _InMemory(loaded(job.extractor, job.options).columns, found)


@dataclass(frozen=True)
class _InMemory:
    columns: tuple[Column, ...]
    found: Sequence[Frames]

    def __iter__(self) -> Iterator[Frames]:
        names = tuple(column.name for column in self.columns)
        return (frames.named(names) for frames in self.found)
