"""CMU-MOSEI: about 23,000 sentences from YouTube monologues (Zadeh, Liang, Poria, Cambria and Morency, 2018).

CMU no longer hands out the video. This reads its old archive, and MMSA's repackaging.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from affectflow.features.spans import overlap
from affectflow.pipeline.corpora.parsing.spelling import as_written
from affectflow.pipeline.corpora.reader import Listing
from affectflow.pipeline.corpora.readers.cmu import (
    MOSEI_COUNTS,
    MOSEI_EMOTIONS,
    CmuReader,
    checked_span,
)
from affectflow.pipeline.corpora.readers.mmsa_layout import Footage
from affectflow.pipeline.corpora.readers.mosei_emotions import read_ratings, with_emotions
from affectflow.pipeline.corpora.readers.video_splits import mosei_parts
from affectflow.pipeline.corpora.sentiment import SENTIMENT
from affectflow.records import SCALE, Problem, Split, Utterance
from affectflow.sheets.sheet import read_lines, read_sheet

TRANSCRIPT_LINE = re.compile(r".+?___(\d+)___(-?\d+\.?\d*)___(-?\d+\.?\d*)___(.*)")
LABEL_FILES = ("CMU_MOSEI_Labels.csd", "CMU_MOSEI_All_Labels.csd")
MIN_OVERLAP = 0.8  # intersection over union at which a label's interval is a transcript segment's
EMOTION_SCALE = (0.0, 3.0)
ANSWERS = dict(
    zip(MOSEI_EMOTIONS, ("happiness", "sadness", "anger", "surprise", "disgust", "fear"), strict=True)
)
# Users of MMSA and of the SDK found that these videos' times point at other speech.
MISTIMED = frozenset({"-mJ2ud6oKI8", "ZZzdvUdOTww"})

Span = tuple[float, float]


@dataclass(frozen=True)
class Segment:
    number: str
    span: Span | None
    text: str = ""


@dataclass(frozen=True)
class Rating:
    video: str
    segment: Segment
    sentiment: float
    emotions: Mapping[str, float]
    problems: tuple[Problem, ...] = ()


class Mosei(CmuReader):
    expects = "CMU's MOSEI folder (Raw/ with Videos, Transcript and Labels) or MMSA's (Raw/ and label.csv)"

    def standard_parts(self, videos: Sequence[str]) -> Mapping[str, Split]:
        return mosei_parts()

    def scored(self) -> Listing:
        path = self.tree.named("label.csv")
        listing = self.read_mmsa(path, MOSEI_COUNTS) if path else self._read_cmu()
        doubt = Problem("timing", "suspect", "this video's times are reported to point at other speech")
        rows = [
            replace(row, problems=(*row.problems, doubt)) if row.recording in MISTIMED else row
            for row in listing.utterances
        ]
        if path and self.options.target == "emotions" and (labels := self.tree.named(*LABEL_FILES)):
            rows = with_emotions(rows, labels)
        return replace(listing, utterances=rows)

    def _read_cmu(self) -> Listing:
        segments = self._transcripts()
        exports = [path for path in self.tree.with_suffix(".csv") if path.parent.name.lower() == "labels"]
        notes = {}
        if path := self.tree.named(*LABEL_FILES):
            ratings, source = list(_from_csd(path, segments)), self.tree.relative(path)
        elif exports:
            answers = self._answers(exports)
            ratings, source = list(_from_answers(answers, segments)), "the mean of the raters in Labels/"
            if unrated := [f"{v}_{n}" for (v, n), given in answers.items() if not given["sentiment"]]:
                notes["left out, as no rater gave a sentiment"] = ", ".join(unrated)
        else:
            raise self.wrong_root("label.csv, CMU_MOSEI_Labels.csd or Labels/*.csv")
        # A video's segments are neighbours and in order of time, so each file is read from start to end.
        ratings.sort(key=lambda rating: (rating.video, rating.segment.span or (0, 0)))
        footage = Footage(self.tree, (rating.video for rating in ratings))
        rows = [_row(rating, footage) for rating in ratings]
        ids = {row.id for row in rows}
        unlabelled = sum(f"{video}_{number}" not in ids for video in segments for number in segments[video])
        notes = {
            "layout": f"CMU's, with labels from {source}",
            "transcript segments that have no label": f"{unlabelled:,}",
            **notes,
        }
        return Listing(SENTIMENT, rows, None, notes, MOSEI_COUNTS, footage.unmatched())

    def _transcripts(self) -> dict[str, dict[str, Segment]]:
        segments: dict[str, dict[str, Segment]] = defaultdict(dict)
        for path in self.tree.with_suffix(".txt"):
            for line in read_lines(path, self.options.encoding):
                if found := TRANSCRIPT_LINE.fullmatch(line):
                    number, span = str(int(found[1])), (float(found[2]), float(found[3]))
                    segments[path.stem][number] = Segment(number, span, found[4].strip())
        return dict(segments)

    def _answers(self, exports: Sequence[Path]) -> dict[tuple[str, str], dict[str, list[float]]]:
        """Per video and segment, every answer given to each question."""
        answers: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        required = ["input_video_id", "input_clip", "answer_sentiment"]
        for path in exports:
            for row in read_sheet(path, required, encoding=self.options.encoding).rows:
                video = row.identifier("input_video_id").rpartition("/")[2]
                given = answers[video, str(row.whole("input_clip"))]
                for name, question in {"sentiment": "sentiment", **ANSWERS}.items():
                    if row[column := f"answer_{question}"]:
                        given[name].append(row.value(column, EMOTION_SCALE if name in ANSWERS else SCALE))
        return answers


def _from_answers(
    answers: Mapping[tuple[str, str], Mapping[str, Sequence[float]]],
    segments: Mapping[str, Mapping[str, Segment]],
) -> Iterator[Rating]:
    for (video, number), given in answers.items():
        if given["sentiment"]:
            segment = segments.get(video, {}).get(number, Segment(number, None))
            emotions = {name: fmean(given[name]) for name in ANSWERS if given[name]}
            yield Rating(video, segment, fmean(given["sentiment"]), emotions)


def _from_csd(path: Path, segments: Mapping[str, Mapping[str, Segment]]) -> Iterator[Rating]:
    """Its rows have times but no segment number, so they are joined to the transcripts by time."""
    for video, ratings in read_ratings(path):
        free = dict(segments.get(video, {}))
        for index, (span, values) in enumerate(ratings):
            emotions = dict(zip(MOSEI_EMOTIONS, values[1:], strict=True))
            shares = {number: _share(span, other.span) for number, other in free.items() if other.span}
            best = max(shares, key=shares.__getitem__, default="")
            if shares.get(best, 0) >= MIN_OVERLAP:
                yield Rating(video, free.pop(best), values[0], emotions)
            else:
                problem = Problem("label", "suspect", "no transcript segment has this label's times")
                yield Rating(video, Segment(f"label{index}", span), values[0], emotions, (problem,))


def _share(first: Span, second: Span) -> float:
    starts, ends = (max(0, first[0]), max(0, second[0])), (first[1], second[1])
    union = max(ends) - min(starts)
    return float(overlap(starts[0], ends[0], starts[1], ends[1]) / union) if union > 0 else 1.0


def _row(rating: Rating, footage: Footage) -> Utterance:
    id_, text = f"{rating.video}_{rating.segment.number}", rating.segment.text
    audio, video = footage.find(id_)
    problems: tuple[Problem, ...] = ()
    if rating.segment.span:
        start, end, problems = checked_span(*rating.segment.span)
        full_audio, full_video = footage.find(rating.video, start, end)
        # CMU cut its clips at key frames, which froze their openings, so the full video comes first.
        if end > start and (full_video or not video):
            audio, video = full_audio or audio, full_video
    return Utterance(
        id_,
        rating.sentiment,
        as_written(text),
        text,
        recording=rating.video,
        position=rating.segment.span[0] if rating.segment.span else None,
        audio=audio,
        video=video,
        extras=rating.emotions,
        problems=(*rating.problems, *problems),
    )
