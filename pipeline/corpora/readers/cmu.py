"""What CMU-MOSI and CMU-MOSEI share in every form: their targets and their splits."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from affectflow.pipeline.corpora.reader import Counts, Listing, Reader
from affectflow.pipeline.corpora.readers import video_splits
from affectflow.pipeline.corpora.readers.mmsa_layout import read_labels
from affectflow.pipeline.corpora.sentiment import SENTIMENT, SentimentTarget, scores_of, with_target
from affectflow.pipeline.corpora.several_labels import from_extras
from affectflow.pipeline.corpora.splits import Folds
from affectflow.records import Problem, Split, Target

MOSI_COUNTS = Counts(2199, {"train": 1284, "valid": 229, "test": 686}, corpus="mosi")
MOSEI_COUNTS = Counts(22856, {"train": 16326, "valid": 1871, "test": 4659}, corpus="mosei")
MOSEI_EMOTIONS = ("happy", "sad", "anger", "surprise", "disgust", "fear")
EMOTIONS = Target("emotions", outputs=MOSEI_EMOTIONS, flags=True)
NO_EMOTIONS = "Only MOSEI has them. Beside MMSA's label.csv, put its CMU_MOSEI_Labels.csd under the root."
UNSPLIT = Problem("label", "suspect", "video is in no part of the standard split")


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
        target: Literal[SentimentTarget, "emotions"] = "score"
        splits: Path | None = None
        """A file that gives each video's part, in place of the standard lists."""

        @model_validator(mode="after")
        def _one_split(self) -> Self:
            if self.splits and self.split != "standard":
                raise ValueError(f"`split: {self.split}` makes folds of its own. Remove it, or `splits`.")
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
        if self.options.target == "emotions":
            rows = listing.utterances
            rows = [
                replace(r, extras={**r.extras, "score": s})
                for r, s in zip(rows, scores_of(rows), strict=True)
            ]
            note = "an emotion is present where the raters' mean is above 0"
            return from_extras(replace(listing, utterances=rows), EMOTIONS, note, NO_EMOTIONS)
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
        return read_labels(self, path, SENTIMENT, usual, own_split=not self.options.splits)
