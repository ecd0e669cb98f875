"""`feature_table`: features that the user already has, looked up by each row's id."""

from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import PositiveFloat

from affectflow.errors import NOT_IN_TABLE, AffectflowError, ClipError, MediaError
from affectflow.features.extractor import Extractor
from affectflow.features.media.length import known_length
from affectflow.features.spans import CLOCK
from affectflow.features.tables.sources import (
    Entry,
    FolderSource,
    Source,
    TableSource,
    Times,
    array_files,
    same_id,
)
from affectflow.files import file_digest, file_stamp, value_digest
from affectflow.records import Clip, Column, Frames, Modality
from affectflow.words import TYPICAL_WORD_SECONDS

OVERRUN_SECONDS = 0.5  # past the clip's end, by which tools disagree on its length
GAP_STEPS = 1.5  # a longer wait for the next frame is a gap, in which nothing was measured
LEAST_ZERO_COLUMNS = 4  # fewer can all be zero by chance


class FeatureTable(Extractor):
    version = 1
    in_workers = False

    class Options(Extractor.Options):
        modality: Modality
        path: str
        """A CSV or Parquet table, or a folder of `<id>.npy`. Relative to the workspace, or absolute."""
        columns: tuple[str, ...] = ()
        """The table's features. With none, they are all of its columns but the id and the times."""
        ignore_columns: tuple[str, ...] = ()
        fps: PositiveFloat | None = None
        """Frames a second, of arrays. With null, an array's frames cover its clip evenly."""
        zeros: Literal["auto", "absent", "measured"] = "auto"
        """What a frame of zeros is. `auto` is absent, unless the table is narrow or of whole numbers."""
        encoding: str | None = None
        """Of a table that is not Unicode, such as `cp1252`."""

    @classmethod
    def modality_of(cls, options: Options) -> str:
        return options.modality

    @classmethod
    def prepare(cls, options: Options) -> dict[str, str]:
        path = Path(options.path).expanduser()
        if path.is_dir():
            if options.columns or options.ignore_columns:
                raise AffectflowError(f"The arrays in {path} have no named columns to choose from.")
            # Reading every array would slow each run.
            stamps = [(str(file.relative_to(path)), file_stamp(file)) for file in array_files(path)]
            return {"content": value_digest(stamps)}
        if not path.is_file():
            raise AffectflowError(f"The feature table {path.absolute()} does not exist.")
        if options.fps:
            raise AffectflowError(
                f"`fps` is for a folder of arrays. Give the frames of {path} a `time` column."
            )
        return {"content": file_digest(path)}

    @classmethod
    def remarks(cls, options: Options) -> dict[str, str]:
        """So that a new table's zeros can be read as this one's were."""
        return {"zeros": "absent" if cls(options)._zeros_are_absent else "measured"}

    @classmethod
    def inputs(cls, clip: Clip) -> Clip:
        return clip

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.modality, self.source = options.modality, _open(options, self.prepare(options)["content"])
        self.columns = tuple(map(Column, self.source.names))
        unlikely = len(self.columns) >= LEAST_ZERO_COLUMNS and not self.source.whole_numbers
        self._zeros_are_absent = options.zeros == "absent" or (options.zeros == "auto" and unlikely)

    def extract(self, clip: Clip) -> Frames:
        if same_id(clip.id) not in self.source.ids:
            raise MediaError(f"{NOT_IN_TABLE}: its first is '{next(iter(self.source.ids))}'")
        entry = self.source.entry(same_id(clip.id))
        if not np.isfinite(entry.values).all(axis=1).any():
            raise MediaError("its features have empty cells, NaN or infinity")
        values, info = entry.values, {}
        if self.modality == "text":
            values = _by_word(values, len(clip.words))
            start, end = _even(len(values), None)
        else:
            length = _length(clip)
            timed = _times(entry, self.options.fps, length)
            start, end = timed or _even(len(values), length)
            info = {} if length else {CLOCK: "own" if timed else "none"}
        valid = values.any(axis=1) | (not self._zeros_are_absent)
        reason = f"frames of zeros masked: {(~valid).sum()} of {len(values)}"
        problem = (
            self.problem("repaired", reason) if valid.any() else self.problem("absent", "all values are zero")
        )
        return self.frames(values, start, end, valid=valid, problems=[problem] * (not valid.all()), info=info)


@lru_cache(maxsize=4)
def _open(options: FeatureTable.Options, _content: str) -> Source:
    path = Path(options.path).expanduser().absolute()
    if path.is_dir():
        return FolderSource(path)
    return TableSource(path, options.columns, options.ignore_columns, options.encoding)


def _by_word(values: np.ndarray, words: int) -> np.ndarray:
    if not words:
        raise ClipError("no transcript")
    if len(values) not in (1, words):
        raise MediaError(f"text needs one vector, or one for each word: {len(values)} for {words} words")
    return np.broadcast_to(values, (words, values.shape[1]))


def _even(count: int, length: float | None) -> tuple[Times, Times]:
    edges = np.linspace(0, length or count * TYPICAL_WORD_SECONDS, count + 1)
    return edges[:-1], edges[1:]


def _times(entry: Entry, fps: float | None, length: float | None) -> tuple[Times, Times] | None:
    """None if the entry does not say. A frame with no end lasts until the next."""
    from affectflow.features.media.container import MAX_CLIP_SECONDS

    start, end = entry.start, entry.end
    if start is None:
        if not fps:
            return None
        start, end = _even(len(entry.values), len(entry.values) / fps)
    steps = np.diff(start)
    if end is None:
        usual = np.median(steps) if len(steps) else TYPICAL_WORD_SECONDS
        end = start + np.append(np.where(steps > GAP_STEPS * usual, usual, steps), usual)
        end = np.minimum(end, length) if length and length > start[-1] else end
    if not (start[0] >= 0 and (steps > 0).all() and (end > start).all()):
        raise MediaError("its frames' times are empty, negative or repeated")
    if end.max() > (length + OVERRUN_SECONDS if length else MAX_CLIP_SECONDS):
        raise MediaError(
            f"its frames run past the clip's end: to {end.max():g}. Times are seconds from its start"
        )
    return start, end


def _length(clip: Clip) -> float | None:
    """Of its recording. A span in a file of published features is not always in seconds."""
    return None if any(media and media.entry for media in (clip.audio, clip.video)) else known_length(clip)
