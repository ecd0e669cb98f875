"""Parquet files that carry a format version and a description of their content."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from affectflow.errors import AffectflowError
from affectflow.files import atomic_path

FORMAT_VERSION = 2  # A reader of format 1 knows neither `StreamRecipe.spread` nor `Target.outputs`.
METADATA_KEY = b"affectflow"
FEATURE_ROWS_PER_GROUP = 64
PLAIN_ROWS_PER_GROUP = 65_536

FLAGS = pa.list_(pa.bool_())
TIMES = pa.list_(pa.float64())


def matrix_type(width: int) -> pa.DataType:
    """The type of a column that holds a [T, width] array in each row."""
    return pa.list_(pa.list_(pa.float32(), width))


def write_rows(path: Path, schema: pa.Schema, rows: Iterable[Mapping[str, Any]], about: Any = None) -> None:
    """Stream rows into a file, holding one row group at a time."""
    size = FEATURE_ROWS_PER_GROUP if any(map(_is_matrix, schema.types)) else PLAIN_ROWS_PER_GROUP
    remaining = iter(rows)
    tables = (
        pa.Table.from_arrays(
            [_array([row[field.name] for row in group], field) for field in schema], schema=schema
        )
        for group in iter(lambda: list(islice(remaining, size)), [])
    )
    write_groups(path, schema, tables, about)


def write_groups(path: Path, schema: pa.Schema, tables: Iterable[pa.Table], about: Any) -> None:
    """The file appears whole or not at all. `about` is any JSON value."""
    schema = schema.with_metadata({METADATA_KEY: json.dumps({"format": FORMAT_VERSION, "about": about})})
    # Only the path of the leaf switches the encoding on; the column's name is silently ignored.
    leaves = [f"{field.name}.list.element.list.element" for field in schema if _is_matrix(field.type)]
    with (
        atomic_path(path) as partial,
        pq.ParquetWriter(
            partial, schema, compression="zstd", use_dictionary=False, use_byte_stream_split=leaves or False
        ) as writer,
    ):
        for table in tables:
            writer.write_table(table)


def _is_matrix(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) and pa.types.is_fixed_size_list(kind.value_type)


def _array(cells: Sequence[Any], field: pa.Field) -> pa.Array:
    if not _is_matrix(field.type):
        return pa.array(cells, field.type)
    flat = np.concatenate(cells, dtype=np.float32)
    if not np.isfinite(flat).all():
        raise ValueError(f"The column '{field.name}' holds NaN or infinity, which a store never does.")
    offsets = np.cumsum([0, *map(len, cells)])
    vectors = pa.FixedSizeListArray.from_arrays(flat.ravel(), field.type.value_type.list_size)
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), vectors)


class ParquetFile:
    """One of our files, open for reading."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise AffectflowError(f"{path} does not exist. Build it with `affectflow run`, or `dvc pull` it.")
        try:
            self._file = pq.ParquetFile(path)
            header = json.loads((self._file.schema_arrow.metadata or {})[METADATA_KEY])
        except pa.ArrowInvalid, KeyError:
            raise AffectflowError(f"{path} is damaged, or was not written by affectflow.") from None
        if header["format"] > FORMAT_VERSION:
            raise AffectflowError(
                f"{path} has format {header['format']}, which is newer than this affectflow. Upgrade it."
            )
        self.about: Any = header["about"]
        self.schema: pa.Schema = self._file.schema_arrow

    def table(self, columns: Sequence[str] | None = None) -> pa.Table:
        return self._file.read(columns)

    def rows(self, columns: Sequence[str] | None = None) -> Iterator[dict[str, Any]]:
        """Rows in order, with one row group in memory at a time. Lists of numbers come as arrays."""
        for group in range(self._file.num_row_groups):
            table = self._file.read_row_group(group, columns, use_threads=False)
            cells = [_cells(column.combine_chunks()) for column in table.columns]
            for row in zip(*cells, strict=True):
                yield dict(zip(table.column_names, row, strict=True))

    def row(self, position: int) -> dict[str, Any]:
        """One row. Only its row group is read."""
        for group in range(self._file.num_row_groups):
            if position < (size := self._file.metadata.row_group(group).num_rows):
                table = self._file.read_row_group(group)
                return {name: _cells(table[name].combine_chunks())[position] for name in table.column_names}
            position -= size
        raise IndexError(position)

    def chunks(self, column: str) -> Iterator[NDArray[Any]]:
        """The items of a list column, joined over the rows of each row group."""
        for group in range(self._file.num_row_groups):
            yield _items(self._file.read_row_group(group, [column]).column(0).combine_chunks())


def _items(lists: pa.Array) -> NDArray[Any]:
    if _is_matrix(lists.type):
        return lists.flatten().flatten().to_numpy().reshape(-1, lists.type.value_type.list_size)
    return lists.flatten().to_numpy(zero_copy_only=False)


def _cells(column: pa.Array) -> list[Any]:
    if not (_is_matrix(column.type) or column.type in (FLAGS, TIMES)):
        return column.to_pylist()
    return np.split(_items(column), column.offsets.to_numpy()[1:-1])
