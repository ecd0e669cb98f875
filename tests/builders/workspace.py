"""Workspaces, driven through the real commands."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

from affectflow.files import file_digest
from affectflow.pipeline.workspace.params import with_changes

SCRIPTS = Path(sysconfig.get_path("scripts"))


def environment(**settings):
    return {**os.environ, "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}", **settings}


def command(folder, program, *arguments, status=0, **settings):
    """Run `affectflow`, `dvc` or `git` and give its output. `status=None` expects any failure."""
    done = subprocess.run(
        [program, *map(str, arguments)],
        cwd=folder,
        env=environment(**settings),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode != 0 if status is None else done.returncode == status, done.stdout
    return done.stdout


def affectflow(folder, *arguments, **settings):
    return command(folder, "affectflow", *arguments, **settings)


def make_workspace(folder, *arguments, params=None):
    """`affectflow init` with `arguments`, then `set_params`."""
    affectflow(folder.parent, "init", folder, *arguments)
    set_params(folder, params or {})
    return folder


def set_params(folder, changes):
    """Set dotted keys, as in `{"streams.audio": "none"}`."""
    path = folder / "params.yaml"
    path.write_text(with_changes(path.read_text(), changes))


def stages_run(output):
    return set(re.findall(r"Running stage '([^']+)'", output))


def extracted(output):
    """How many clips each job extracted."""
    return {name: int(count) for name, count in re.findall(r"^(\w+): (\d+) extracted", output, re.MULTILINE)}


def store_bytes(folder):
    files = sorted((folder / "data").rglob("*.parquet"))
    assert files
    return {str(file.relative_to(folder)): file_digest(file) for file in files}
