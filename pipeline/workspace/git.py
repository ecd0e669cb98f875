"""Running git."""

import os
import subprocess
from pathlib import Path

from affectflow.errors import AffectflowError


def git(folder: Path, *arguments: str | Path) -> str:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, env=with_identity(folder))
    except FileNotFoundError:
        raise AffectflowError("git is not installed, and DVC needs it.") from None
    if done.returncode:
        raise AffectflowError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)


def with_identity(folder: Path) -> dict[str, str]:
    """The environment, with a name to commit under if the user has set none."""
    if not subprocess.run(["git", "var", "GIT_COMMITTER_IDENT"], cwd=folder, capture_output=True).returncode:
        return dict(os.environ)
    identity = {"NAME": "affectflow", "EMAIL": "affectflow@localhost"}
    roles = {
        f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()
    }
    return roles | dict(os.environ)
