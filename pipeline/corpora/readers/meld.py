"""MELD: 13,708 clips from the television series Friends (Poria and others, 2019).

Unpack MELD.Raw.tar.gz, and the three archives inside it, anywhere under the root.
"""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.parsing.tree import VIDEO_SUFFIXES, Shelf, seconds
from affectflow.pipeline.corpora.reader import Counts, Listing, Reader
from affectflow.pipeline.corpora.splits import SPLIT_NAMES, Folds
from affectflow.records import POLARITIES, Media, Problem, ProblemKind, Split, Target, Utterance
from affectflow.sheets.sheet import Row, read_sheet

PARTS = ("train", "dev", "test")
FOLDERS = {
    "train_splits": "train",
    "dev_splits_complete": "dev",
    "output_repeated_splits_test": "test",
    **{name: part for part in PARTS for name in (part, f"{part}_splits")},
}
ALIASES = {"start_time": "starttime", "end_time": "endtime"}
RECUT_PREFIX = "final_videos_test"
RECUT_FITS: dict[str, tuple[ProblemKind, str]] = {
    "plain": ("suspect", f"the {RECUT_PREFIX} clip is nearer to the annotated length, and is not used"),
    "closest": ("repaired", f"the {RECUT_PREFIX} clip is used, as it is nearer to the annotated length"),
}
PART_SIZES: dict[Split, int] = {"train": 9989, "valid": 1109, "test": 2610}
CLASS_SIZES = {
    "emotion": {
        "anger": 1607,
        "disgust": 361,
        "fear": 358,
        "joy": 2308,
        "neutral": 6436,
        "sadness": 1002,
        "surprise": 1636,
    },
    "sentiment": dict(zip(POLARITIES, (4184, 6436, 3088), strict=True)),
}
PLAUSIBLE_SECONDS = (0.1, 60.0)  # the longest sound clip takes 41 s; two faulty ones take minutes
# Files from before November 2020 keep Windows-1252 punctuation as the control characters of the same number.
OLD_PUNCTUATION = {code: bytes([code]).decode("cp1252", "ignore") for code in range(0x80, 0xA0)}


class Meld(Reader):
    expects = "the unpacked MELD.Raw, with train_sent_emo.csv, dev_sent_emo.csv and test_sent_emo.csv"

    class Options(Reader.Options):
        target: Literal["emotion", "sentiment"] = "emotion"
        test_clips: Literal["plain", "closest"] = "plain"
        """Some test rows have two clips. `plain` always takes `dia<D>_utt<U>.mp4`, as most papers do;
        `closest` takes the one nearer to the annotated length."""

    def read(self) -> Listing:
        clips = Shelf(self.tree, VIDEO_SUFFIXES, _clip_key)
        rows: list[Utterance] = []
        fold: dict[str, Split] = {}
        for part in PARTS:
            path = self.tree.named(f"{part}_sent_emo.csv")
            if not path and self.options.split != "standard" and (rows or part != PARTS[-1]):
                continue
            if not path:
                raise self.wrong_root(f"{part}_sent_emo.csv")
            columns = ["utterance", "speaker", self.options.target, "dialogue_id", "utterance_id"]
            sheet = read_sheet(path, columns, aliases=ALIASES, encoding=self.options.encoding)
            ids = (f"{part}_dia{r.whole('dialogue_id')}_utt{r.whole('utterance_id')}" for r in sheet.rows)
            for id_, row in sheet.keyed(ids).items():
                rows.append(self._row(id_, row, clips))
                fold[id_] = SPLIT_NAMES[part]
        sizes = CLASS_SIZES[self.options.target]
        return Listing(
            Target(self.options.target, tuple(sizes)),
            rows,
            Folds([fold], ("recording",), "MELD's own, by dialogue"),
            {"layout": f"MELD.Raw; of two clips for a test row, the {self.options.test_clips} one"},
            Counts(sum(PART_SIZES.values()), PART_SIZES, sizes),
            clips.unmatched(),
        )

    def _row(self, id_: str, row: Row, clips: Shelf) -> Utterance:
        original = row["utterance"]
        text = original.translate(OLD_PUNCTUATION)
        problems = []
        if text != original:
            problems.append(Problem("text", "repaired", "Windows-1252 punctuation restored"))
        length = _annotated_length(row)
        if length is not None and not PLAUSIBLE_SECONDS[0] <= length <= PLAUSIBLE_SECONDS[1]:
            problems.append(Problem("timing", "suspect", f"annotated length is implausible: {length:.2f} s"))
        clip, recut = clips.media(id_), clips.media(id_.replace("_", f"_{RECUT_PREFIX}", 1))
        if recut and _misfit(recut, length) < _misfit(clip, length):
            clip = recut if self.options.test_clips == "closest" else clip
            problems += [
                Problem(stream, *RECUT_FITS[self.options.test_clips]) for stream in ("audio", "vision")
            ]
        return Utterance(
            id_,
            row.choice(self.options.target, {name: name for name in CLASS_SIZES[self.options.target]}),
            " ".join(text.split()),
            original,
            speaker=row["speaker"].translate(OLD_PUNCTUATION) or None,
            recording=id_.rpartition("_")[0],
            audio=clip,
            video=clip and replace(clip, face="speaker"),
            problems=tuple(problems),
        )


def _clip_key(path: Path) -> str:
    """Dialogue numbers restart in each part, so a clip's folder is part of its name."""
    part = FOLDERS.get(path.parent.name.lower())
    return f"{part}_{path.stem}" if part else str(path)


def _annotated_length(row: Row) -> float | None:
    """The times are the episode's, and cut nothing here, so a row that lacks them is still good."""
    try:
        return round(row.seconds("endtime") - row.seconds("starttime"), 3)
    except AffectflowError:
        return None


def _misfit(clip: Media | None, length: float | None) -> float:
    found = seconds(clip)
    if found is None:
        return float("inf")
    return 0.0 if length is None else abs(found - length)
