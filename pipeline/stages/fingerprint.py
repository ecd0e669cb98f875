"""Validate the params, then write one small file per component for the later stages to depend on.

DVC cannot see installed code, library versions or a model's revision. This stage always runs and
puts them where it can, so it has to be quick.
"""

import json
import os
from pathlib import Path
from typing import Any

from affectflow import training
from affectflow.errors import AffectflowError
from affectflow.features.registry import EXTRACTORS
from affectflow.files import atomic_path, file_digest, value_digest
from affectflow.options import parse_options
from affectflow.pipeline.corpus_fingerprint import corpus_fingerprint
from affectflow.pipeline.execution.rows import retry_mark
from affectflow.pipeline.params import NO_STREAM
from affectflow.pipeline.sources import library_versions, source_digest
from affectflow.pipeline.workspace import Workspace
from affectflow.training.registry import METHODS

STAGES = "affectflow.pipeline.stages"
STORE_ONLY = "AFFECTFLOW_STORE_ONLY"
TRAINING_LIBRARIES = ("torch", "transformers", "numpy")


def run(workspace: Workspace) -> None:
    for name, content in fingerprints(workspace).items():
        with atomic_path(workspace.fingerprints / f"{name}.json") as path:
            path.write_text(json.dumps(content, indent=1, sort_keys=True))


def fingerprints(workspace: Workspace) -> dict[str, Any]:
    """Raises for any mistake in the params. Models are fetched last, when nothing else is wrong."""
    found = _methods(workspace)
    templates = sorted(Path(training.__file__).parent.glob("report/page.*"))
    found["report"] = [source_digest(f"{STAGES}.report"), *map(file_digest, templates)]
    if os.environ.get(STORE_ONLY):
        return found
    validate_extractors(workspace)
    found |= {f"corpora/{name}": corpus_fingerprint(workspace, name) for name in workspace.params.corpora}
    found["align"] = source_digest(f"{STAGES}.align")
    chain = workspace.params.timing.chain()
    found["timing"] = {
        "source": source_digest(f"{STAGES}.timing"),
        **library_versions(name for aligner, _ in chain for name in aligner.libraries),
        "retry": [retry_mark(workspace.row_cache, aligner.name) for aligner, _ in chain],
        # The fallback's model is fetched only when a clip needs it.
        **chain[0][0].prepare(chain[0][0].Options(**chain[0][1])),
    }
    found[f"extractors/{NO_STREAM}"] = {}
    for name in workspace.params.used.values():
        found[f"extractors/{name}"] = {
            **workspace.job(name).backend,
            "stage": source_digest(f"{STAGES}.extract"),
            "retry": retry_mark(workspace.row_cache, name),
        }
    return found


def validate_extractors(workspace: Workspace) -> None:
    params = workspace.params
    for name in params.extractors.keys() - {NO_STREAM}:
        entry = params.extractor(name)
        parse_options(EXTRACTORS.load(entry.kind).Options, entry.options, f"extractors.{name}")
    for modality, name in params.used.items():
        if (gives := EXTRACTORS.load(params.extractor(name).kind).modality) != modality:
            raise AffectflowError(f"streams.{modality} is '{name}', but that extractor gives {gives}.")


def _methods(workspace: Workspace) -> dict[str, Any]:
    params = workspace.params
    modules = {name: METHODS.target(entry.kind).partition(":")[0] for name, entry in params.methods.items()}
    sources = {name: source_digest(module, f"{STAGES}.train") for name, module in modules.items()}
    # Checking a method imports torch, which takes seconds, so a check that has passed is remembered.
    checked = [sources, list(params.used), params.model_dump(mode="json", include={"methods", "train"})]
    note = workspace.state / "checked" / value_digest(checked)
    if not note.exists():
        files = {name: _check_method(workspace, name) for name in params.methods}
        with atomic_path(note) as path:
            path.write_text(json.dumps(files))
    return {
        f"methods/{name}": {
            "source": sources[name],
            "files": [file_digest(workspace.home / file) for file in files],
            **library_versions(TRAINING_LIBRARIES),
        }
        for name, files in json.loads(note.read_text()).items()
    }


def _check_method(workspace: Workspace, name: str) -> list[str]:
    """Gives the outside files that the method reads."""
    from affectflow.training.pairing import check_pairing

    params, entry = workspace.params, workspace.params.methods[name]
    method = METHODS.load(entry.kind)
    options = parse_options(method.Options, entry.options, f"methods.{name}")
    check_pairing(entry.kind, entry.options, params.train, list(params.used), None)
    return [str(file) for file in method.files(options)]
