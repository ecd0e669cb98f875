"""The hashes of a corpus's files. One that has not been touched since the last run is not read again."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from affectflow.files import bytes_digest, file_digest, file_stamp, write_whole
from affectflow.pipeline.execution.console import progress
from affectflow.pipeline.stages.clips import change_media
from affectflow.records import Utterance, media_of

HASHING_THREADS = 4
HEAD_BYTES = 1 << 16


class Digests:
    """Hashes a file when first asked about it. Only `save` writes, into the file `memory`."""

    def __init__(self, memory: Path) -> None:
        self._memory = memory
        self._entries: dict[str, list[Any]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def filled(self, rows: Sequence[Utterance]) -> list[Utterance]:
        """The rows, with the hash of each file."""
        self._hash(_paths(rows))
        return [
            change_media(row, lambda media: replace(media, digest=self._entries[media.path][0]))
            for row in rows
        ]

    def of_twins(self, rows: Sequence[Utterance]) -> dict[str, str]:
        """The hashes of just those files that may equal another, by their size and their first bytes."""
        paths = _alike(_alike(_paths(rows), lambda path: Path(path).stat().st_size), _head)
        self._hash(paths)
        return {path: self._entries[path][0] for path in paths}

    def save(self) -> None:
        write_whole(self._memory, json.dumps(self._entries))

    @cached_property
    def _known(self) -> dict[str, list[Any]]:
        try:
            return json.loads(self._memory.read_text())
        except FileNotFoundError, ValueError:
            return {}

    def _hash(self, paths: Collection[str]) -> None:
        if not (new := [path for path in paths if path not in self._entries]):
            return
        known = self._known

        def entry(path: str) -> list[Any]:
            stamp = file_stamp(Path(path))
            return known[path] if tuple(known.get(path, ())[1:]) == stamp else [file_digest(path), *stamp]

        with ThreadPoolExecutor(HASHING_THREADS) as threads, progress("hashing", len(new)) as advance:
            for path, found in zip(new, threads.map(entry, new), strict=True):
                self._entries[path] = found
                advance(1)


def _paths(rows: Sequence[Utterance]) -> set[str]:
    return {media.path for row in rows for media in media_of(row)}


def _alike(paths: Iterable[str], key: Callable[[str], Hashable]) -> list[str]:
    sets = defaultdict(list)
    for path in paths:
        sets[key(path)].append(path)
    return [path for found in sets.values() if len(found) > 1 for path in found]


def _head(path: str) -> str:
    with Path(path).open("rb") as file:
        return bytes_digest(file.read(HEAD_BYTES))
