"""`affectflow schedule`: the pipeline as a Prefect deployment."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from filelock import FileLock, Timeout
from prefect import flow
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import PrefectException
from prefect.schedules import Cron
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL
from prefect.types.entrypoint import EntrypointType

from affectflow.errors import AffectflowError
from affectflow.files import atomic_path, value_digest
from affectflow.pipeline.execution.console import say
from affectflow.pipeline.execution.processes import end_with_parent
from affectflow.pipeline.execution.server import connected
from affectflow.pipeline.stages.fingerprint import fingerprints
from affectflow.pipeline.workspace.paths import Workspace

# The folder is no flow parameter, so whoever can reach the server cannot point a run elsewhere.
SCHEDULED_WORKSPACE = "AFFECTFLOW_SCHEDULED_WORKSPACE"
SUMMARY_LINES = 200
CAUSE_LINES = 5  # of a failed run's output, where it has no message of ours


@flow(name="affectflow", persist_result=False)
def scheduled_run() -> None:
    """Rebuild what changed in the workspace."""
    end_with_parent()
    command = [sys.executable, "-P", "-m", "affectflow.pipeline", "run"]
    with subprocess.Popen(
        command,
        cwd=os.environ[SCHEDULED_WORKSPACE],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        lines = []
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line.rstrip())
    # An indented block is code in Markdown, whatever its lines hold.
    block = "\n".join(f"    {line}" for line in lines[-SUMMARY_LINES:])
    outcome = "Failed" if process.returncode else "Finished"
    create_markdown_artifact(f"# {outcome}\n\n{block}", key="affectflow-summary")
    if process.returncode:
        first = next((at for at, line in enumerate(lines) if line.startswith("Error: ")), -CAUSE_LINES)
        raise AffectflowError("\n".join(lines[first:]))


def serve(workspace: Workspace, cron: str, timezone: str, port: int) -> None:
    try:
        CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise AffectflowError(
            f"'{cron}' in the time zone '{timezone}' is no schedule. For 02:00 daily: --cron '0 2 * * *'."
        ) from None
    fingerprints(workspace)  # A mistake shows now, and not in the night.
    os.environ[SCHEDULED_WORKSPACE] = str(workspace.folder)
    configured = PREFECT_API_URL.value()
    try:
        with FileLock(workspace.state / "schedule.lock", timeout=0), connected(port, full=True) as url:
            say(f"Prefect server: {url.removesuffix('/api')}")
            if PREFECT_API_URL.value() != configured:
                say(f"Its password is in {_keep_password(workspace)}")
            say(f"Serving affectflow/{deployment_name(workspace.folder)} at '{cron}' ({timezone}).")
            scheduled_run.serve(
                deployment_name(workspace.folder),
                schedule=Cron(cron, timezone=timezone),
                limit=1,
                print_starting_message=False,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
    except Timeout:
        raise AffectflowError("This workspace is already being served by `affectflow schedule`.") from None
    except PrefectException as error:
        raise AffectflowError(f"Prefect refused the deployment: {error}") from None


def _keep_password(workspace: Workspace) -> Path:
    """In a file that only the user can read, since this command's output often goes to a log."""
    with atomic_path(path := workspace.state / "prefect-password") as partial:
        partial.touch(0o600)
        partial.write_text(PREFECT_API_AUTH_STRING.value())
    return path


def deployment_name(folder: Path) -> str:
    """Two workspaces of one name must not take each other's runs."""
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', folder.name)}-{value_digest([platform.node(), str(folder)])[:6]}"
