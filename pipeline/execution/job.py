"""An extractor with its options: all that a worker needs to know, and the key of its cached rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from affectflow.features.extractor import Extractor
from affectflow.features.registry import EXTRACTORS
from affectflow.files import value_digest
from affectflow.options import parse_options
from affectflow.pipeline.workspace.meanwhile import changed_meanwhile
from affectflow.pipeline.workspace.sources import library_versions, source_digest
from affectflow.records import MEDIA_FIELDS, Clip, Column
from affectflow.store.recipe import StreamRecipe
from affectflow.words import spaced_groups


@dataclass(frozen=True)
class Job:
    name: str
    kind: str
    options: dict[str, Any]
    backend: dict[str, str]
    """Versions of the source, the libraries and the model."""

    @classmethod
    def create(cls, name: str, kind: str, options: Mapping[str, Any]) -> "Job":
        """Validate the options, and fetch the model if it is not there yet."""
        extractor = EXTRACTORS.load(kind)
        parsed = parse_options(extractor.Options, options, f"extractors.{name}")
        backend = {
            "source": _source(extractor),
            **library_versions(extractor.libraries),
            **extractor.prepare(parsed),
        }
        return cls(name, kind, parsed.model_dump(mode="json"), backend)

    @classmethod
    def of(cls, extractor: type[Extractor], options: Mapping[str, Any]) -> "Job":
        """For an aligner or a recogniser, which has no entry under `extractors`."""
        return cls.create(extractor.name, f"{extractor.__module__}:{extractor.__name__}", options)

    @property
    def extractor(self) -> type[Extractor]:
        return EXTRACTORS.load(self.kind)

    @property
    def digest(self) -> str:
        return value_digest([self.kind, self.options, self.backend])

    def require_same_source(self) -> None:
        if _source(self.extractor) != self.backend["source"]:
            raise changed_meanwhile(f"The code of the extractor '{self.name}'")

    def stream_info(self, columns: tuple[Column, ...]) -> StreamRecipe:
        return StreamRecipe(
            extractor=self.name, kind=self.kind, options=self.options, backend=self.backend, columns=columns
        )

    def keys(self, clips: Iterable[Clip]) -> list[str]:
        """For each clip, a hash of what the extractor reads. Files count by content, so a corpus may move."""
        extractor = self.extractor
        by_path = extractor.reads_path(extractor.Options.model_validate(self.options))
        keys = []
        for clip in map(extractor.inputs, clips):
            files = (getattr(clip, field) for field in MEDIA_FIELDS)
            described = [media and {**vars(media), "path": by_path and media.path} for media in files]
            keys.append(value_digest([clip.words, spaced_groups(clip.words), described]))
        return keys


def _source(extractor: type[Extractor]) -> str:
    return source_digest(extractor.__module__, "affectflow.features.attempt")
