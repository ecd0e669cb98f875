"""Several scores or flags a row, from the `label_columns` of a user's table."""

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.readers.table.cells import given
from affectflow.pipeline.corpora.readers.table.labels import refuse_total
from affectflow.pipeline.corpora.readers.table.options import TableOptions
from affectflow.records import Label, Target
from affectflow.sheets.remedies import offer
from affectflow.sheets.sheet import Row, Sheet

FLAG_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


def read_label_columns(labels: Sheet, ours: Sheet, options: TableOptions) -> tuple[Target, list[Label]]:
    """`labels` has those columns, under the names that the option gives them."""
    names = tuple(labels.columns)
    for row in labels.rows:
        if blank := [name for name in names if not given(row[name])]:
            raise row.error(f"{blank[0]} is '{row[blank[0]]}', and every row needs each label.")
    if options.target == "multi_label":
        flags: list[Label] = [tuple(_flag(row, name) for name in names) for row in labels.rows]
        return Target("flags", outputs=names, flags=True), flags
    if not (options.target or options.bounds) and all(
        _as_flag(row, name) is not None for row in labels.rows for name in names
    ):
        raise AffectflowError(
            f"{labels.path}: {', '.join(names)} could be flags, or scores."
            + offer(("If they are flags", {"target": "multi_label"}), ("If not", {"target": "score"}))
        )
    scales = tuple(map(options.scale_of, names))
    columns = [
        [row.value(name, scale) for row in labels.rows] for name, scale in zip(names, scales, strict=True)
    ]
    refuse_total(ours, columns[0])
    return Target("scores", outputs=names, scales=scales), list(zip(*columns, strict=True))


def _as_flag(row: Row, name: str) -> float | None:
    value = row.value(name) if row.is_number(name) else FLAG_WORDS.get(row[name].casefold())
    return value if value in (0, 1) else None


def _flag(row: Row, name: str) -> float:
    if (value := _as_flag(row, name)) is None:
        raise row.error(f"{name} is '{row[name]}', and a flag is 1 or 0, true or false, or yes or no.")
    return value
