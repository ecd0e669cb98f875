"""The split that a user's table gives, in a `split` column or a `fold` column."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.readers.table.cells import categories, given, some
from affectflow.pipeline.corpora.readers.table.options import Placement, TableOptions
from affectflow.pipeline.corpora.splits import SPLIT_NAMES
from affectflow.records import SPLITS, Media
from affectflow.sheets.remedies import Remedy, offer
from affectflow.sheets.sheet import Row, Sheet

# Speech corpora call their test part so, and training libraries their validation part.
EITHER_HELD_OUT = ("eval", "evaluation")
UNUSED: Placement = "unused"
PURPOSES = {"train": "training", "valid": "validation", "test": "testing", UNUSED: "none of the parts"}


def names_parts(sheet: Sheet, column: str, options: TableOptions) -> bool:
    """Whether most of what a column says is the name of a part."""
    known = {*SPLIT_NAMES, *EITHER_HELD_OUT, *filter(str.isalpha, _stated(options))}
    cells = [row[column].casefold() for row in sheet.rows if given(row[column])]
    return sum(cell in known for cell in cells) > len(cells) / 2


def split_column(sheet: Sheet, options: TableOptions) -> str | None:
    """Which of `split` and `fold` the table goes by."""
    found = [name for name in ("split", "fold") if name in sheet.columns and options.split == "standard"]
    if len(found) > 1:
        split, fold = (sheet.headers[name] for name in found)
        raise AffectflowError(
            f"{sheet.path} has both a split, in '{split}', and test folds, in '{fold}'."
            + offer(
                ("To use the split", options.ignoring(fold)), ("To use the folds", options.ignoring(split))
            )
        )
    return found[0] if found else None


def read_parts(sheet: Sheet, options: TableOptions) -> list[Placement]:
    cells = [row["split"].casefold() for row in sheet.rows]
    names: dict[str, Placement] = {**SPLIT_NAMES, **_stated(options)}
    unknown = [cell for cell in dict.fromkeys(cells) if cell not in names]
    lacking = [part for part in SPLITS if part not in map(names.get, cells)]
    either = [cell for cell in unknown if cell in EITHER_HELD_OUT]
    if len(either) == 1 and lacking in (["valid"], ["test"]):
        names[either[0]] = lacking.pop()
        unknown.remove(either[0])
    if unknown:
        row = sheet.rows[cells.index(unknown[0])]
        count = sum(cell in unknown for cell in cells)
        raise row.error(
            f"{sheet.headers['split']} is '{row['split']}', not train, valid or test. Correct the rows that "
            f"have {some(unknown)} there ({count:,} in all), or say what they are for."
            + offer(*_readings(sheet, Counter(cell for cell in cells if cell in unknown), lacking, options))
        )
    return [names[cell] for cell in cells]


def read_folds(sheet: Sheet, options: TableOptions) -> list[str]:
    """Each row's test fold, as the table names it."""
    header = sheet.headers["fold"]
    redraw = ("To have a split drawn instead", options.ignoring(header))
    numbered = sum(row.is_number("fold") for row in sheet.rows) > len(sheet.rows) / 2
    for row in sheet.rows:
        # scikit-learn writes -1 for a row that is never tested.
        if not (row.value("fold") >= 0 if row.is_number("fold") else given(row["fold"]) and not numbered):
            raise row.error(f"{header} is '{row['fold']}'. Give every row its test fold.{offer(redraw)}")
    folds = categories(sheet.rows, "fold")
    count = len(set(folds))
    if count < 2:
        raise sheet.rows[0].error(f"every row is in the fold {folds[0]}, so none can train.{offer(redraw)}")
    if options.folds not in (None, count):
        raise AffectflowError(
            f"{sheet.path} has {count} folds in '{header}', and `folds` is {options.folds}."
            + offer(("To use the table's", {"folds": None}), ("To have new ones drawn", {"split": "grouped"}))
        )
    return folds


def refuse_clip_in_two_parts(
    sheet: Sheet, column: str, clips: Sequence[Media], parts: Sequence[str], options: TableOptions
) -> None:
    """By the file's name, so it holds with no workspace and before the files are there to be hashed."""
    first: dict[Media, tuple[Row, str]] = {}
    for row, clip, part in zip(sheet.rows, clips, parts, strict=True):
        if not clip.path or part == UNUSED:
            continue
        other, other_part = first.setdefault(clip, (row, part))
        if other_part != part:
            header = sheet.headers[column]
            redraw = {**options.ignoring(header), "shared_clips": True}
            raise row.error(
                f"'{row['id']}' ({header} {row[column]}) has the same clip of {row['media']} "
                f"as '{other['id']}' in row {other.number} ({header} {other[column]}), so a model would be "
                "scored on a clip that it has met. Remove one of them, or give each its own start and end."
                + offer(("To have a split drawn that keeps such rows together", redraw))
            )


def _stated(options: TableOptions) -> dict[str, Placement]:
    return {value.casefold(): part for part, values in options.split_values.items() for value in values}


def _readings(
    sheet: Sheet, sizes: Counter[str], lacking: Sequence[Placement], options: TableOptions
) -> Iterator[Remedy]:
    header = sheet.headers["split"]
    # With no part named at all, the values may be folds.
    as_folds = [("If they are test folds", options.mapping(fold=header))] * (len(lacking) == len(SPLITS))
    readings: list[Mapping[str, Placement]]
    if len(sizes) == 1:
        likely: list[Placement] = sorted(lacking, key=lambda part: part == "valid")
        readings = [dict.fromkeys(sizes, part) for part in dict.fromkeys([*likely, *SPLITS, UNUSED])]
    else:
        # The commonest value trains, and the last in order is tested.
        reading: dict[str, Placement] = {sizes.most_common(1)[0][0]: "train"} if "train" in lacking else {}
        held = sorted((value for value in sizes if value not in reading and given(value)), reverse=True)
        reading |= zip(held, (part for part in reversed(lacking) if part != "train"), strict=False)
        readings = [{value: reading.get(value, UNUSED) for value in sorted(sizes)}]
    if len(sizes) > len(SPLITS):
        yield from as_folds
    for guess in readings:
        values = {part: list(listed) for part, listed in options.split_values.items()}
        for value, part in guess.items():
            values.setdefault(part, []).append(value)
        when = ", and ".join(f"'{value}' is for {PURPOSES[part]}" for value, part in guess.items())
        yield f"If {when}", {"split_values": values}
    if len(sizes) <= len(SPLITS):
        yield from as_folds
    yield "If the column is not the split", options.ignoring(header)
