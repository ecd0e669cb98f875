"""Every reader and published extractor, on generated corpora: a small one, and one of the real size.

python -m benchmarks.readers [WORD]...
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from affectflow.features.published.pickles import mmsa_tokenizer
from affectflow.features.registry import EXTRACTORS
from affectflow.pipeline.corpora import splits
from affectflow.pipeline.corpora.inventory import take_inventory
from affectflow.pipeline.demo.sentences import SENTENCES
from affectflow.pipeline.stages.clips import as_clip
from affectflow.records import MODALITIES, SPLITS, Utterance
from benchmarks.scaling import Case, Work, print_table
from tests.builders.corpora import MELD_FOLDERS, MELD_HEADER, load, put, shouted
from tests.builders.corpora_features import ticks, write_csd, write_pickle

SMALL, MOSI, MOSEI, IEMOCAP, MELD, MSP_IMPROV = 240, 2199, 22_856, 10_039, 13_708, 8438  # annotated rows
SEGMENTS_A_VIDEO = 7  # as in MOSEI
TURNS_A_DIALOG = 66  # as in IEMOCAP
SEGMENT_SECONDS = 4.0
MMSA_STEPS = 50
REAL_WIDTHS = {"text": 768, "audio": 74, "vision": 35}
NARROW = dict.fromkeys(MODALITIES, 1)  # A reader looks at no values, and MOSEI's would take gigabytes.
CSD_RATES = {"COVAREP": ("audio", 100), "Visual_Facet_42": ("vision", 30)}  # frames a second
_SAID = [sentence for sentences in SENTENCES.values() for sentence in sentences]
TEXTS = [shouted(f"{first} {second}") for first, second in zip(_SAID, reversed(_SAID), strict=True)]


@dataclass(frozen=True)
class Segment:
    video: str
    number: int
    start: float
    end: float
    text: str
    score: int
    part: str


def videos(rows: int, each: int = SEGMENTS_A_VIDEO) -> Iterator[list[Segment]]:
    """Their names' first letters put them in all three parts of MOSI's split."""
    for index, first in enumerate(range(0, rows, each)):
        name, part = f"{'AXz'[index % 3]}video{index}", SPLITS[index % 3]
        yield [
            Segment(
                name,
                n + 1,
                n * SEGMENT_SECONDS,
                (n + 1) * SEGMENT_SECONDS,
                TEXTS[row % 60],
                row % 7 - 3,
                part,
            )
            for n, row in enumerate(range(first, min(first + each, rows)))
        ]


def segments(rows: int) -> list[Segment]:
    return [segment for video in videos(rows) for segment in video]


def mosi_cmu(root: Path, rows: int) -> None:
    for video in videos(rows):
        lines = "".join(f"{s.number}_DELIM_ {s.text}\n" for s in video)
        put(root / f"Raw/Transcript/Segmented/{video[0].video}.annotprocessed", lines)
        for s in video:
            put(root / f"Raw/Video/Segmented/{s.video}_{s.number}.mp4")
    labels = (f"{s.start},{s.end},{s.video},{s.number},{s.score}\n" for s in segments(rows))
    put(root / "OpinionLevelSentiment.csv", "".join(labels))


def mosei_mmsa(root: Path, rows: int) -> None:
    lines = ["video_id,clip_id,text,label,mode\n"]
    for s in segments(rows):
        put(root / f"Raw/{s.video}/{s.number}.mp4")
        lines.append(f"{s.video},{s.number},{s.text},{s.score},{s.part}\n")
    put(root / "label.csv", "".join(lines))


def mosei_cmu(root: Path, rows: int) -> None:
    for video in videos(rows):
        lines = "".join(f"{s.video}___{s.number}___{s.start}___{s.end}___{s.text}\n" for s in video)
        put(root / f"Raw/Transcript/Segmented/Combined/{video[0].video}.txt", lines)
        put(root / f"Raw/Videos/Full/Combined/{video[0].video}.mp4")
    _labels_csd(root, rows)


def _labels_csd(root: Path, rows: int) -> None:
    entries = {
        video[0].video: (
            np.array([[s.score] + [0] * 6 for s in video], np.float32),
            ticks(len(video), SEGMENT_SECONDS),
        )
        for video in videos(rows)
    }
    write_csd(root / "CMU_MOSEI_Labels.csd", "All Labels", entries)


def iemocap(root: Path, rows: int) -> None:
    for index, turns in enumerate(videos(rows, min(TURNS_A_DIALOG, rows // 5))):
        folder, dialog = root / f"Session{index % 5 + 1}", f"Ses0{index % 5 + 1}F_impro{index}"
        summaries, lines = [], []
        for s in turns:
            name, code = (
                f"{dialog}_{'FM'[s.number % 2]}{s.number:03}",
                ("ang", "sad", "neu", "xxx")[s.score % 4],
            )
            summaries.append(f"[{s.start} - {s.end}]\t{name}\t{code}\t[2.0, 3.5, 3.0]\nC-E1:\tAnger;\t()\n\n")
            lines.append(f"{name} [{s.start}-{s.end}]: {s.text.capitalize()}.\n")
            words = (f"{20 * k} {20 * k + 19} -9000 {word}\n" for k, word in enumerate(s.text.split()))
            put(folder / f"sentences/ForcedAlignment/{dialog}/{name}.wdseg", "".join(words))
            put(folder / f"sentences/wav/{dialog}/{name}.wav")
        put(folder / f"dialog/EmoEvaluation/{dialog}.txt", "".join(summaries))
        put(folder / f"dialog/transcriptions/{dialog}.txt", "".join(lines))
        put(folder / f"dialog/avi/DivX/{dialog}.avi")


def meld(root: Path, rows: int) -> None:
    for part, folder in MELD_FOLDERS.items():
        lines = [MELD_HEADER]
        for row, s in enumerate(segments(rows // 3 + (rows % 3 if part == "train" else 0))):
            dialogue, times = row // SEGMENTS_A_VIDEO, '"0:04:10,120","0:04:12,500"'
            put(root / folder / f"dia{dialogue}_utt{s.number}.mp4")
            lines.append(f"{row},{s.text},Guest{row % 300},joy,positive,{dialogue},{s.number},2,11,{times}\n")
        put(root / f"{part}_sent_emo.csv", "".join(lines))


def msp_improv(root: Path, rows: int) -> None:
    lines = []
    for row, s in enumerate(segments(rows)):
        session, scene = row % 6 + 1, f"S{row // 12 % 20:02}A"
        name = f"IMPROV-{scene}-{'FM'[row // 6 % 2]}0{session}-S-FM{row}"
        put(root / f"Audio/session{session}/{scene}/S/MSP-{name}.wav")
        put(root / f"Video/session{session}/{scene}/S/MSP-{name}.avi")
        put(root / f"All_human_transcriptions/MSP-{name}.txt", s.text)
        raters = "rater17-p1; Neutral; Neutral,Sad; A:2.0; V:3.0; D:NaN; N:4.0;\n" * 7
        lines.append(f"UTD-{name}.avi; {'AHNS'[s.score % 4]}; A:2.6; V:3.2; D:3.0; N:4.0;\n{raters}\n")
    put(root / "Evalution.txt", "".join(lines))


def table(root: Path, rows: int) -> None:
    lines = ["id,media,text,label,speaker,start,end\n"]
    for row, s in enumerate(segments(rows)):
        put(root / f"clips/{row}.mp4")
        lines.append(f"r{row},clips/{row}.mp4,{s.text},{s.score},{s.video},{s.start},{s.end}\n")
    put(root / "labels.csv", "".join(lines))


def mmsa_pickle(root: Path, rows: int, widths: dict[str, int]) -> None:
    tokens = {text: mmsa_tokenizer().windows(text.split())[0].ids for text in TEXTS}
    content: dict[str, dict[str, Any]] = {}
    for part in SPLITS:
        chosen = [s for s in segments(rows) if s.part == part]
        bert = np.zeros((len(chosen), 3, MMSA_STEPS), np.int64)
        for row, ids in enumerate(tokens[s.text] for s in chosen):
            bert[row, 0, : len(ids)], bert[row, 1, : len(ids)] = ids, 1
        inner = np.roll(bert[:, 1], -1, axis=1) * (np.arange(MMSA_STEPS) > 0) * bert[:, 1]
        content[part] = {
            "id": [f"{s.video}$_${s.number}" for s in chosen],
            "raw_text": [s.text for s in chosen],
            "text_bert": bert,
            "regression_labels": np.array([s.score for s in chosen], np.float32),
            **{name: inner.astype(np.float32)[..., None].repeat(width, 2) for name, width in widths.items()},
        }
    write_pickle(root / "aligned_50.pkl", content)


def csd(root: Path, rows: int, widths: dict[str, int]) -> None:
    """With narrow widths there are no files of frames, which a reader only looks up."""
    _labels_csd(root, rows)
    words, vectors = {}, {}
    for video in videos(rows):
        tokens = np.array([word for s in video for word in ["sp", *s.text.split()]], "S32")[:, None]
        times = ticks(len(tokens), video[-1].end / len(tokens))
        words[video[0].video] = tokens, times
        vectors[video[0].video] = np.ones((len(tokens), widths["text"]), np.float32), times
    write_csd(root / "CMU_MOSEI_TimestampedWords.csd", "words", words)
    write_csd(root / "CMU_MOSEI_TimestampedWordVectors.csd", "glove_vectors", vectors)
    for name, (modality, rate) in CSD_RATES.items() if widths != NARROW else ():
        counts = {video[0].video: round(video[-1].end * rate) for video in videos(rows)}
        entries = {
            video: (np.ones((count, widths[modality]), np.float32), ticks(count, 1 / rate))
            for video, count in counts.items()
        }
        write_csd(root / f"CMU_MOSEI_{name}.csd", name, entries)


def reading(reader: str, build: Callable[[Path, int], None], **options: str) -> Callable[[Path, int], Work]:
    """What `affectflow check` does: read, check, split and take the inventory."""

    def prepare(folder: Path, rows: int) -> Work:
        build(folder, rows)
        return lambda: take_inventory(load(reader, folder, **options))

    return prepare


def extracting(reader: str, build: Callable[..., None]) -> Callable[[Path, int], Work]:
    def prepare(folder: Path, rows: int) -> Work:
        build(folder, rows, REAL_WIDTHS)
        clips = [as_clip(row) for row in load(reader, folder, split="grouped").utterances]

        def extract() -> None:
            for modality in MODALITIES:
                kind = EXTRACTORS.load(f"published_{modality}")
                extractor = kind(kind.Options())
                for clip in clips:
                    extractor.extract(kind.inputs(clip))

        return extract

    return prepare


def splitting(_: Path, rows: int) -> Work:
    """Each speaker is in two videos."""
    utterances = [
        Utterance(f"r{row}", s.score, speaker=f"s{row // (2 * SEGMENTS_A_VIDEO)}", recording=s.video)
        for row, s in enumerate(segments(rows))
    ]
    return lambda: splits.grouped(utterances, 10)


CASES = [
    Case("`mosi`, CMU's layout", reading("mosi", mosi_cmu), SMALL, MOSI),
    Case("`mosei`, MMSA's layout", reading("mosei", mosei_mmsa), SMALL, MOSEI),
    Case("`mosei`, CMU's layout, grouped", reading("mosei", mosei_cmu, split="grouped"), SMALL, MOSEI),
    Case("`iemocap`", reading("iemocap", iemocap), SMALL, IEMOCAP),
    Case("`meld`", reading("meld", meld), SMALL, MELD),
    Case("`msp_improv`", reading("msp_improv", msp_improv), SMALL, MSP_IMPROV),
    Case("`table`", reading("table", table), SMALL, MOSEI),
    Case("`mmsa_pickle`", reading("mmsa_pickle", partial(mmsa_pickle, widths=NARROW)), SMALL, MOSEI),
    Case("`csd`, grouped", reading("csd", partial(csd, widths=NARROW), split="grouped"), SMALL, MOSEI),
    Case("All three `published_*` from a pickle", extracting("mmsa_pickle", mmsa_pickle), SMALL, MOSI),
    Case("All three `published_*` from `.csd` files", extracting("csd", csd), SMALL, MOSI),
    Case("Ten grouped folds", splitting, SMALL, MOSEI),
]

if __name__ == "__main__":
    print_table(CASES)
