"""`params.yaml`, read as DVC reads it and validated."""

import json
import re
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from affectflow.errors import AffectflowError
from affectflow.features.timing.chain import TimingOptions
from affectflow.options import Entry, Options, parse_options, suggestion
from affectflow.pipeline.workspace.yaml_files import as_yaml, editable, read_yaml
from affectflow.records import MODALITIES, Modality
from affectflow.store.recipe import FEATURE_TABLE, JOINED
from affectflow.training.fitting.entry import MethodEntry
from affectflow.training.fitting.options import TrainOptions

NO_STREAM = "none"
OPTION_SECTIONS = ("timing", "train")  # All of their keys have defaults.


def _plain(name: str) -> str:
    """Names become folders, DVC's stage names and words of a shell command."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", name):
        raise ValueError(f"'{name}' must start with a letter, and hold only a to z, digits, _ and -.")
    return name


Name = Annotated[str, AfterValidator(_plain)]


class CorpusEntry(Entry):
    reader: str
    max_missing: float = Field(default=0.05, ge=0, le=1)
    transcribe: str | None = None
    """The Whisper model that transcribes rows which have no transcript."""


class ComponentEntry(Entry):
    kind: str


class StreamNames(Options):
    text: Name
    audio: Name
    vision: Name

    @field_validator("*", mode="before")
    @classmethod
    def _not_null(cls, name: Any) -> Any:
        """DVC makes stage and file names of these."""
        if name is None or name is False:
            raise ValueError(f"to leave a modality out, write `{NO_STREAM}`.")
        return name


class Params(Options):
    corpora: dict[Name, CorpusEntry] = Field(min_length=1)
    streams: StreamNames
    extractors: dict[Name, dict[str, Any]]
    timing: TimingOptions
    methods: dict[Name, MethodEntry]
    train: TrainOptions

    @model_validator(mode="before")
    @classmethod
    def _empty_is_the_default(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A stage names these under `params`, and DVC refuses a key that is not in the file."""
        for name in OPTION_SECTIONS:
            if name not in values:
                raise ValueError(f"DVC needs the section `{name}`. For its defaults, write `{name}: {{}}`.")
        values = values | {name: {} for name in OPTION_SECTIONS if values[name] is None}
        if isinstance(extractors := values.get("extractors"), dict) and NO_STREAM in extractors:
            values["extractors"] = extractors | {NO_STREAM: extractors[NO_STREAM] or {}}
        return values

    @model_validator(mode="after")
    def _streams_name_extractors(self) -> Self:
        for modality, name in self.streams:
            if name not in self.extractors:
                hint = "Add `none: {}` there." if name == NO_STREAM else suggestion(name, self.extractors)
                raise ValueError(f"streams.{modality} is '{name}', which is not under `extractors`. {hint}")
        if not self.used:
            raise ValueError("every stream is `none`, so there is nothing to extract.")
        return self

    @model_validator(mode="after")
    def _stage_names_differ(self) -> Self:
        """DVC joins the two names with a dash, and of two stages with one name it silently runs one."""
        for stage, parts in (("train", self.methods), ("extract", {name for _, name in self.streams})):
            seen: dict[str, tuple[str, str]] = {}
            for pair in product(self.corpora, sorted(parts)):
                if (other := seen.setdefault(name := "-".join(pair), pair)) != pair:
                    raise ValueError(
                        f"the corpus '{other[0]}' with '{other[1]}', and '{pair[0]}' with '{pair[1]}', would "
                        f"both be the stage {stage}@{name}. Rename one, as with _ in place of -."
                    )
        return self

    @property
    def used(self) -> dict[Modality, str]:
        """The extractor of each modality that is not left out."""
        chosen = {modality: getattr(self.streams, modality) for modality in MODALITIES}
        return {modality: name for modality, name in chosen.items() if name != NO_STREAM}

    def recogniser(self, corpus: str) -> dict[str, str] | None:
        """Whisper's options, if the corpus asks for it."""
        model = self.corpora[corpus].transcribe
        return {"model": model, "language": self.timing.language} if model else None

    def extractor(self, name: str) -> ComponentEntry:
        return parse_options(ComponentEntry, self.written_out(name), f"extractors.{name}")

    def written_out(self, name: str) -> dict[str, Any]:
        """An entry under `extractors`, with the entries of the parts that it names."""
        entry = self.extractors[name]
        if entry.get("kind") != JOINED or isinstance(parts := entry.get("parts"), dict):
            return entry
        where = f"extractors.{name}.parts"
        if not isinstance(parts, list) or not all(isinstance(part, str) for part in parts):
            raise AffectflowError(f"{where}: give names under `extractors` in square brackets.")
        for part in parts:
            if part not in self.extractors:
                raise AffectflowError(f"{where}: there is no '{part}'. {suggestion(part, self.extractors)}")
            if parts.count(part) > 1:
                raise AffectflowError(f"{where}: '{part}' is listed twice.")
        return entry | {"parts": {part: self.extractors[part] for part in parts}}

    def parts(self, name: str) -> dict[str, str]:
        """The kind of each extractor that an entry joins, or else its own, by name."""
        entry = self.written_out(name)
        entries = entry["parts"] if entry.get("kind") == JOINED else {name: entry}
        return {
            part: str(each.get("kind")) if isinstance(each, dict) else "" for part, each in entries.items()
        }

    @property
    def from_media(self) -> list[Modality]:
        """The modalities in use that no feature table supplies."""
        return [m for m, name in self.used.items() if set(self.parts(name).values()) != {FEATURE_TABLE}]


def read_sections(path: Path) -> dict[str, Any]:
    """The file as it is written."""
    if not path.is_file():
        raise AffectflowError(
            f"There is no {path.name} here. Go to a workspace, or make one with `affectflow init DIR`."
        )
    if not isinstance(values := read_yaml(path), dict):
        raise AffectflowError(f"{path.name} has none of its sections: {', '.join(Params.model_fields)}.")
    return values


def read_params(path: Path) -> Params:
    values = read_sections(path)
    try:
        return parse_options(Params, values, "")
    except AffectflowError as error:
        raise AffectflowError("\n".join(f"{path.name}: {line}" for line in str(error).splitlines())) from None


def with_changes(text: str, changes: Mapping[str, Any]) -> str:
    """The text of a `params.yaml` with keys such as `streams.audio` set. Its comments stay."""
    params = editable(text)
    for key, value in changes.items():
        *parents, last = key.split(".")
        section = params
        for depth, parent in enumerate(parents):
            # Sections and their entries must be there. An option that is a mapping need not be written.
            if section.get(parent) is None and (depth > 1 or parent in section):
                section[parent] = {}
            if not isinstance(section.get(parent), dict):
                hint = suggestion(parent, (name for name in section if isinstance(section[name], dict)))
                raise AffectflowError(f"params.yaml has no section '{parent}' for {key}. {hint}")
            # Through an anchor, other entries share this one, and they must stay as they are.
            if getattr(section, "merge", None) or (
                hasattr(section[parent], "anchor") and section[parent].anchor.value
            ):
                section[parent] = json.loads(json.dumps(section[parent]))
            section = section[parent]
        section[last] = value
    return as_yaml(params)
