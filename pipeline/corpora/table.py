"""Your own recordings: a folder with a `labels.csv` of `id, media, text, label`.

It may also have the columns `split`, `speaker`, `recording`, `start` and `end`.
"""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Literal, Self
from unicodedata import normalize

from pydantic import field_validator, model_validator

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora import splits
from affectflow.pipeline.corpora.reader import Listing, Reader
from affectflow.pipeline.corpora.sentiment import with_target
from affectflow.pipeline.corpora.sheet import Row, Sheet, read_sheet
from affectflow.pipeline.corpora.tree import AUDIO_SUFFIXES, VIDEO_SUFFIXES, Tree
from affectflow.records import Media, Target, Utterance

NAMES = ("labels.csv", "labels.tsv", "labels.txt")
COLUMNS = ("id", "media", "text", "label", "split", "speaker", "recording", "start", "end")
ALIASES = {
    **dict.fromkeys(("file", "filename", "file_name", "path"), "media"),
    **dict.fromkeys(("transcript", "transcription"), "text"),
    **dict.fromkeys(
        ("speaker_id", "speakerid", "speaker_name", "participant", "subject", "actor"), "speaker"
    ),
    **dict.fromkeys(("start_time", "start_s"), "start"),
    **dict.fromkeys(("end_time", "end_s"), "end"),
}
# How spreadsheets, R and pandas write an empty cell. A transcript that reads so is still a transcript.
BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-", "?"})
FIRST_NAMES = ("Na", "Nan")


class Table(Reader):
    expects = "a folder with a labels.csv of id, media, text, label"

    class Options(Reader.Options):
        target: Literal["score", "classes", "binary", "three_class"] | None = None
        """Unless set, labels that are all numbers are scores, and others are classes."""
        bounds: tuple[float, float] | None = None
        """The scale of a score, such as [-3, 3]. A label outside it is an error."""
        face: Literal["largest", "speaker"] = "largest"
        """Whose face to follow where a picture shows several."""

        @field_validator("bounds")
        @classmethod
        def _ascending(cls, bounds: tuple[float, float]) -> tuple[float, float]:
            if bounds[0] >= bounds[1]:
                raise ValueError("give the lowest score, then the highest.")
            return bounds

        @model_validator(mode="after")
        def _bounds_are_of_scores(self) -> Self:
            if self.bounds and self.target == "classes":
                raise ValueError("classes have no scale. Remove `bounds`, or `target: classes`.")
            return self

    def inputs(self) -> Iterable[Path]:
        sheet = self._sheet()
        media = dict.fromkeys(_media_path(row) for row in sheet.rows)
        return [sheet.path, *(path for path in media if path and _exists(path))]

    def read(self) -> Listing:
        sheet = self._sheet()
        rows = sheet.keyed(row.identifier("id") for row in sheet.rows)
        target, labels = self._labels(sheet.rows)
        speakers = _one_spelling([row["speaker"] for row in sheet.rows])
        paths = [_media_path(row) for row in sheet.rows]
        cells = zip(rows, sheet.rows, labels, speakers, paths, strict=True)
        utterances = list(starmap(self._utterance, cells))
        notes = {"layout": f"a table, {sheet.path.name}"}
        if unused := [name for name in sheet.columns if name not in COLUMNS]:
            notes["unused columns"] = ", ".join(unused)
        split = _own_split(sheet, utterances) if self.options.split == "standard" else None
        listing = Listing(
            target, utterances, split, notes, unmatched=_unmatched(sheet.path.parent, set(paths))
        )
        return with_target(listing, self.options.target)

    def _sheet(self) -> Sheet:
        found = [self.root] if self.root.is_file() else sorted(self.root.iterdir())
        tables = [path for path in found if path == self.root or path.name.lower() in NAMES]
        if not tables:
            raise self.wrong_root(NAMES[0])
        sheet = read_sheet(tables[0], ["id", "label"], aliases=ALIASES, encoding=self.options.encoding)
        others = [name for name in sheet.columns if name not in COLUMNS]
        for name in ("media", "text"):
            if others and name not in sheet.columns:
                raise AffectflowError(
                    f"{sheet.path} has no column named {name}. If it is one of {', '.join(others)}, "
                    "rename that; if not, add an empty one."
                )
        return sheet

    def _labels(self, rows: Sequence[Row]) -> tuple[Target, Sequence[float | str]]:
        for row in rows:
            if row["label"].casefold() in BLANKS:
                raise row.error(f"label is '{row['label']}', and every row needs one.")
        if self.options.target != "classes":
            numeric = [
                row for row in rows if row.is_number("label") or not any(map(str.isalpha, row["label"]))
            ]
            if self.options.target or self.options.bounds or len(numeric) > len(rows) / 2:
                scores = [row.value("label", self.options.bounds) for row in rows]
                return Target("score", bounds=self.options.bounds), scores
            if odd := next((row for row in rows if row.is_number("label")), None):
                raise odd.error(
                    f"label is the number {odd['label']}, and others are names. "
                    "If it is a class too, set `target: classes`."
                )
        labels = _one_spelling([row["label"] for row in rows])
        if len(set(labels)) < 2:
            raise rows[0].error(f"every row has the label '{labels[0]}', so there is nothing to learn.")
        return Target("class", tuple(sorted(set(labels)))), labels

    def _utterance(
        self, id_: str, row: Row, label: float | str, speaker: str, path: Path | None
    ) -> Utterance:
        start = row.seconds("start") if _given(row["start"]) else 0.0
        end = row.seconds("end") if _given(row["end"]) else None
        if start < 0:
            raise row.error(f"start is {row['start']}, which is before the recording begins.")
        if end is not None and end <= start:
            raise row.error(f"end ({row['end']}) is not after start ({row['start'] or 0}).")
        audio = Media(str(path), start, end) if path and _exists(path) else None
        own_file = Path(os.path.relpath(path, row.sheet.path.parent)).as_posix() if path else None
        return Utterance(
            id_,
            label,
            " ".join(row["text"].split()),
            row["text"],
            speaker=speaker if _given(speaker) or speaker in FIRST_NAMES else None,
            recording=row["recording"] if _given(row["recording"]) else own_file,
            audio=audio,
            video=audio and replace(audio, face=self.options.face),
        )


def _given(cell: str) -> bool:
    return cell.casefold() not in BLANKS


def _exists(path: str | Path) -> bool:
    # Unlike Path.is_file, this does not raise on a name that is too long.
    return os.path.isfile(path)  # noqa: PTH113


def _media_path(row: Row) -> Path | None:
    if not _given(row["media"]):
        return None
    written = os.path.expanduser(row["media"].replace("\\", "/"))  # noqa: PTH111
    path = os.path.normpath(row.sheet.path.parent / written)
    # macOS writes an accent apart from its letter, and takes either form; Linux takes only the file's own.
    forms = () if path.isascii() else (path, normalize("NFC", path), normalize("NFD", path))
    return Path(next(filter(_exists, forms), path))


def _one_spelling(names: Sequence[str]) -> list[str]:
    """Names that differ only in case, spacing, Unicode form or a final stop are spelt the commonest way."""
    keys = {name: " ".join(normalize("NFKC", name).casefold().rstrip(".").split()) for name in set(names)}
    usual: dict[str, str] = {}
    for name, _ in Counter(names).most_common():
        usual.setdefault(keys[name], name)
    return [usual[keys[name]] for name in names]


def _own_split(sheet: Sheet, rows: Sequence[Utterance]) -> splits.Folds | None:
    # The column may be called `mode` or `set`, and drawing a new split over it would go unnoticed.
    named = (
        name
        for name in sheet.columns
        if name not in COLUMNS and all(row[name].casefold() in splits.SPLIT_NAMES for row in sheet.rows)
    )
    column = "split" if any(row["split"] for row in sheet.rows) else next(named, None)
    if column is None:
        return None
    fold = {u.id: row.choice(column, splits.SPLIT_NAMES) for u, row in zip(rows, sheet.rows, strict=True)}
    description = f"from the {column} column"
    if set(fold.values()) == {"train", "test"}:
        fold = splits.with_validation(rows, fold)
        description += ", with validation rows drawn from the training part"
    return splits.Folds([fold], (), description)


def _unmatched(folder: Path, named: set[Path | None]) -> list[str]:
    tree = Tree(folder)
    return [tree.relative(p) for p in tree.with_suffix(*VIDEO_SUFFIXES, *AUDIO_SUFFIXES) if p not in named]
