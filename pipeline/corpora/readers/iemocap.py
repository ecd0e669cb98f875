"""IEMOCAP: five pairs of actors in scripted and improvised dialogs (Busso and others, 2008).

It is released under an agreement with the SAIL laboratory of the University of Southern California.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.parsing.spelling import without_events
from affectflow.pipeline.corpora.parsing.tree import AUDIO_SUFFIXES, VIDEO_SUFFIXES, Shelf
from affectflow.pipeline.corpora.reader import Counts, Listing
from affectflow.pipeline.corpora.readers.pairs import FOUR_EMOTIONS, PairedReader, left_out
from affectflow.records import Label, Problem, Target, Utterance
from affectflow.sheets.sheet import read_lines
from affectflow.words import split_words

SUMMARY_LINE = re.compile(
    r"\[\s*([\d.]+)\s*-\s*([\d.]+)\s*\]\s+(Ses\d\d[FM]_\w+_[FM]\d+)\s+(\w+)\s+"
    r"\[\s*([\d.]+),\s*([\d.]+),\s*([\d.]+)\s*\]"
)
TRANSCRIPT_LINE = re.compile(r"(Ses\S+)\s+\[[^\]]*\]:(.*)")
WORD_LINE = re.compile(r"(\d+)\s+(\d+)\s+-?\d+\s+([^<+\[\s(][^\s(]*)(?:\(\d+\))?")
FRAME_SECONDS = 0.01
DIMENSIONS = ("valence", "activation", "dominance")
SCALE = (0.5, 5.5)  # The ratings go from 1 to 5, and half a point past either end is not refused.
LEFT_HALF, RIGHT_HALF = (0.0, 0.0, 0.5, 1.0), (0.5, 0.0, 1.0, 1.0)

_FOUR = dict(zip(("ang", "hap", "neu", "sad"), FOUR_EMOTIONS, strict=True))
CLASSES = {
    "four_class": {**_FOUR, "exc": "happy"},
    "six_class": {**_FOUR, "exc": "excited", "fru": "frustrated"},
}
_SIZES = {"angry": 1103, "neutral": 1708, "sad": 1084}
AS_DIMENSIONS = Target("dimensions", outputs=DIMENSIONS, scales=(SCALE,) * len(DIMENSIONS))
COUNTS = {
    "dimensions": Counts(10039),
    "four_class": Counts(5531, classes={**_SIZES, "happy": 1636}),
    "six_class": Counts(7380, classes={**_SIZES, "happy": 595, "excited": 1041, "frustrated": 1849}),
}

WordTimes = tuple[tuple[float, float], ...]


@dataclass(frozen=True, order=True)
class Evaluation:
    dialog: str
    """Such as `Ses01F_impro01`. Its letter is the actor on the left of the picture, and not the speaker."""
    start: float
    end: float
    name: str
    code: str
    dimensions: tuple[float, ...]

    @property
    def sex(self) -> str:
        return self.name.rpartition("_")[2][0]

    @property
    def on_left(self) -> bool:
        return self.dialog.partition("_")[0].endswith(self.sex)


class Iemocap(PairedReader):
    expects = "IEMOCAP_full_release, the folder that holds Session1 to Session5"
    sessions = 5

    class Options(PairedReader.Options):
        target: Literal["four_class", "six_class", "dimensions"] = "four_class"

    @staticmethod
    def session(speaker: str) -> str:
        return speaker[:-2]

    def read(self) -> Listing:
        names = CLASSES.get(self.options.target)
        evaluations = sorted(set(self._evaluations()))
        if not evaluations:
            raise self.wrong_root("dialog/EmoEvaluation/*.txt")
        texts = {
            found[1]: found[2].strip()
            for path in self._annotations("transcriptions")
            for line in read_lines(path, self.options.encoding)
            if (found := TRANSCRIPT_LINE.fullmatch(line))
        }
        videos, sounds = Shelf(self.tree, VIDEO_SUFFIXES), Shelf(self.tree, AUDIO_SUFFIXES)
        alignments = Shelf(self.tree, [".wdseg"])
        rows = []
        for rated in evaluations:
            # Asked for every row, so that the files of the other classes do not count as unmatched.
            video, dialog_audio = (
                shelf.media(rated.dialog, rated.start, rated.end) for shelf in (videos, sounds)
            )
            audio = sounds.media(rated.name) or dialog_audio or video
            if not names or rated.code in names:
                video = video and replace(video, crop=LEFT_HALF if rated.on_left else RIGHT_HALF)
                row = self._row(
                    rated,
                    names[rated.code] if names else rated.dimensions,
                    texts.get(rated.name, ""),
                    alignments,
                )
                rows.append(replace(row, audio=audio, video=video))
        notes = {"layout": "the full release; each row is cut from the speaker's half of the dialog's video"}
        folds, unmatched = self.standard_folds(rows), videos.unmatched() + sounds.unmatched()
        listing = Listing(AS_DIMENSIONS, rows, folds, notes, COUNTS[self.options.target], unmatched)
        if not names:
            return listing
        notes |= {
            "labels": ", ".join(f"{code} is {name}" for code, name in names.items()),
            "rows of other classes, left out": left_out(
                Counter(each.code for each in evaluations if each.code not in names)
            ),
        }
        target = Target("emotion", tuple(sorted(set(names.values()))))
        return replace(listing, target=target, notes=notes)

    def _annotations(self, folder: str) -> list[Path]:
        return [path for path in self.tree.with_suffix(".txt") if path.parent.name.lower() == folder]

    def _evaluations(self) -> Iterator[Evaluation]:
        for path in self._annotations("emoevaluation"):
            for number, line in enumerate(read_lines(path, self.options.encoding), 1):
                if not line.startswith("["):
                    continue
                found = SUMMARY_LINE.fullmatch(line)
                if not found:
                    raise AffectflowError(f"{path}, row {number}: this is not a clip's summary line.")
                start, end, name, code, *dimensions = found.groups()
                dialog = name.rpartition("_")[0]
                yield Evaluation(dialog, float(start), float(end), name, code, tuple(map(float, dimensions)))

    def _row(self, rated: Evaluation, label: Label, original: str, alignments: Shelf) -> Utterance:
        text = without_events(original)
        problems = []
        times = None
        if text and (path := alignments.path(rated.name)):
            times = supplied_times(split_words(text), read_lines(path), rated.end - rated.start)
        if text and times is None:
            problems.append(
                Problem("timing", "repaired", "the corpus has no word times that fit the transcript")
            )
        if rated.dialog.startswith("Ses05F_script02") and rated.sex == "M":
            problems.append(Problem("vision", "suspect", "this half of the picture is reported to be black"))
        return Utterance(
            rated.name,
            label,
            text,
            original,
            speaker=f"{rated.dialog[:5]}_{rated.sex}",
            recording=rated.dialog,
            position=rated.start,
            word_times=times,
            extras=dict(zip(DIMENSIONS, rated.dimensions, strict=True)),
            problems=tuple(problems),
        )


def supplied_times(words: Sequence[str], lines: Sequence[str], duration: float) -> WordTimes | None:
    """Word times from the lines of a `.wdseg` file, or None if it holds other words.

    The two are matched letter by letter, since one splits `twenty-five` and the other may not.
    """
    letters: list[tuple[str, float, float]] = []
    for found in filter(None, map(WORD_LINE.fullmatch, lines)):
        first, frames, spelt = int(found[1]), int(found[2]) + 1 - int(found[1]), _letters(found[3])
        edges = [(first + frames * k / max(1, len(spelt))) * FRAME_SECONDS for k in range(len(spelt) + 1)]
        letters += zip(spelt, edges, edges[1:], strict=False)
    wanted = [_letters(word) for word in words]
    if not all(wanted) or "".join(wanted) != "".join(letter for letter, _, _ in letters):
        return None
    times, position = [], 0
    for word in wanted:
        start, end = letters[position][1], letters[position + len(word) - 1][2]
        times.append((round(start, 4), round(min(end, duration), 4)))
        position += len(word)
    edges = [edge for pair in times for edge in pair]
    return tuple(times) if edges == sorted(edges) else None


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word.lower()))
