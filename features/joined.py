"""`joined`: several extractors of one modality as one stream."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import field_validator

from affectflow.errors import AffectflowError
from affectflow.features.attempt import attempt
from affectflow.features.extractor import Extractor
from affectflow.features.pooling.windows import pool
from affectflow.features.registry import EXTRACTORS
from affectflow.features.spans import CLOCK, stretched
from affectflow.options import parse_options
from affectflow.records import Clip, Column, Frames
from affectflow.store.recipe import JOINED, of_part


class Joined(Extractor):
    """A workspace extracts and caches each part by itself, and then calls `join`."""

    version = 1
    in_workers = False

    class Options(Extractor.Options):
        parts: dict[str, dict[str, Any]]
        """Each part's entry, by its name. In params.yaml, a list of names under `extractors` will do."""

        @field_validator("parts")
        @classmethod
        def _with_defaults(cls, parts: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
            if len(parts) < 2:
                raise ValueError("name at least two extractors.")
            for name, entry in parts.items():
                if entry.get("kind", JOINED) == JOINED:
                    raise ValueError(f"'{name}' must be one extractor with a `kind`, and not joined itself.")
            found = _parts(parts)
            modalities = {name: kind.modality_of(options) for name, (kind, options) in found.items()}
            if len(set(modalities.values())) > 1:
                listed = ", ".join(f"{name} gives {modality}" for name, modality in modalities.items())
                raise ValueError(f"a stream has one modality, but {listed}.")
            return {
                n: {"kind": parts[n]["kind"], **each.model_dump(mode="json")}
                for n, (_, each) in found.items()
            }

    @classmethod
    def modality_of(cls, options: Options) -> str:
        kind, first = next(iter(_parts(options.parts).values()))
        return kind.modality_of(first)

    @classmethod
    def inputs(cls, clip: Clip) -> Clip:
        return clip

    def __init__(self, options: Options) -> None:
        from affectflow.features.api import loaded

        super().__init__(options)
        self.modality = self.modality_of(options)
        self._parts = {
            name: loaded(kind, each.model_dump()) for name, (kind, each) in _parts(options.parts).items()
        }
        self.columns = joined_columns({name: part.columns for name, part in self._parts.items()})

    def extract(self, clip: Clip) -> Frames:
        parts = self._parts
        frames = [attempt(part, [part.inputs(clip)])[0].frames for part in parts.values()]
        return join({name: part.columns for name, part in parts.items()}, frames, self.modality)


def _parts(entries: Mapping[str, Mapping[str, Any]]) -> dict[str, tuple[type[Extractor], Any]]:
    found = {}
    for name, entry in entries.items():
        kind, options = EXTRACTORS.load(entry["kind"]), {k: v for k, v in entry.items() if k != "kind"}
        found[name] = kind, parse_options(kind.Options, options, f"extractors.{name}")
    return found


def joined_columns(columns: Mapping[str, Sequence[Column]]) -> tuple[Column, ...]:
    if empty := [name for name, own in columns.items() if not own]:
        raise AffectflowError(f"The part '{empty[0]}' gave nothing for any row.")
    return tuple(
        replace(each, name=of_part(name, each.name)) for name, own in columns.items() for each in own
    )


def join(columns: Mapping[str, Sequence[Column]], parts: Sequence[Frames], modality: str) -> Frames:
    """At the times of the part that has most frames. A frame is valid, or voiced, where every part's is."""
    names = tuple(of_part(name, each.name) for name, own in columns.items() for each in own)
    problems = tuple(dict.fromkeys(problem for part in parts for problem in part.problems))
    if not all(len(part.values) for part in parts):
        return Frames.empty(names, *problems)
    finest = max(parts, key=lambda part: (part.info.get(CLOCK) != "none", len(part.values)))
    blocks, valid, voicings = [], finest.valid, []
    for own, part in zip(columns.values(), parts, strict=True):
        values, measured, voiced = part.values, part.valid, part.voiced
        if part is not finest and modality != "text":
            timed = stretched(part, finest.end[-1]) if part.info.get(CLOCK) == "none" else part
            steps = pool(timed, own, finest.start, finest.end)
            values, measured, voiced = steps.values[:, : len(own)], steps.valid, steps.values[:, -1] > 0
        blocks.append(values)
        valid = valid & measured
        if voiced is not None and any(column.pooling == "voiced" for column in own):
            voicings.append(voiced)
    info = {key: value for part in parts for key, value in part.info.items() if key != CLOCK} | dict(
        finest.info
    )
    voiced = np.all([valid, *voicings], axis=0) if voicings else None
    return Frames(
        np.hstack(blocks) * valid[:, None], finest.start, finest.end, valid, names, voiced, problems, info
    )
