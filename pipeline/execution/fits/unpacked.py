"""Where a running train stage keeps the store's streams, unpacked."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from affectflow.files import writing
from affectflow.pipeline.workspace.paths import STREAMS


@contextmanager
def unpacking(state: Path) -> Iterator[Path]:
    """A folder for the store's streams, which every worker can reach and maps."""
    clear_unpacked(state)
    folder = state / STREAMS / uuid4().hex
    with writing(state):
        (lock := FileLock(folder.with_suffix(".lock"))).acquire()
        folder.mkdir()
    try:
        yield folder
    finally:
        lock.release()
        clear_unpacked(state)


def clear_unpacked(state: Path) -> None:
    """Delete the streams of every stage that has ended or was killed. They may be gigabytes each."""
    for folder in state.glob(f"{STREAMS}/*/"):
        with suppress(Timeout), FileLock(lock := folder.with_suffix(".lock"), timeout=0):
            shutil.rmtree(folder, ignore_errors=True)
            lock.unlink(missing_ok=True)
