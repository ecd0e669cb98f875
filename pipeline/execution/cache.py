"""The row cache: one folder per job, and in it one immutable file per finished chunk.

DVC deletes a stage's outputs before it runs, so finished clips are kept here, outside them.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from affectflow.errors import AffectflowError
from affectflow.files import DIGEST_LENGTH, atomic_path, bytes_digest, file_digest
from affectflow.records import Column, Frames, Problem

SUFFIX = ".rows"
OWN_FILE = re.compile(f"[0-9a-f]{{{DIGEST_LENGTH}}}{re.escape(SUFFIX)}")
ARRAYS = ("values", "start", "end", "valid", "voiced")
OPEN_FILES = 32


@dataclass(frozen=True)
class _Row:
    file: Path
    columns: tuple[Column, ...]
    """Its own, since those of published features differ from file to file."""
    arrays: list[str]
    problems: tuple[Problem, ...]
    info: dict[str, Any]


def write_chunk(folder: Path, columns: Sequence[Column], rows: Mapping[str, Frames]) -> Path:
    """The file is named by its hash, so that damage shows."""
    arrays: dict[str, np.ndarray] = {}
    index = {}
    for key, frames in rows.items():
        held = [name for name in ARRAYS if getattr(frames, name) is not None]
        arrays |= {f"{key}.{name}": np.ascontiguousarray(getattr(frames, name)) for name in held}
        index[key] = {"arrays": held, "problems": list(map(asdict, frames.problems)), "info": frames.info}
    about = json.dumps({"columns": list(map(asdict, columns)), "rows": index}, default=np.generic.item)
    content = save(arrays, {"about": about})
    path = folder / f"{bytes_digest(content)}{SUFFIX}"
    with atomic_path(path) as partial:
        partial.write_bytes(content)
    return path


class RowCache:
    """The finished rows of one job. Only their index is held in memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._rows: dict[str, _Row] = {}
        self._open = lru_cache(OPEN_FILES)(lambda file: safe_open(file, "numpy"))
        for file in self._files():
            if file_digest(file) == file.stem:
                self.add(file)
            else:
                file.unlink()

    def _files(self) -> list[Path]:
        return sorted(file for file in self.folder.glob("*") if OWN_FILE.fullmatch(file.name))

    def add(self, file: Path) -> list[str]:
        """Index a chunk, and give its keys."""
        about = json.loads(safe_open(file, "numpy").metadata()["about"])
        columns = tuple(Column(**column) for column in about["columns"])
        for key, row in about["rows"].items():
            problems = tuple(Problem(**problem) for problem in row["problems"])
            self._rows[key] = _Row(file, columns, row["arrays"], problems, row["info"])
        return list(about["rows"])

    def __contains__(self, key: str) -> bool:
        return key in self._rows

    def problems(self, key: str) -> tuple[Problem, ...]:
        return self._rows[key].problems

    def columns(self, keys: Iterable[str]) -> tuple[Column, ...]:
        """Those of these rows. A row with no frames has a say only where no row has any."""
        rows = {key: self._rows[key] for key in keys if key in self._rows and self._rows[key].columns}
        if len(found := {row.columns for row in rows.values()}) > 1:
            found = {row.columns for key, row in rows.items() if len(self.frames(key).start)} or {found.pop()}
        if len(found) > 1:
            widths = " and ".join(map(str, sorted(map(len, found))))
            raise AffectflowError(f"The rows of one stream have different columns: {widths} of them.")
        return next(iter(found), ())

    def frames(self, key: str) -> Frames:
        """Its columns are not named yet."""
        row = self._rows[key]
        arrays = {name: self._open(row.file).get_tensor(f"{key}.{name}") for name in row.arrays}
        return Frames(**arrays, names=(), problems=row.problems, info=row.info)

    def drop(self, keys: Collection[str]) -> None:
        self.keep_only(self._rows.keys() - keys)

    def keep_only(self, keys: Collection[str]) -> None:
        """Delete the other rows. A chunk that holds both kinds is written again."""
        by_file: dict[Path, list[str]] = {file: [] for file in self._files()}
        for key in filter(self.__contains__, keys):
            by_file[self._rows[key].file].append(key)
        for file, kept in by_file.items():
            if kept and len(kept) == len(json.loads(self._open(file).metadata()["about"])["rows"]):
                continue
            if kept:
                rows = {key: self.frames(key) for key in kept}
                self.add(write_chunk(self.folder, self._rows[kept[0]].columns, rows))
            file.unlink()
        self._rows = {key: row for key, row in self._rows.items() if key in keys}
