"""Writing a file whole or not at all, listing files, and hashing content."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from affectflow.errors import AffectflowError

DIGEST_LENGTH = 32  # hexadecimal digits
PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Give a temporary path that takes the place of `path` when the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, content: str | bytes) -> None:
    """Text is UTF-8, in which a file name's undecodable bytes stay as they were."""
    with atomic_path(path) as partial:
        partial.write_bytes(content.encode(errors="surrogateescape") if isinstance(content, str) else content)


@contextmanager
def writing(folder: Path, *errors: type[Exception]) -> Iterator[None]:
    """Name the folder when the block cannot write. `errors` are a library's own for a failed write."""
    caught: tuple[type[Exception], ...] = (OSError, *errors)
    try:
        yield
    except caught as error:
        raise AffectflowError(
            f"Cannot write into {folder}: {getattr(error, 'strerror', None) or error}.\n"
            "See that its disk has room and may be written to, then run again."
        ) from None


def file_digest(path: str | os.PathLike[str]) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def value_digest(value: Any) -> str:
    """A hash of anything that JSON can hold."""
    return bytes_digest(json.dumps(value, sort_keys=True).encode())


def file_stamp(file: Path) -> tuple[int, int, int]:
    """Changes whenever a file does, also when a copy keeps its size and modification time."""
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def walk(folder: Path, above: frozenset[str] = frozenset()) -> Iterator[Path]:
    """Its files in a fixed order. Links are followed; hidden files and folders are skipped."""
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except PermissionError:
        raise AffectflowError(f"There is no permission to list {folder}.") from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "lost+found"):
            continue
        if entry.is_dir():
            yield from walk(folder / entry.name, above | {real})
        elif entry.is_file():
            yield folder / entry.name
