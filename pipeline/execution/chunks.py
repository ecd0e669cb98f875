"""Extraction as the work of a flow. A *chunk* is the clips that a worker is sent at once, by their keys."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from affectflow.features.attempt import ClipOutcome
from affectflow.features.extractor import Extractor
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.pool import Lost, Worker
from affectflow.pipeline.execution.resources import Machine, Needs, plan_workers, positive_setting
from affectflow.pipeline.execution.work import Work
from affectflow.pipeline.workspace.own_files.ledger import Places
from affectflow.records import Clip, Frames, Media

TIME_LIMIT_SECONDS = 1800  # for a chunk, and then for each of its clips alone
# A chunk grows up to this many times to keep a long recording's segments with one worker.
MOST_CHUNKS_PER_FILE = 4
LEAST_CHUNK = 3  # clips; a smaller chunk would not repay its Prefect task

Chunk = Mapping[str, Clip]


@dataclass(frozen=True)
class Done:
    """What came of a chunk."""

    files: list[Path] = field(default_factory=list)
    failures: dict[str, Frames] = field(default_factory=dict)
    """Clips whose failure may pass, and so is not cached."""


@dataclass(frozen=True, kw_only=True)
class Extracting(Work):
    flow = "affectflow-extract"
    job: Job
    modality: str
    cache: Path

    @classmethod
    def of(cls, job: Job, cache: Path, chunks: int, places: Places) -> Extracting:
        modality, needs = job.extractor.modality, needs_of(job.extractor, chunks)
        return cls(
            name=job.name, kind=job.kind, needs=needs, places=places, job=job, modality=modality, cache=cache
        )

    def start(self) -> Callable[[Chunk], Done]:
        from affectflow.pipeline.execution.extraction import Extraction

        return Extraction(self).run

    def perform(self, worker: Worker, unit: Chunk) -> Done:
        try:
            return worker.ask(unit, positive_setting("AFFECTFLOW_TIME_LIMIT", TIME_LIMIT_SECONDS))
        except Lost as cause:
            if len(unit) == 1 and not worker.closed:
                failure = ClipOutcome.failure(self.modality, f"the extractor {cause}")
                return Done(failures=dict.fromkeys(unit, failure.frames))
        done = Done()
        for key, clip in unit.items():
            alone = self.perform(worker, {key: clip})
            done.files.extend(alone.files)
            done.failures.update(alone.failures)
        return done


def needs_of(extractor: type[Extractor], chunks: int) -> Needs:
    return Needs(extractor.uses_torch, extractor.memory_gb, chunks)


def main_media(clip: Clip) -> Media | None:
    return clip.video or clip.audio or clip.text_features


def make_chunks(job: Job, clips: Mapping[str, Clip]) -> list[dict[str, Clip]]:
    """In the order of files and times, or for text of length.

    With several workers the last chunks shrink, so that none waits long for another to finish.
    """
    workers = len(plan_workers(needs_of(job.extractor, len(clips)), Machine.here()))
    chunks: list[dict[str, Clip]] = []
    last_file, size = "", 0
    for number, key in enumerate(sorted(clips, key=lambda key: clip_order(clips[key]))):
        file = clip_order(clips[key])[0]
        most = size * (MOST_CHUNKS_PER_FILE if file and file == last_file else 1)
        if not chunks or len(chunks[-1]) >= most:
            chunks.append({})
            share = math.ceil((len(clips) - number) / (2 * workers - 1))
            size = min(job.extractor.batch_size, max(share, LEAST_CHUNK), math.ceil(len(clips) / workers))
        chunks[-1][key] = clips[key]
        last_file = file
    return chunks


def clip_order(clip: Clip) -> tuple[str, float, int]:
    media = main_media(clip)
    return (media.path, media.start, 0) if media else ("", 0.0, sum(map(len, clip.words)))
