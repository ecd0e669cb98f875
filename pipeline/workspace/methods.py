"""Checking the entries under `methods`, and what their stages depend on."""

import json
from pathlib import Path
from typing import Any

from affectflow import training
from affectflow.errors import AffectflowError
from affectflow.files import file_digest, file_stamp, value_digest, write_whole
from affectflow.identity import declared_versions
from affectflow.options import parse_options
from affectflow.pipeline.execution.fits.code import method_code
from affectflow.pipeline.workspace.params import Params
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.pipeline.workspace.sources import is_own, library_versions
from affectflow.pipeline.workspace.stage_versions import stage_version
from affectflow.training.fitting.entry import lineage, open_space, sample_options
from affectflow.training.methods.registry import METHODS


def resolved_options(params: Params, name: str, reader: str) -> dict[str, Any]:
    """An entry on a corpus of this reader, with every option that no search decides."""
    entry, entries = params.methods[name], lineage(params.methods, name)
    options = parse_options(METHODS.load(entry.kind).Options, sample_options(entries)[0], f"methods.{name}")
    ours = entry.model_dump(mode="json", exclude={"kind", *entry.options}, exclude_defaults=True)
    return options.for_corpus(reader).model_dump(mode="json", exclude=set(open_space(entries))) | ours


def method_fingerprint(workspace: Workspace, name: str) -> dict[str, Any]:
    params = workspace.params
    entries = [entry.model_dump(mode="json") for entry in lineage(params.methods, name).values()]
    # Checking a method imports torch, which takes seconds, so a check is remembered while no file is touched.
    installed = sorted(map(file_stamp, Path(training.__file__).parent.rglob("*.py")))
    code = method_code(params.methods[name].kind, fine_tunes=False)
    note = (
        workspace.state
        / "checked"
        / value_digest([installed, code, list(params.used), entries, params.train.model_dump()])
    )
    if is_own(params.methods[name].kind) or not note.exists():  # Its defaults may come from anywhere.
        write_whole(note, json.dumps(check_method(params, name)))
    found = json.loads(note.read_text())
    return method_code(params.methods[name].kind, found["fine_tunes"]) | {
        "release": stage_version("train"),
        "versions": found["versions"],
        **library_versions(["optuna"] * any(entry["search"] for entry in entries)),
        "options": value_digest([found["options"], entries[:-1]]),
        "files": [file_digest(workspace.home / file) for file in found["files"]],
    }


def check_method(params: Params, name: str) -> dict[str, Any]:
    """Refuses what cannot work. Gives what only the class can say of the entry, as JSON values."""
    from affectflow.training.evaluation import testing
    from affectflow.training.fitting.pairing import check_pairing
    from affectflow.training.fitting.search import check_space

    entry, entries = params.methods[name], lineage(params.methods, name)
    method, samples, where = METHODS.load(entry.kind), sample_options(entries), f"methods.{name}"
    if entry.search:
        check_space(entry.search, method.Options, samples[0], where)
    options = [parse_options(method.Options, sample, where) for sample in samples]
    for sample in samples:
        check_pairing(entry.kind, sample, params.train, list(params.used))
    for option in (entry.search or ()) if params.train.train_under else ():
        if getattr(options[0].model_copy(update={option: ...}).for_damaged_rows(), option) is not ...:
            raise AffectflowError(
                f"{where}.search: train.train_under decides `{option}`, so it cannot be searched."
            )
    return {
        "versions": [declared_versions(method), testing.VERSION],
        "options": options[0].model_dump(mode="json"),
        "fine_tunes": any(map(method.fine_tunes, options)),
        "files": sorted({str(file) for each in options for file in method.files(each)}),
    }
