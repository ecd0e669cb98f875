"""An extractor with its options: all that a worker needs to know, and the key of its cached rows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from affectflow.features.extractor import Extractor
from affectflow.features.registry import EXTRACTORS
from affectflow.files import value_digest
from affectflow.options import parse_options
from affectflow.pipeline.sources import library_versions, source_digest
from affectflow.records import MEDIA_FIELDS, Clip, Column
from affectflow.store.info import StreamInfo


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
            "source": source_digest(extractor.__module__, "affectflow.features.attempt"),
            **library_versions(extractor.libraries),
            **extractor.prepare(parsed),
        }
        return cls(name, kind, parsed.model_dump(mode="json"), backend)

    @classmethod
    def of(cls, extractor: type[Extractor], options: Mapping[str, Any]) -> "Job":
        """For an aligner or a recogniser, which has no entry under `extractors`."""
        name = extractor.__module__.rpartition(".")[2]
        return cls.create(name, f"{extractor.__module__}:{extractor.__name__}", options)

    @property
    def extractor(self) -> type[Extractor]:
        return EXTRACTORS.load(self.kind)

    @property
    def digest(self) -> str:
        return value_digest([self.kind, self.options, self.backend])

    def stream_info(self, columns: tuple[Column, ...]) -> StreamInfo:
        return StreamInfo(
            extractor=self.name, kind=self.kind, options=self.options, backend=self.backend, columns=columns
        )


def clip_key(extractor: type[Extractor], clip: Clip) -> str:
    """A hash of what the extractor reads. Files count by their content, so a corpus may move."""
    inputs = asdict(extractor.inputs(clip))
    for media in filter(None, (inputs[field] for field in MEDIA_FIELDS)):
        media["path"] = Path(media["path"]).name if extractor.reads_name else None
    return value_digest(inputs)
