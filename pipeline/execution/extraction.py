"""Extracting chunks in a worker. A row is cached only if all that it came from is what its key says."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from affectflow.errors import AffectflowError
from affectflow.features.attempt import attempt
from affectflow.files import file_digest, file_stamp
from affectflow.pipeline.execution.cache import write_chunk
from affectflow.pipeline.execution.chunks import Done, Extracting, main_media
from affectflow.pipeline.workspace.own_files.ledger import Ledger, Reading
from affectflow.pipeline.workspace.own_files.named import named_paths
from affectflow.pipeline.workspace.own_files.watch import Watch
from affectflow.records import Clip, media_of


class Extraction:
    def __init__(self, work: Extracting) -> None:
        self._job, self._folder, self._places = work.job, work.cache, work.places
        self._reads_by_clip = False
        self._watch = Watch(work.job.kind, work.places)  # Before the import, which may read files too.
        self._ledger = Ledger(work.cache, work.places)
        self._sidecars: dict[str, list[Reading]] = defaultdict(list)
        kind = work.job.extractor
        options = kind.Options.model_validate(work.job.options)
        # On a cluster, this machine may not have the model yet.
        for name, found in kind.prepare(options).items():
            if found != work.job.backend.get(name):
                raise AffectflowError(
                    f"{work.job.name}: its {name} is {found} in a worker, and was "
                    f"{work.job.backend.get(name)} when the stage began. If it was changed meanwhile, run "
                    "again. On a cluster, give every machine the same one."
                )
        if self._watch.active:
            self._watch.expect([*named_paths(work.job.options, work.places.home), *kind.files(options)])
        self._extractor = kind(options)

    def run(self, clips: Mapping[str, Clip]) -> Done:
        files = {media.path: media.digest for clip in clips.values() for media in media_of(clip)}
        _require_as_listed(files)
        self._watch.opened.clear()
        outcomes = dict(zip(clips, attempt(self._extractor, list(clips.values())), strict=True))
        _require_as_listed(files)
        lasting = {key: outcome.frames for key, outcome in outcomes.items() if outcome.lasting}
        failures = {key: outcome.frames for key, outcome in outcomes.items() if not outcome.lasting}
        if self._watch.active:
            self._job.require_same_source()
            readings = self._attributed(self._watch.take(besides=files), clips, list(lasting))
            self._watch.require_unchanged()
            self._ledger.add(readings + self._whereabouts({key: clips[key] for key in lasting}))
            self._watch.forget_written(self._ledger)
        return Done([write_chunk(self._folder, getattr(self._extractor, "columns", ()), lasting)], failures)

    def _whereabouts(self, clips: Mapping[str, Clip]) -> list[Reading]:
        """A file that is opened for a clip may have been found by the clip's path, which no key holds."""
        self._reads_by_clip = self._reads_by_clip or bool(self._watch.inputs(self._watch.opened))
        return [
            Reading(self._places.name(Path(media.path)), keys=(key,), of="place")
            for key, clip in clips.items()
            if self._reads_by_clip and (media := main_media(clip))
        ]

    def _attributed(
        self, readings: Sequence[Reading], clips: Mapping[str, Clip], kept: Sequence[str]
    ) -> list[Reading]:
        """A sidecar, such as `clip7.txt` beside `clip7.mp4`, counts only for the rows of its clip."""
        stems = {key: {Path(media.path).stem for media in media_of(clip)} for key, clip in clips.items()}
        of_chunk = set().union(*stems.values())
        attributed: list[Reading] = []
        for reading in readings:
            stem = Path(reading.name).stem
            (self._sidecars[stem] if stem in of_chunk and reading.of == "content" else attributed).append(
                reading
            )
        for stem in sorted(of_chunk):
            if keys := tuple(key for key in kept if stem in stems[key]):
                attributed += [replace(reading, keys=keys) for reading in self._sidecars[stem]]
        return attributed


def _require_as_listed(files: Mapping[str, str]) -> None:
    for path, digest in files.items():
        if digest and _digest(path, file_stamp(Path(path))) != digest:
            raise AffectflowError(
                f"{path} is not the file that the manifest lists: it has been changed or replaced since. "
                "The finished clips are kept. Run again, which reads the corpus anew."
            )


@lru_cache(maxsize=4096)
def _digest(path: str, _stamp: object) -> str:
    """The segments of a recording, and the check after a chunk, need not read the file again."""
    return file_digest(path)
