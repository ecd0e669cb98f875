"""A Parquet file of an `id` and numbers that another program wrote."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from affectflow.errors import AffectflowError
from affectflow.sheets.numbers import Choose, Numbers
from affectflow.sheets.sheet import column_name

PANDAS_INDEX = "__index_level_"


def read_foreign(path: Path, choose: Choose) -> Numbers:
    """A column of lists, such as `embedding`, becomes `embedding_0`, `embedding_1` and so on."""
    try:
        table = pq.read_table(path)
    except pa.ArrowException:
        raise AffectflowError(f"{path} is damaged, or is no Parquet file.") from None
    key = next((name for name in table.column_names if column_name(name) == "id"), None)
    if key is None or table[key].null_count:
        raise AffectflowError(f"{path} needs a column named id, with a value in every row.")
    headers = [name for name in table.column_names if name != key and not name.startswith(PANDAS_INDEX)]
    names, blocks = [], []
    for header in (headers[place] for place in choose(headers)):
        try:
            values = _values(table[header])
        except pa.ArrowException, ValueError:
            raise AffectflowError(
                f"{path}: the column '{header}' holds neither numbers nor lists of one length. "
                "If it is no feature, list it under `ignore_columns`."
            ) from None
        names += [header] if values.ndim == 1 else [f"{header}_{n}" for n in range(values.shape[1])]
        blocks.append(values)
    return Numbers(table[key].cast(pa.string()).to_pylist(), names, np.column_stack(blocks))


def _values(column: pa.ChunkedArray) -> NDArray[np.float64]:
    if not pa.types.is_nested(column.type):
        return column.cast(pa.float64()).to_numpy()
    (width,) = pc.list_value_length(column).drop_null().unique().to_pylist()
    values = np.full((len(column), width), np.nan)
    values[column.is_valid().to_numpy()] = np.reshape(pc.list_flatten(column).cast(pa.float64()), (-1, width))
    return values
