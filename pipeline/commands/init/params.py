"""The first `params.yaml`. Options are written out, since `dvc exp run -S` refuses a key that it lacks."""

import io
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from affectflow.features.registry import EXTRACTORS
from affectflow.features.timing.chain import TimingOptions
from affectflow.pipeline.corpora.readers.mmsa_pickle import MmsaPickle
from affectflow.pipeline.corpora.registry import READERS
from affectflow.pipeline.workspace.params import NO_STREAM, CorpusEntry
from affectflow.records import MODALITIES
from affectflow.registry import Registry
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.methods.registry import METHODS

EXTRACTOR_ENTRIES: dict[str, dict[str, Any]] = {
    "bert": {"kind": "hf_text"},
    "egemaps": {"kind": "opensmile", "set": "eGeMAPSv02"},
    "compare": {"kind": "opensmile", "set": "ComParE_2016"},
    "covarep": {"kind": "covarep"},
    "mfcc": {"kind": "librosa"},
    "wav2vec2": {"kind": "hf_audio"},
    "facemesh": {"kind": "facemesh"},
    "openface": {"kind": "openface"},
    "face_embedding": {"kind": "hf_vision"},
    **{f"published_{modality}": {"kind": f"published_{modality}"} for modality in MODALITIES},
}
RAW_STREAMS = {"text": "bert", "audio": "egemaps", "vision": "facemesh"}
COMMENTS = {
    "corpora": "split: standard, or grouped for folds. max_missing: the share of rows that may lack media.",
    "streams": "The extractor of each modality. `none` leaves it out.",
    "extractors": "Only those named under `streams` are run.",
    "timing": "Word times: hmm, or ctc, which also takes what hmm cannot align or doubts.",
    "methods": "The key names the run, so one kind can be listed twice. A null follows the corpus.",
    "train": "streams: words, or frames for each extractor's own rate.\n"
    "# protocols: P1 leaves modalities out of all test rows, P2 and P3 out of some, and P4 erases steps.",
}


def first_params(
    corpora: Mapping[str, tuple[str, Mapping[str, Any]]],
    methods: Sequence[str],
    overrides: Mapping[str, Mapping[str, Any]],
) -> str:
    """`corpora` has each one's reader and options. `overrides` has options by method."""
    values: dict[str, Any] = {
        "corpora": {
            name: {
                "reader": reader,
                **READERS.load(reader).Options.model_validate(options).model_dump(mode="json"),
                **CorpusEntry(reader=reader).model_dump(),
            }
            for name, (reader, options) in corpora.items()
        },
        "streams": _streams(corpora.values()),
        "extractors": {NO_STREAM: {}}
        | {name: _entry(EXTRACTORS, **entry) for name, entry in EXTRACTOR_ENTRIES.items()},
        "timing": TimingOptions().model_dump(),
        "methods": {
            kind.rpartition(":")[2].lower(): _entry(METHODS, kind, **overrides.get(kind, {}))
            for kind in methods
        },
        "train": TrainOptions.model_validate({}).model_dump(mode="json"),
    }
    yaml = YAML()
    yaml.width = 1000
    yaml.representer.add_representer(
        type(None), lambda representer, _: representer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.representer.add_representer(
        list, lambda representer, items: representer.represent_sequence("tag:yaml.org,2002:seq", items, True)
    )
    values["extractors"] = {name: _one_line(entry) for name, entry in values["extractors"].items()}
    text = io.StringIO()
    for section, content in values.items():
        text.write(f"\n# {COMMENTS[section]}\n")
        yaml.dump({section: content}, text)
    return text.getvalue().lstrip()


def _streams(corpora: Collection[tuple[str, Mapping[str, Any]]]) -> dict[str, str]:
    if not all(READERS.load(reader).published for reader, _ in corpora):
        return RAW_STREAMS
    streams = {str(name): f"published_{name}" for name in MODALITIES}
    for reader, options in corpora:
        if READERS.load(reader) is MmsaPickle:
            streams |= MmsaPickle(MmsaPickle.Options(**options), Path.cwd()).other_streams()
    return streams


def _entry(registry: Registry[Any], kind: str, **options: Any) -> dict[str, Any]:
    return {"kind": kind, **registry.load(kind).Options(**options).model_dump(mode="json")}


def _one_line(entry: Mapping[str, Any]) -> CommentedMap:
    line = CommentedMap(entry)
    line.fa.set_flow_style()
    return line
