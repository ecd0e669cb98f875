"""A clone of the workspace for experiments, which shares its caches and sees the same files.

`dvc exp run` stashes and rewrites the files of the repository that it runs in, so an interruption in the
workspace itself could lose the user's work.
"""

import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from affectflow.errors import AffectflowError
from affectflow.files import atomic_path, write_whole
from affectflow.pipeline.workspace.dvc_calls import share_cache, stage_outputs
from affectflow.pipeline.workspace.git import git
from affectflow.pipeline.workspace.paths import STATE


def make_clone(folder: Path, clone: Path) -> Path:
    """The workspace's last commit, with its uncommitted changes to tracked files and its own code."""
    if not git(folder, "rev-list", "--max-count=1", "--all"):
        raise AffectflowError("DVC's experiments start from a commit. Commit the workspace first.")
    git(folder, "clone", "--quiet", "--shared", ".", clone)
    changed = git(folder, "diff", "--name-only", "--no-renames", "-z", "HEAD").split("\0")
    new = git(folder, "ls-files", "--others", "--exclude-standard", "-z", "*.py", ".dvc", "dvc.*", ".*ignore")
    for name in filter(None, [*changed, *new.split("\0")]):
        if (folder / name).is_file():
            with atomic_path(clone / name) as path:  # Replaces a link, and never writes through it.
                shutil.copyfile(folder / name, path)
        elif (clone / name).is_file():
            (clone / name).unlink()
    git(clone, "add", "--all")
    share_cache(folder, clone)
    written = {path.partition("/")[0] for path in stage_outputs(folder)}
    links = _link_the_rest(folder, clone, {*written, STATE, ".git", ".dvc", "dvc.lock", "__pycache__"})
    patterns = (re.sub(r"([\\*?\[ ])", r"\\\1", link.relative_to(clone).as_posix()) for link in links)
    write_whole(clone / ".git/info/exclude", "".join(f"/{pattern}\n" for pattern in patterns))
    return clone


def _link_the_rest(folder: Path, clone: Path, besides: Collection[str]) -> Iterator[Path]:
    """A user's module may read a file beside it that git does not track."""
    for path in folder.iterdir():
        twin = clone / path.name
        if path.name in besides or twin.is_symlink():
            continue
        if not twin.exists():
            twin.symlink_to(path)
            yield twin
        elif path.is_dir() and twin.is_dir():
            yield from _link_the_rest(path, twin, ["__pycache__"])
