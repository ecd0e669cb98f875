"""What CMU-MOSI and CMU-MOSEI share in every form: their targets, their splits and MMSA's layout."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import model_validator

from affectflow.pipeline.corpora.parsing.sheet import read_sheet
from affectflow.pipeline.corpora.parsing.spelling import as_written
from affectflow.pipeline.corpora.parsing.tree import AUDIO_SUFFIXES, VIDEO_SUFFIXES, Shelf, Tree
from affectflow.pipeline.corpora.reader import Counts, Listing, Reader
from affectflow.pipeline.corpora.readers import video_splits
from affectflow.pipeline.corpora.sentiment import SENTIMENT, SentimentTarget, with_target
from affectflow.pipeline.corpora.splits import SPLIT_NAMES, Folds
from affectflow.records import SCALE, Media, Problem, Split, Utterance

MOSI_COUNTS = Counts(2199, {"train": 1284, "valid": 229, "test": 686}, corpus="mosi")
MOSEI_COUNTS = Counts(22856, {"train": 16326, "valid": 1871, "test": 4659}, corpus="mosei")
MOSEI_EMOTIONS = ("happy", "sad", "anger", "surprise", "disgust", "fear")
UNSPLIT = Problem("label", "suspect", "video is in no part of the standard split")


class Footage:
    """The clips and full videos under a root, in CMU's layout or MMSA's."""

    def __init__(self, tree: Tree, videos: Iterable[str]) -> None:
        known = set(videos)

        def key(path: Path) -> str:
            in_own_folder = path.parent.name in known and not path.stem.startswith(path.parent.name)
            return f"{path.parent.name}_{path.stem}" if in_own_folder else path.stem

        self._video, self._audio = Shelf(tree, VIDEO_SUFFIXES, key), Shelf(tree, AUDIO_SUFFIXES, key)

    def find(
        self, name: str, start: float = 0.0, end: float | None = None
    ) -> tuple[Media | None, Media | None]:
        """The audio and video of a file that holds one segment, or of a span in a full video."""
        audio, video = self._audio.media(name, start, end), self._video.media(name, start, end)
        # A video's own sound track is sure to share its clock.
        return video or audio, video

    def unmatched(self) -> list[str]:
        return self._video.unmatched() + self._audio.unmatched()


def checked_span(start: float, end: float) -> tuple[float, float, tuple[Problem, ...]]:
    """An annotated interval made usable, and what was wrong with it."""
    problems = []
    if start < 0:
        problems.append(Problem("timing", "repaired", f"negative start time moved to zero: {start:.3f} s"))
        start = 0.0
    if end <= start:
        problems.append(Problem("timing", "suspect", f"annotated span is empty: {start:.3f} to {end:.3f} s"))
    return start, max(start, end), tuple(problems)


class CmuReader(Reader):
    """Sentiment scores for segments of videos, split by video."""

    class Options(Reader.Options):
        target: SentimentTarget = "score"
        splits: Path | None = None
        """A file that gives each video's part, in place of the standard lists."""

        @model_validator(mode="after")
        def _one_split(self) -> Self:
            if self.splits and self.split == "grouped":
                raise ValueError("`split: grouped` makes folds of its own. Remove it, or `splits`.")
            return self

    @abstractmethod
    def scored(self) -> Listing:
        """The rows with their scores, and the split if the labels come with one."""

    @abstractmethod
    def standard_parts(self, videos: Sequence[str]) -> Mapping[str, Split] | None:
        """The SDK's part for each video."""

    def inputs(self) -> Iterable[Path]:
        named = [self.locate(self.options.splits)] if self.options.splits else []
        return [*super().inputs(), *(path for path in named if path.is_file())]

    def read(self) -> Listing:
        listing = self.scored()
        if self.options.split == "standard" and (self.options.splits or not listing.split):
            listing = self._split_by_video(listing)
        return with_target(listing, self.options.target)

    def _split_by_video(self, listing: Listing) -> Listing:
        parts: Mapping[str, Split] | None
        if self.options.splits:
            path = self.locate(self.options.splits)
            parts = video_splits.read_parts(path, self.options.encoding)
            source, official = path.name, video_splits.are_the_sdks(path, parts)
        else:
            parts = self.standard_parts([row.recording or row.id for row in listing.utterances])
            source, official = "the SDK's lists", True
        if parts is None:
            return listing
        fold = {r.id: parts[r.recording] for r in listing.utterances if r.recording and r.recording in parts}
        rows = [
            r if r.id in fold else replace(r, problems=(*r.problems, UNSPLIT)) for r in listing.utterances
        ]
        split = Folds([fold], ("recording",), f"by video, from {source}", official)
        return replace(listing, utterances=rows, split=split)

    def read_mmsa(self, path: Path, usual: Counts) -> Listing:
        """MMSA's `label.csv`, with clips at `Raw/<video_id>/<clip_id>.mp4`."""
        columns = ["video_id", "clip_id", "text", "label"]
        sheet = read_sheet(path, columns, aliases={"split": "mode"}, encoding=self.options.encoding)
        videos = [row.identifier("video_id") for row in sheet.rows]
        clips = [row.identifier("clip_id") for row in sheet.rows]
        if all(clip.endswith((".0", ",0")) for clip in clips):  # whole numbers that were saved as floats
            clips = [clip[:-2] for clip in clips]
        rows = sheet.keyed(f"{video}_{clip}" for video, clip in zip(videos, clips, strict=True))
        footage = Footage(self.tree, videos)
        listed = []
        for (id_, row), recording in zip(rows.items(), videos, strict=True):
            audio, video = footage.find(id_)
            label, text = row.value("label", SCALE), row["text"]
            listed.append(
                Utterance(id_, label, as_written(text), text, recording=recording, audio=audio, video=video)
            )
        split = None
        if "mode" in sheet.columns and self.options.split == "standard" and not self.options.splits:
            fold = {id_: row.choice("mode", SPLIT_NAMES) for id_, row in rows.items()}
            split = Folds([fold], ("recording",), f"by video, from {path.name}")
        notes = {"layout": f"MMSA's, with labels from {self.tree.relative(path)}"}
        return Listing(SENTIMENT, listed, split, notes, usual, footage.unmatched())
