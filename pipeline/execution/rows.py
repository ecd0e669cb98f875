"""One job over many clips: what the cache lacks is extracted, and nothing else."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from uuid import uuid4

from affectflow.files import atomic_path
from affectflow.pipeline.execution.cache import RowCache
from affectflow.pipeline.execution.chunks import Done, Extracting, clip_order, make_chunks
from affectflow.pipeline.execution.console import progress, say
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.workspace.own_files.ledger import Ledger, Places, Reading
from affectflow.records import Clip, Column, Frames, Problem

Watcher = Callable[[Mapping[int, Sequence[Problem]]], None]
"""Is told the problems of rows, by their position, as soon as they are known. It may raise."""


@dataclass(frozen=True)
class Extracted:
    """The frames of each clip, in order, read from the cache one at a time."""

    cache: RowCache
    keys: Sequence[str]
    failures: dict[str, Frames]

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return self.cache.columns(self.keys)

    def __iter__(self) -> Iterator[Frames]:
        names = tuple(column.name for column in self.columns)
        for key in self.keys:
            yield (self.failures[key] if key in self.failures else self.cache.frames(key)).named(names)


def extract_rows(
    job: Job, clips: Sequence[Clip], cache_root: Path, watch: Watcher | None = None, copy: Path | None = None
) -> Extracted:
    """`copy` is an experiment's copy of the workspace that this process runs in."""
    extractor = job.extractor
    cache = RowCache(cache_root / job.digest)
    places = Places(Path.cwd(), copy or Path.cwd())
    rows = Extracted(cache, job.keys(clips), {})
    # Of equal clips, the first is the one that is extracted.
    _drop_outdated(cache, places, dict(zip(rows.keys[::-1], map(extractor.inputs, clips[::-1]), strict=True)))
    waiting: dict[str, list[int]] = defaultdict(list)
    for position, key in enumerate(rows.keys):
        waiting[key].append(position)

    def settle(keys: Sequence[str]) -> int:
        problems: dict[int, Sequence[Problem]] = {}
        for key in keys:
            found = rows.failures[key].problems if key in rows.failures else cache.problems(key)
            problems |= dict.fromkeys(waiting.pop(key), found)
        if watch:
            watch(problems)
        return len(problems)

    cached = settle([key for key in waiting if key in cache])
    if waiting:
        from affectflow.pipeline.execution.host import run_hosted

        inputs = {key: extractor.inputs(clips[positions[0]]) for key, positions in waiting.items()}
        with progress(job.name, len(clips) - cached) as advance:

            def finished(done: Done) -> None:
                rows.failures.update(done.failures)
                advance(settle([*done.failures, *(key for file in done.files for key in cache.add(file))]))

            chunks = make_chunks(job, inputs)
            run_hosted(Extracting.of(job, cache.folder, len(chunks), places), chunks, finished)
    say(f"{job.name}: {len(clips) - cached} extracted, {cached} from the cache")
    if rows.failures:
        reason = next(iter(rows.failures.values())).problems[0].reason
        say(f"{job.name}: {len(rows.failures)} failed and will be tried again by the next run; one: {reason}")
        with atomic_path(_retry_file(cache_root, job.name)) as partial:
            partial.write_text(uuid4().hex)
    return rows


def _drop_outdated(cache: RowCache, places: Places, clips: Mapping[str, Clip]) -> None:
    """The rows for which a user's extractor read a file that has changed, or whose clip has moved."""
    ledger = Ledger(cache.folder, places)

    def has_moved(reading: Reading) -> bool:
        paths = (clip_order(clips[key])[0] for key in reading.keys if key in clips)
        return reading.of == "place" and any(places.name(Path(path)) != reading.name for path in paths)

    if changed := {each for each in ledger.readings() if ledger.now(each) != each.digest or has_moved(each)}:
        everything = not all(reading.keys for reading in changed)
        keys = {key for reading in changed for key in reading.keys}
        if everything:
            cache.keep_only(())
        else:
            cache.drop(keys)
        ledger.forget(lambda each: everything or bool(each.keys and keys.issuperset(each.keys)))


def retry_mark(cache_root: Path, name: str) -> str:
    """Changes after a run with failures that may pass. As part of a fingerprint, it makes DVC try again."""
    file = _retry_file(cache_root, name)
    return file.read_text() if file.exists() else ""


def _retry_file(cache_root: Path, name: str) -> Path:
    return cache_root / "retry" / name
