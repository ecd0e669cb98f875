"""`features/<extractor>.parquet`: each row's frames, at the extractor's own resolution."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from affectflow.records import Frames, Problem
from affectflow.store.parquet import FLAGS, TIMES, ParquetFile, matrix_type, write_rows
from affectflow.store.recipe import StreamRecipe
from affectflow.store.tables import PROBLEM


def write_frames(path: Path, recipe: StreamRecipe, rows: Iterable[tuple[str, Frames]]) -> None:
    schema = pa.schema(
        [
            ("id", pa.string()),
            ("values", matrix_type(len(recipe.columns))),
            ("start", TIMES),
            ("end", TIMES),
            ("valid", FLAGS),
            *([("voiced", FLAGS)] if recipe.has_voicing else []),
            ("problems", pa.list_(PROBLEM)),
            ("info", pa.string()),
        ]
    )
    cells = (
        {
            **vars(frames),
            "id": id_,
            "voiced": np.zeros_like(frames.valid) if frames.voiced is None else frames.voiced,
            "problems": [asdict(problem) for problem in frames.problems],
            "info": json.dumps(frames.info),
        }
        for id_, frames in rows
    )
    write_rows(path, schema, cells, recipe.model_dump(mode="json"))


def read_stream_recipe(path: Path) -> StreamRecipe:
    return StreamRecipe.model_validate(ParquetFile(path).about)


def read_frames(path: Path) -> Iterator[tuple[str, Frames]]:
    names = read_stream_recipe(path).frame_names
    return (_as_frames(row, names) for row in ParquetFile(path).rows())


def read_frames_at(path: Path, position: int) -> tuple[str, Frames]:
    return _as_frames(ParquetFile(path).row(position), read_stream_recipe(path).frame_names)


def _as_frames(row: dict[str, Any], names: tuple[str, ...]) -> tuple[str, Frames]:
    id_ = row.pop("id")
    row["problems"] = tuple(Problem(**problem) for problem in row["problems"])
    row["info"] = json.loads(row["info"])
    return id_, Frames(names=names, **row)
