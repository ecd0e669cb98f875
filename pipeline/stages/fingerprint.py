"""Validate the params, then write one small file per component for the later stages to depend on.

This stage always runs, so it has to be quick.
"""

import os

from affectflow.pipeline.workspace import fingerprints as prints
from affectflow.pipeline.workspace.fingerprints import STORE_ONLY, Fingerprint, validate_extractors
from affectflow.pipeline.workspace.outdated import set_aside, set_aside_removed_results
from affectflow.pipeline.workspace.paths import Workspace


def run(workspace: Workspace) -> None:
    try:
        found = fingerprints(workspace)
    except Exception:
        set_aside(workspace, "report")
        raise
    # A stage that DVC restores from its cache runs none of our code, so it cannot do this itself.
    if any([prints.write(workspace, name, content) for name, content in found.items()]):  # noqa: C419
        set_aside(workspace, "report")
    set_aside_removed_results(workspace)


def fingerprints(workspace: Workspace) -> dict[str, Fingerprint]:
    """Raises for any mistake in the params."""
    if not os.environ.get(STORE_ONLY):
        validate_extractors(workspace)
    return {name: prints.take(workspace, name) for name in prints.names(workspace.params)}
