"""What each stage's result depends on that DVC cannot see: code, versions, models and users' own files.

Each fingerprint also holds the stage's params as they were when it was taken. DVC reads the params only
after a stage has ended, so without that it would credit an old result to an edit.
"""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.features.registry import EXTRACTORS
from affectflow.files import value_digest, write_whole
from affectflow.options import parse_options
from affectflow.pipeline.execution.job import code_versions
from affectflow.pipeline.execution.rows import retry_mark
from affectflow.pipeline.workspace.corpus_fingerprint import corpus_fingerprint
from affectflow.pipeline.workspace.methods import method_fingerprint
from affectflow.pipeline.workspace.own_files.ledger import Ledger
from affectflow.pipeline.workspace.params import NO_STREAM, Params
from affectflow.pipeline.workspace.paths import STATE, Workspace
from affectflow.pipeline.workspace.sources import is_own
from affectflow.pipeline.workspace.stage_versions import stage_version

STAGES = "affectflow.pipeline.stages"
STORE_ONLY = "AFFECTFLOW_STORE_ONLY"
LAST = f"{STATE}/last-fingerprints"
# These two entries change as a stage works: the split that it keeps, and the files that it finds being read.
KEPT, OWN_FILES = "kept", "own files"

Fingerprint = dict[str, Any]


def names(params: Params) -> list[str]:
    """In the order of taking: models are fetched last, when nothing else is wrong."""
    training = [*(f"methods/{name}" for name in params.methods), "report"]
    if os.environ.get(STORE_ONLY):
        return training
    extractors = (f"extractors/{name}" for name in (NO_STREAM, *params.used.values()))
    return [*training, *(f"corpora/{name}" for name in params.corpora), "align", "timing", *extractors]


def params_digest(params: Params, name: str) -> str:
    """Of the params that the stages with this fingerprint read."""
    section, _, entry = name.partition("/")
    if section == "extractors":
        return value_digest(json.dumps(params.written_out(entry), default=str))
    include: Any = {
        "methods": {"methods": {entry}, "train": True},
        "report": {"corpora", "methods"},
        "align": {"streams"},
        "timing": {"timing"},
    }.get(section, {section: {entry}})
    return value_digest(params.model_dump(mode="json", include=include))


def take(workspace: Workspace, name: str) -> Fingerprint:
    section, _, entry = name.partition("/")
    takers: dict[str, Callable[[], Fingerprint]] = {
        "methods": partial(method_fingerprint, workspace, entry),
        "corpora": partial(corpus_fingerprint, workspace, entry),
        "extractors": partial(_extractor, workspace, entry),
        "timing": partial(_timing, workspace),
        "align": lambda: {"stage": stage_version("align")},
        "report": lambda: {"stage": stage_version("report")},
    }
    found = takers[section]() | {"params": params_digest(workspace.params, name)}
    if own := own_files_digest(workspace, name):
        found[OWN_FILES] = own
    return found


def own_files_digest(workspace: Workspace, name: str, *, as_read: bool = False) -> str | None:
    if not (ledgers := _own_ledgers(workspace, name)):
        return None
    # The manifest does not say where a corpus lies, and the files beside its clips may differ there.
    by_place = any(reading.of == "place" for ledger in ledgers for reading in ledger.readings())
    roots = [str(corpus.options.get("root")) for corpus in workspace.params.corpora.values()] * by_place
    return value_digest([*(ledger.digest(as_read=as_read) for ledger in ledgers), roots])


def file(workspace: Workspace, name: str) -> Path:
    return workspace.fingerprints / f"{name}.json"


def write(workspace: Workspace, name: str, content: Fingerprint) -> bool:
    """Gives whether it replaces a different one. DVC deletes its outputs first, so a copy is kept."""
    text, copy = json.dumps(content, indent=1, sort_keys=True), workspace.folder / LAST / f"{name}.json"
    differs = copy.exists() and copy.read_text() != text
    for path in (file(workspace, name), copy):
        write_whole(path, text)
    return differs


def read(workspace: Workspace, name: str) -> Fingerprint:
    path = file(workspace, name)
    return json.loads(path.read_text()) if path.exists() else {}


def own_class(params: Params, name: str) -> tuple[str, dict[str, Any]]:
    """The `module:Class` and options behind a fingerprint, for a user's own reader or method."""
    match name.split("/"):
        case ["methods", entry]:
            kind, options = params.methods[entry].kind, params.methods[entry].options
        case ["corpora", entry]:
            kind, options = params.corpora[entry].reader, params.corpora[entry].options
            options.pop("root", None)  # The reader's `inputs` cover it.
        case _:
            return "", {}
    return (kind, options) if is_own(kind) else ("", {})


def own_ledger(workspace: Workspace, name: str) -> Ledger | None:
    kind, options = own_class(workspace.params, name)
    return (
        Ledger(workspace.state / "read" / value_digest([name, kind, options]), workspace.places)
        if kind
        else None
    )


def _own_ledgers(workspace: Workspace, name: str) -> list[Ledger]:
    section, _, entry = name.partition("/")
    if section != "extractors":
        return [ledger] if (ledger := own_ledger(workspace, name)) else []
    jobs = workspace.job(entry).cached if any(map(is_own, workspace.params.parts(entry).values())) else []
    return [Ledger(workspace.row_cache / job.digest, workspace.places) for job in jobs if is_own(job.kind)]


def validate_extractors(workspace: Workspace) -> None:
    params, modalities = workspace.params, {}
    for name in (name for name in params.extractors if name != NO_STREAM):
        kind = EXTRACTORS.load((entry := params.extractor(name)).kind)
        modalities[name] = kind.modality_of(parse_options(kind.Options, entry.options, f"extractors.{name}"))
    for modality, name in params.used.items():
        if (gives := modalities[name]) != modality:
            raise AffectflowError(f"streams.{modality} is '{name}', but that extractor gives {gives}.")


def _timing(workspace: Workspace) -> Fingerprint:
    chain = workspace.params.timing.chain()
    return {
        "stage": stage_version("timing"),
        "aligners": [code_versions(aligner) for aligner, _ in chain],
        "retry": [retry_mark(workspace.row_cache, aligner.name) for aligner, _ in chain],
        # The fallback's model is fetched only when a clip needs it.
        **chain[0][0].prepare(chain[0][0].Options(**chain[0][1])),
    }


def _extractor(workspace: Workspace, name: str) -> Fingerprint:
    if name == NO_STREAM:
        return {}
    job = workspace.job(name)
    return {
        **job.backend,
        "stage": stage_version("extract"),
        "retry": "".join(retry_mark(workspace.row_cache, each.name) for each in job.cached),
    }
