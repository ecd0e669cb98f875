"""`affectflow check --options`: every option in use, with the defaults filled in, as YAML."""

from typing import Any

from affectflow.errors import AffectflowError
from affectflow.pipeline.workspace.defaults import with_defaults
from affectflow.pipeline.workspace.methods import resolved_options
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.pipeline.workspace.yaml_files import as_yaml, editable


def resolved_params(workspace: Workspace) -> str:
    """As a `params.yaml`, it gives the results of the workspace's own."""
    params = workspace.params
    values = params.model_dump(mode="json")
    values["extractors"] = {name: params.written_out(name) for name in params.extractors}
    for section, names in (("corpora", params.corpora), ("extractors", values["streams"].values())):
        values[section] = {name: with_defaults(f"{section}.{name}", values[section][name]) for name in names}
    readers = {corpus: _known_as(workspace, corpus) for corpus in params.corpora}
    values["methods"] = {name: _method(workspace, name, readers) for name in params.methods}
    return as_yaml(values)


def _method(workspace: Workspace, name: str, readers: dict[str, str]) -> Any:
    """An option that differs between the corpora stays null, with their values in a comment."""
    written = workspace.params.methods[name].model_dump(mode="json", exclude_unset=True)
    found = {corpus: resolved_options(workspace.params, name, reader) for corpus, reader in readers.items()}
    first = next(iter(found.values()))
    entry = editable(as_yaml(written | first))
    for option, value in first.items():
        if any(options[option] != value for options in found.values()):
            entry[option] = None
            entry.yaml_add_eol_comment(", ".join(f"{key}: {found[key][option]}" for key in found), option)
    return entry


def _known_as(workspace: Workspace, corpus: str) -> str:
    """Defaults follow the corpus that feature files are recognised as, which only reading them tells."""
    try:
        info = workspace.reader(corpus).load().info
    except AffectflowError:
        if not workspace.store(corpus).aligned.exists():
            raise
        info = workspace.open_store(corpus).info.corpus
    return info.known_as or info.reader
