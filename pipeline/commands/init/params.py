"""The first `params.yaml`. It holds only what was chosen, so that a later version's defaults reach it."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import CommentedMap

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.registry import READERS
from affectflow.pipeline.workspace.params import NO_STREAM
from affectflow.pipeline.workspace.yaml_files import as_yaml
from affectflow.records import MODALITIES
from affectflow.training.methods.registry import METHODS

# All are listed, since DVC needs the entry of whichever one an experiment names under `streams`.
EXTRACTOR_ENTRIES: dict[str, dict[str, Any]] = {
    NO_STREAM: {},
    "bert": {"kind": "hf_text"},
    "egemaps": {"kind": "opensmile", "set": "eGeMAPSv02"},
    "compare": {"kind": "opensmile", "set": "ComParE_2016"},
    "functionals": {"kind": "opensmile", "set": "eGeMAPSv02", "level": "functionals"},
    "covarep": {"kind": "covarep"},
    "mfcc": {"kind": "librosa"},
    "wav2vec2": {"kind": "hf_audio"},
    "whisper": {"kind": "hf_audio", "model": "openai/whisper-base"},
    "facemesh": {"kind": "facemesh"},
    "openface": {"kind": "openface"},
    "face_embedding": {"kind": "hf_vision"},
    **{f"published_{modality}": {"kind": f"published_{modality}"} for modality in MODALITIES},
}
RAW_STREAMS = {"text": "bert", "audio": "egemaps", "vision": "facemesh"}
STUDY = {"seeds": [0], "protocols": ["P1"]}
HEADING = "# An option that is left out takes its default. `affectflow check --options` prints them all.\n"
COMMENTS = {
    "corpora": "Add `split: grouped` for folds, or `max_missing` for the share of rows that may lack media.",
    "streams": "The extractor of each modality. `none` leaves it out.",
    "extractors": "Only those named under `streams` are run.",
    "timing": "Word times. For a language other than English, set `aligner: ctc`, `model` and `language`.",
    "methods": "The key names the results, so one kind can be listed twice. Options go beside `kind`.",
    "train": "P1 leaves modalities out of all test rows, P2 and P3 out of some, and P4 erases steps.",
}


def first_params(
    corpora: Mapping[str, tuple[str, Mapping[str, Any]]],
    methods: Sequence[str],
    overrides: Mapping[str, Mapping[str, Any]],
) -> str:
    """`corpora` has each one's reader and options. `overrides` has options by method."""
    for kind in methods:
        METHODS.load(kind)
    extractors = {name: dict(entry) for name, entry in EXTRACTOR_ENTRIES.items()}
    first, *others = (READERS.load(reader).extractor_options for reader, _ in corpora.values())
    if any(other != first for other in others):
        raise AffectflowError(
            "These corpora are in different languages, and a workspace has one text model. Make a workspace "
            "for each, or add one later with a multilingual `model` in the `bert` entry."
        )
    for name, options in first.items():
        extractors[name] |= options
    values: dict[str, Any] = {
        "corpora": {name: {"reader": reader, **options} for name, (reader, options) in corpora.items()},
        "streams": _streams(corpora.values()),
        "extractors": {name: _one_line(entry) for name, entry in extractors.items()},
        "timing": {},
        "methods": {
            kind.rpartition(":")[2].lower(): {"kind": kind, **overrides.get(kind, {})} for kind in methods
        },
        "train": STUDY,
    }
    return HEADING + "".join(f"\n# {COMMENTS[name]}\n{as_yaml({name: values[name]})}" for name in values)


def _streams(corpora: Collection[tuple[str, Mapping[str, Any]]]) -> dict[str, str]:
    readers = [(READERS.load(kind), options) for kind, options in corpora]
    if not all(reader.published for reader, _ in readers):
        return RAW_STREAMS
    streams = {str(name): f"published_{name}" for name in MODALITIES}
    for reader, options in readers:
        streams |= reader(reader.Options(**options), Path.cwd()).other_streams()
    return streams


def _one_line(entry: Mapping[str, Any]) -> CommentedMap:
    line = CommentedMap(entry)
    line.fa.set_flow_style()
    return line
