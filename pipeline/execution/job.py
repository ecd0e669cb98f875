"""An extractor with its options: all that a worker needs to know, and the key of its cached rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from affectflow.features.extractor import Extractor
from affectflow.features.registry import EXTRACTORS
from affectflow.files import value_digest
from affectflow.identity import chosen_fields, declared_versions, departures
from affectflow.options import parse_options
from affectflow.pipeline.workspace.meanwhile import changed_meanwhile
from affectflow.pipeline.workspace.sources import is_own, library_versions, own_source
from affectflow.records import MEDIA_FIELDS, Clip, Column, Media
from affectflow.store.recipe import JOINED, StreamRecipe, of_part
from affectflow.words import spaced_groups


@dataclass(frozen=True)
class Job:
    name: str
    kind: str
    options: dict[str, Any]
    backend: dict[str, str]
    """The versions of the code, the libraries and the model, and the hash of a user's source."""
    parts: tuple[Job, ...] = ()
    """The extractors that it joins."""

    @classmethod
    def create(cls, name: str, kind: str, options: Mapping[str, Any]) -> Job:
        """Validate the options, and fetch the model if it is not there yet."""
        extractor = EXTRACTORS.load(kind)
        parsed = parse_options(extractor.Options, options, f"extractors.{name}")
        backend = code_versions(extractor) | own_source(EXTRACTORS, kind) | extractor.prepare(parsed)
        values = parsed.model_dump(mode="json")
        entries = values["parts"].items() if kind == JOINED else ()
        parts = tuple(
            cls.create(part, entry["kind"], {key: entry[key] for key in entry if key != "kind"})
            for part, entry in entries
        )
        backend |= {of_part(part.name, key): value for part in parts for key, value in part.backend.items()}
        return cls(name, kind, values, backend, parts)

    @classmethod
    def of(cls, extractor: type[Extractor], options: Mapping[str, Any]) -> Job:
        """For an aligner or a recogniser, which has no entry under `extractors`."""
        return cls.create(extractor.name, f"{extractor.__module__}:{extractor.__name__}", options)

    @property
    def extractor(self) -> type[Extractor]:
        return EXTRACTORS.load(self.kind)

    @property
    def parsed_options(self) -> Extractor.Options:
        return self.extractor.Options.model_validate(self.options)

    @property
    def modality(self) -> str:
        return self.extractor.modality_of(self.parsed_options)

    @property
    def cached(self) -> list[Job]:
        """Itself or its parts, as far as they have rows in the cache."""
        return [job for job in self.parts or [self] if job.extractor.in_workers]

    @property
    def digest(self) -> str:
        """Names the folder of its rows. An aligner or a recogniser counts by name, so its module may move."""
        known_as = self.kind if is_own(self.kind) else getattr(self.extractor, "name", self.kind)
        return value_digest([known_as, departures(self.parsed_options), self.backend])

    def require_same_source(self) -> None:
        if own_source(EXTRACTORS, self.kind).get("source") != self.backend.get("source"):
            raise changed_meanwhile(f"The code of the extractor '{self.name}'")

    def stream_recipe(self, columns: tuple[Column, ...]) -> StreamRecipe:
        by_prefix = {of_part(part.name, ""): part for part in self.parts} or {"": self}
        backend = self.backend | {
            f"{prefix}{key}": remark
            for prefix, job in by_prefix.items()
            for key, remark in job.extractor.remarks(job.parsed_options).items()
        }
        spreading = tuple(
            key for key, job in by_prefix.items() if job.extractor.pools_spread(job.parsed_options)
        )
        return StreamRecipe(
            extractor=self.name,
            kind=self.kind,
            options=self.options,
            backend=backend,
            columns=columns,
            spread=tuple(
                each.name for each in columns if each.pooling != "angle" and each.name.startswith(spreading)
            ),
        )

    def keys(self, clips: Iterable[Clip]) -> list[str]:
        """For each clip, a hash of what the extractor reads. Files count by content, so a corpus may move."""
        by_path = self.extractor.reads_path(self.parsed_options)
        keys = []
        for clip in map(self.extractor.inputs, clips):
            files = {
                name: _described(media, by_path) for name in MEDIA_FIELDS if (media := getattr(clip, name))
            }
            keys.append(value_digest([clip.words, spaced_groups(clip.words), files]))
        return keys


def code_versions(extractor: type[Extractor]) -> dict[str, str]:
    """`version` is the class's own and then its bases', as in 2.1. Its libraries' follow."""
    return {
        "version": ".".join(map(str, declared_versions(extractor))),
        **library_versions(extractor.libraries),
    }


def _described(media: Media, by_path: bool) -> dict[str, Any]:
    return chosen_fields(media) | {"path": by_path and media.path}
