"""The plain tables: folds, problems, and any data frame of results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from affectflow.records import Problem, Split
from affectflow.store.parquet import ParquetFile, write_groups, write_rows

if TYPE_CHECKING:
    import pandas as pd

Fold = Mapping[str, Split]
"""The part that each id is in. An id that a fold lacks is not used in it."""

PROBLEM = pa.struct([("modality", pa.string()), ("reason", pa.string()), ("kind", pa.string())])


def write_folds(path: Path, folds: Sequence[Fold]) -> None:
    schema = pa.schema([("id", pa.string()), ("fold", pa.int32()), ("split", pa.string())])
    rows = (
        {"id": id_, "fold": number, "split": split}
        for number, fold in enumerate(folds)
        for id_, split in fold.items()
    )
    write_rows(path, schema, rows)


def read_folds(path: Path) -> list[Fold]:
    folds: dict[int, dict[str, Split]] = {}
    for row in ParquetFile(path).rows():
        folds.setdefault(row["fold"], {})[row["id"]] = row["split"]
    return list(folds.values())


def write_problems(path: Path, problems: Iterable[tuple[str, Problem]]) -> None:
    schema = pa.schema([("id", pa.string()), *PROBLEM])
    write_rows(path, schema, ({"id": id_, **asdict(problem)} for id_, problem in problems))


def write_nothing(path: Path) -> None:
    write_rows(path, pa.schema([("id", pa.string())]), [])


def write_table(path: Path, frame: pd.DataFrame, about: Any = None) -> None:
    """Write a data frame of scalars, such as predictions. `about` is any JSON value."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    write_groups(path, table.schema, [table], about)


def read_table(path: Path) -> pd.DataFrame:
    return ParquetFile(path).table().to_pandas()
