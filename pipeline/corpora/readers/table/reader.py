"""Your own recordings: a folder with a `labels.csv` of `id, media, text, label`.

It may also have the columns `split` or `fold`, `speaker`, `recording`, `start`, and `end` or `duration`.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora import splits
from affectflow.pipeline.corpora.given_folds import given_folds
from affectflow.pipeline.corpora.parsing.tree import AUDIO_SUFFIXES, VIDEO_SUFFIXES, Tree, first_different
from affectflow.pipeline.corpora.reader import Listing, Reader
from affectflow.pipeline.corpora.readers.table import parts as table_parts
from affectflow.pipeline.corpora.readers.table.cells import given
from affectflow.pipeline.corpora.readers.table.columns import TableColumns, read_columns
from affectflow.pipeline.corpora.readers.table.label_columns import read_label_columns
from affectflow.pipeline.corpora.readers.table.labels import read_labels, sign_advice
from affectflow.pipeline.corpora.readers.table.names import read_names, refuse_gaps
from affectflow.pipeline.corpora.readers.table.options import COLUMNS, TableOptions
from affectflow.pipeline.corpora.readers.table.spans import read_clips, refuse_shared_files
from affectflow.pipeline.corpora.readers.table.starts import with_starts
from affectflow.pipeline.corpora.readers.table.unread import refuse_unread
from affectflow.pipeline.corpora.sentiment import BY_SIGN, scores_of, with_target
from affectflow.records import SPLITS, Label, Media, Problem, Split, Utterance
from affectflow.sheets.remedies import offer
from affectflow.sheets.sheet import Row, Sheet

NAMES = ("labels.csv", "labels.tsv", "labels.txt")
IN_NO_PART = Problem("label", "suspect", "row is in no part of the split, as `split_values` asks")


class Table(Reader):
    expects = "a folder with a labels.csv of id, media, text, label"

    class Options(TableOptions):
        pass

    def inputs(self) -> Iterable[Path]:
        sheet = read_columns(self._path(), self.options).ours
        files = dict.fromkeys(map(_file, sheet.rows))
        return [sheet.path, *(Path(file) for file in files if _exists(file))]

    def read(self) -> Listing:
        columns = read_columns(self._path(), self.options)
        sheet = columns.ours
        ids = sheet.keyed(row.identifier("id") for row in sheet.rows)
        target, labels = (
            read_label_columns(columns.labels, sheet, self.options)
            if self.options.label_columns
            else read_labels(sheet, self.options)
        )
        column = table_parts.split_column(sheet, self.options)
        parts: Sequence[str] = []
        if column:
            parts = (table_parts.read_parts if column == "split" else table_parts.read_folds)(
                sheet, self.options
            )
        files = list(map(_file, sheet.rows))
        draws_rows = column != "split" or "valid" not in parts
        refuse_unread(columns, files, self.options, draws_rows)
        clips = read_clips(sheet, files, self.options)
        if column:
            table_parts.refuse_clip_in_two_parts(sheet, column, clips, parts, self.options)
        refuse_shared_files(sheet, clips, self.options)

        names = zip(*(read_names(sheet, unit, self.options) for unit in splits.UNITS), strict=True)
        rows = list(map(self._row, ids, sheet.rows, labels, names, clips, strict=True))
        rows = with_starts(rows, sheet, clips)
        if draws_rows:
            drawn = [row for n, row in enumerate(rows) if column != "split" or parts[n] == "train"]
            refuse_gaps(sheet, drawn, self.options)
        split = None
        if column == "fold":
            split = given_folds(rows, parts, f"the {sheet.headers[column]} column")
        elif column:
            split = _own_split(sheet, rows, parts)
            rows = [r if r.id in split.folds[0] else replace(r, problems=(IN_NO_PART,)) for r in rows]
        listing = Listing(
            target, rows, split, _notes(columns), unmatched=_unmatched(sheet.path.parent, files)
        )
        if self.options.target not in BY_SIGN:
            return listing
        return with_target(listing, self.options.target, sign_advice(scores_of(rows), self.options))

    def _path(self) -> Path:
        if self.root.is_file():
            return self.root
        tables = sorted(path for path in self.root.iterdir() if path.name.lower() in NAMES and path.is_file())
        if not tables:
            raise self.wrong_root(NAMES[0])
        if first_different(tables):
            choices = (
                (f"To read {t.name}", {"root": (self.options.root / t.name).as_posix()}) for t in tables
            )
            names = " and ".join(table.name for table in tables)
            raise AffectflowError(f"{self.root} holds {names}, which differ.{offer(*choices)}")
        return tables[0]

    def _row(self, id_: str, row: Row, label: Label, names: Sequence[str | None], clip: Media) -> Utterance:
        speaker, recording = names
        audio = clip if _exists(clip.path) else None
        own_file = Path(os.path.relpath(clip.path, row.sheet.path.parent)).as_posix() if clip.path else None
        return Utterance(
            id_,
            label,
            " ".join(row["text"].split()),
            row["text"],
            speaker=speaker,
            recording=recording or own_file,
            audio=audio,
            video=audio and replace(audio, face=self.options.face),
        )


def _exists(path: str) -> bool:
    # Unlike Path.is_file, this does not raise on a name that is too long.
    return os.path.isfile(path)  # noqa: PTH113


def _file(row: Row) -> str:
    """The path of a row's media, or nothing if it names none."""
    if not given(row["media"]):
        return ""
    written = os.path.expanduser(row["media"].replace("\\", "/"))  # noqa: PTH111
    path = os.path.normpath(row.sheet.path.parent / written)
    # macOS writes an accent apart from its letter, and takes either form; Linux takes only the file's own.
    forms = () if path.isascii() else (path, normalize("NFC", path), normalize("NFD", path))
    return next(filter(_exists, forms), path)


def _own_split(sheet: Sheet, rows: Sequence[Utterance], parts: Sequence[str]) -> splits.Folds:
    named: dict[str, Split] = {part: part for part in SPLITS}
    fold = {row.id: named[part] for row, part in zip(rows, parts, strict=True) if part in named}
    description = f"from the {sheet.headers['split']} column"
    readings = {row["split"].casefold(): part for row, part in zip(sheet.rows, parts, strict=True)}
    if odd := [f"'{cell}' as {part}" for cell, part in readings.items() if cell not in splits.SPLIT_NAMES]:
        description += f", reading {', '.join(odd)}"
    if set(fold.values()) == {"train", "test"}:
        fold = splits.with_validation(rows, fold)
        description += ", with validation rows drawn from the training part"
    return splits.Folds([fold], (), description)


def _notes(columns: TableColumns) -> dict[str, str]:
    headers = columns.ours.headers
    renamed = [ours for ours in COLUMNS if ours in headers and headers[ours].casefold() != ours]
    notes = {
        "layout": f"a table, {columns.ours.path.name}",
        "columns": ", ".join(f"{ours} from {headers[ours]}" for ours in renamed),
        "unused columns": ", ".join([*columns.unread.headers.values(), *columns.ignored]),
    }
    return {topic: note for topic, note in notes.items() if note}


def _unmatched(folder: Path, files: Iterable[str]) -> list[str]:
    tree, named = Tree(folder), set(files)
    media = tree.with_suffix(*VIDEO_SUFFIXES, *AUDIO_SUFFIXES)
    return [tree.relative(path) for path in media if str(path) not in named]
