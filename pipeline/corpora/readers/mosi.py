"""CMU-MOSI: 2,199 opinions from 93 film reviews (Zadeh, Zellers, Pincus and Morency, 2016).

CMU no longer hands out the video. This reads its old archive, and MMSA's repackaging.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from affectflow.pipeline.corpora.parsing.spelling import as_written
from affectflow.pipeline.corpora.reader import Listing
from affectflow.pipeline.corpora.readers.cmu import MOSI_COUNTS, CmuReader, checked_span
from affectflow.pipeline.corpora.readers.mmsa_layout import Footage
from affectflow.pipeline.corpora.readers.video_splits import mosi_parts
from affectflow.pipeline.corpora.sentiment import SENTIMENT
from affectflow.records import SCALE, Problem, Split, Utterance
from affectflow.sheets.sheet import read_lines, read_sheet

TRANSCRIPT_LINE = re.compile(r"(\d+)_(?:DELIM_)?\s*(.*)")


@dataclass(frozen=True)
class Opinion:
    video: str
    number: int
    score: float
    span: tuple[float, float] | None


class Mosi(CmuReader):
    expects = "CMU's MOSI folder (Raw/ and OpinionLevelSentiment.csv) or MMSA's (Raw/ and label.csv)"

    def standard_parts(self, videos: Sequence[str]) -> Mapping[str, Split]:
        return mosi_parts(videos)

    def scored(self) -> Listing:
        if path := self.tree.named("label.csv"):
            return self.read_mmsa(path, MOSI_COUNTS)
        if path := self.tree.named("OpinionLevelSentiment.csv"):
            opinions = self._from_csv(path)
        elif path := self.tree.named("CMU_MOSI_Opinion_Labels.csd"):
            opinions = list(_from_csd(path))
        else:
            raise self.wrong_root("label.csv, OpinionLevelSentiment.csv or CMU_MOSI_Opinion_Labels.csd")
        texts = dict(self._transcripts())
        footage = Footage(self.tree, (opinion.video for opinion in opinions))
        rows = [_row(o, texts, footage) for o in sorted(opinions, key=lambda o: (o.video, o.number))]
        notes = {"layout": f"CMU's, with labels from {self.tree.relative(path)}"}
        return Listing(SENTIMENT, rows, None, notes, MOSI_COUNTS, footage.unmatched())

    def _from_csv(self, path: Path) -> list[Opinion]:
        columns = ["start", "end", "video_id", "segment", "score"]
        sheet = read_sheet(path, columns, encoding=self.options.encoding, headless=True)
        opinions = [
            Opinion(
                row.identifier("video_id"),
                row.whole("segment"),
                row.value("score", SCALE),
                (row.seconds("start"), row.seconds("end")),
            )
            for row in sheet.rows
        ]
        sheet.keyed(f"{opinion.video}_{opinion.number}" for opinion in opinions)
        return opinions

    def _transcripts(self) -> Iterator[tuple[str, str]]:
        for path in self.tree.with_suffix(".annotprocessed"):
            for line in read_lines(path, self.options.encoding):
                if found := TRANSCRIPT_LINE.fullmatch(line):
                    yield f"{path.stem}_{int(found[1])}", found[2]


def _from_csd(path: Path) -> Iterator[Opinion]:
    from affectflow.features.published.sequences import open_sequences

    # This file's times run ahead of the videos', so they are not used to cut them.
    labels = open_sequences(path)
    for video in labels.keys:
        for number, score in enumerate(labels.scores(video)[:, 0], 1):
            yield Opinion(video, number, float(score), None)


def _row(opinion: Opinion, texts: Mapping[str, str], footage: Footage) -> Utterance:
    id_ = f"{opinion.video}_{opinion.number}"
    audio, video = footage.find(id_)
    problems: tuple[Problem, ...] = ()
    if opinion.span:
        start, end, problems = checked_span(*opinion.span)
        full_audio, full_video = footage.find(opinion.video, start, end)
        if not video and end > start:
            audio, video = full_video or audio or full_audio, full_video
    text = texts.get(id_, "")
    return Utterance(
        id_,
        opinion.score,
        as_written(text),
        text,
        recording=opinion.video,
        audio=audio,
        video=video,
        problems=problems,
    )
