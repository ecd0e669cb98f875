"""`affectflow run`: `dvc repro`, with one Prefect server for all stages."""

import os
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from affectflow.errors import AffectflowError
from affectflow.options import suggestion
from affectflow.pipeline.commands.init.template import read_stages
from affectflow.pipeline.execution.host import hosting
from affectflow.pipeline.stages.manifest import NO_TRAINING
from affectflow.pipeline.workspace.dvc_calls import mend_lock_record, run_dvc
from affectflow.pipeline.workspace.fingerprints import STORE_ONLY
from affectflow.pipeline.workspace.meanwhile import edited_during_run
from affectflow.pipeline.workspace.outdated import set_aside
from affectflow.pipeline.workspace.paths import STATE, Workspace
from affectflow.pipeline.workspace.store_only import STORE_STAGES, require_store_as_named


def reproduce(workspace: Workspace, targets: Sequence[str], store_only: bool = False) -> int:
    """Gives DVC's exit status."""
    try:
        workspace.params  # noqa: B018  DVC's own account of a broken file is harder to follow.
        if store_only:
            require_store_as_named(workspace)
    except AffectflowError:
        if (workspace.folder / "dvc.yaml").exists() and (workspace.folder / STATE).exists():
            set_aside(workspace, "report")
        raise
    _refuse_unknown(targets, workspace.folder)
    mend_lock_record(workspace.folder)
    with workspace.at_work(), stage_environment():
        if targets and all(target.partition("@")[0] in STORE_STAGES for target in targets):
            os.environ[NO_TRAINING] = "1"
        steps = [list(targets)]
        if store_only:
            os.environ[STORE_ONLY] = "1"
            steps = [["fingerprint"], *(steps if targets else [["train"], ["report"]])]
        for step in steps:
            if status := run_dvc(["repro", *["--single-item"] * store_only, "--", *step]):
                return status
    if Workspace(workspace.folder, workspace.home).params != workspace.params:
        raise edited_during_run()
    return 0


def _refuse_unknown(targets: Sequence[str], folder: Path) -> None:
    """DVC takes a misspelt stage for a file, and says only that it does not exist."""
    for name in (target.partition("@")[0] for target in targets):
        if name.isidentifier() and not (folder / name).exists():
            stages = read_stages(folder / "dvc.yaml")
            if name not in stages:
                raise AffectflowError(f"There is no stage '{name}'. {suggestion(name, stages)}")


@contextmanager
def stage_environment() -> Iterator[None]:
    """Stages started within find this installation's `affectflow`, and share one Prefect."""
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    with hosting():
        yield
