"""Checking the entries under `methods`, and what their stages depend on."""

import json
from typing import Any

from affectflow.files import atomic_path, file_digest, value_digest
from affectflow.options import parse_options
from affectflow.pipeline.workspace.params import Params
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.pipeline.workspace.sources import library_versions, source_digest
from affectflow.records import Target
from affectflow.training.methods.registry import METHODS

TRAINING_LIBRARIES = ("torch", "transformers", "numpy")


def resolved_options(params: Params, name: str, reader: str) -> dict[str, Any]:
    """Every option of an entry on a corpus of this reader, as `check` prints them."""
    entry = params.methods[name]
    options = parse_options(METHODS.load(entry.kind).Options, entry.options, f"methods.{name}")
    return options.for_corpus(reader).model_dump(mode="json")


def method_fingerprint(workspace: Workspace, name: str) -> dict[str, Any]:
    params = workspace.params
    source = source_digest(
        METHODS.target(params.methods[name].kind).partition(":")[0], "affectflow.pipeline.stages.train"
    )
    # Checking a method imports torch, which takes seconds, so a check that has passed is remembered.
    checked = [source, list(params.used), params.methods[name].model_dump(), params.train.model_dump()]
    note = workspace.state / "checked" / value_digest(checked)
    if not note.exists():
        files = check_method(params, name)
        with atomic_path(note) as path:
            path.write_text(json.dumps(files))
    return {
        "source": source,
        "files": [file_digest(workspace.home / file) for file in json.loads(note.read_text())],
        **library_versions(TRAINING_LIBRARIES),
    }


def check_method(params: Params, name: str, target: Target | None = None) -> list[str]:
    """Gives the outside files that the method reads."""
    from affectflow.training.fitting.pairing import check_pairing

    entry = params.methods[name]
    method = METHODS.load(entry.kind)
    options = parse_options(method.Options, entry.options, f"methods.{name}")
    check_pairing(entry.kind, entry.options, params.train, list(params.used), target)
    return [str(file) for file in method.files(options)]
