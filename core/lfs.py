"""Git LFS pointers: the few lines of text that a clone holds in place of a large file until it is pulled."""

from pathlib import Path

from affectflow.errors import AffectflowError

POINTER_START = b"version https://git-lfs.github.com/spec/"
REMEDY = "install Git LFS, and run `git lfs pull` in the repository that holds it"


def is_pointer(head: bytes) -> bool:
    """`head` is a file's first bytes, at least as many as `POINTER_START` has."""
    return head.startswith(POINTER_START)


def refuse_pointer(path: Path) -> None:
    """Call this before parsing a file, whose parser would only call a pointer damaged."""
    with path.open("rb") as file:
        if is_pointer(file.read(len(POINTER_START))):
            raise AffectflowError(f"{path} is a Git LFS pointer, not the file itself: {REMEDY}.")
