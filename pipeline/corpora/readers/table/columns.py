"""Which column of a user's table is which."""

import re
from dataclasses import dataclass
from pathlib import Path

from affectflow.errors import AffectflowError
from affectflow.options import suggestion
from affectflow.pipeline.corpora.readers.table.cells import given
from affectflow.pipeline.corpora.readers.table.options import COLUMNS, REQUIRED, TableOptions
from affectflow.pipeline.corpora.readers.table.parts import names_parts
from affectflow.sheets.remedies import offer
from affectflow.sheets.sheet import NoColumnError, Sheet, column_name, read_sheet

# Matched against a header with nothing between its words. They save an option, and nothing depends on them:
# a header that they miss is stopped by `table_unread`.
ALIASES = {
    "media": "file|filename|path",
    "text": "transcript|transcription",
    "speaker": "(speaker|participant|subject|actor)(id|name)?",
    **{name: f"{name}(time)?(s|secs?|seconds|ms)?" for name in ("start", "end", "duration")},
}
CONTENT = ("media", "text")
GUESSES_OFFERED = 8


@dataclass(frozen=True)
class TableColumns:
    ours: Sheet
    """The columns that are read, under our names."""
    unread: Sheet
    """Those that are neither read nor ignored."""
    ignored: list[str]
    labels: Sheet
    """Those of `label_columns`."""


def read_columns(path: Path, options: TableOptions) -> TableColumns:
    sheet = _read(path, options)
    ignored = {_find(sheet, header, "ignore_columns") for header in options.ignore_columns}
    chosen = {ours: _find(sheet, header, "columns") for ours, header in options.columns.items() if header}
    labels = {header: _find(sheet, header, "label_columns") for header in options.label_columns}
    # A file's name may serve as the id as well.
    taken = ignored | set(labels.values()) | {name for ours, name in chosen.items() if ours != "id"}
    free = [name for name in sheet.columns if name not in taken]
    for ours in (name for name in COLUMNS if name in options.required or name not in REQUIRED):
        found = [name for name in free if _is_called(name, ours)]
        if ours in options.columns:
            ignored |= {name for name in found if name == ours or not options.columns[ours]}
        elif ours in found or len(found) == 1:
            name = ours if ours in found else found[0]
            if ours in (*REQUIRED, *CONTENT) or any(given(row[name]) for row in sheet.rows):
                chosen[ours] = name
    if "duration" in chosen and "start" not in chosen and "duration" not in options.columns:
        # With no start it describes the file, and is often rounded or in another unit.
        ignored.add(chosen.pop("duration"))
    if lacking := [ours for ours in options.required if ours not in chosen]:
        raise AffectflowError(f"{path}: the column {lacking[0]} is needed. Name it under `columns`.")
    unread = [name for name in free if name not in ignored and name not in chosen.values()]
    if "split" not in chosen and "split" not in options.columns:
        # Under any header, even `fold`, the names of parts are a split.
        candidates = [*unread, *(["fold"] if chosen.get("fold") == "fold" else [])]
        if len(named := [name for name in candidates if names_parts(sheet, name, options)]) == 1:
            chosen = {ours: name for ours, name in chosen.items() if name != named[0]} | {"split": named[0]}
            unread = [name for name in unread if name != named[0]]
    columns = TableColumns(
        sheet.selected(chosen),
        sheet.selected({name: name for name in unread}),
        [header for name, header in sheet.headers.items() if name in ignored - set(chosen.values())],
        sheet.selected(labels),
    )
    _require_content(columns, options)
    return columns


def _is_called(name: str, ours: str) -> bool:
    return bool(name == ours or re.fullmatch(ALIASES.get(ours, ours), name.replace("_", "")))


def _read(path: Path, options: TableOptions) -> Sheet:
    required = {ours: column_name(options.columns.get(ours) or ours) for ours in options.required}
    try:
        return read_sheet(path, list(required.values()), encoding=options.encoding)
    except NoColumnError as error:
        headers = {column_name(header): header for header in error.nearest if column_name(header)}
        ours = next(ours for ours in required if required[ours] not in headers)
        could = [
            header
            for name, header in headers.items()
            if name not in required.values()
            and not any(_is_called(name, other) for other in COLUMNS if (ours, other) != ("id", "media"))
        ]
        guesses = [(f"If '{h}' is the {ours}", options.mapping(**{ours: h})) for h in could[:GUESSES_OFFERED]]
        raise AffectflowError(f"{error}{offer(*guesses) if guesses else ''}") from None


def _find(sheet: Sheet, header: str, option: str) -> str:
    if column_name(header) not in sheet.columns:
        hint = suggestion(header, sheet.headers.values())
        raise AffectflowError(f"{sheet.path} has no column '{header}', which `{option}` names. {hint}")
    return column_name(header)


def _require_content(columns: TableColumns, options: TableOptions) -> None:
    """A table may lack clips or transcripts, but they may also be under a header that we do not know."""
    others = list(columns.unread.headers.values())
    for ours in CONTENT:
        if others and ours not in columns.ours.columns and ours not in options.columns:
            could = others[:GUESSES_OFFERED]
            if ours == "media" and (id_header := options.columns.get("id")):
                could.append(id_header)
            raise AffectflowError(
                f"{columns.ours.path} has no column named {ours}. "
                f"If it is one of {', '.join(others)}, say which."
                + offer(
                    *((f"If it is '{h}'", options.mapping(**{ours: h})) for h in could),
                    ("If the table has none", options.mapping(**{ours: None})),
                )
            )
