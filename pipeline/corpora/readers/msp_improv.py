"""MSP-IMPROV: six pairs of actors improvising around target sentences (Busso and others, 2017).

It is released under an agreement with the MSP laboratory of the University of Texas at Dallas.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.parsing.spelling import without_events
from affectflow.pipeline.corpora.parsing.tree import AUDIO_SUFFIXES, VIDEO_SUFFIXES, Shelf, seconds
from affectflow.pipeline.corpora.reader import Counts, Listing
from affectflow.pipeline.corpora.readers.pairs import FOUR_EMOTIONS, PairedReader, left_out
from affectflow.pipeline.corpora.several_labels import from_extras
from affectflow.records import Target, Utterance
from affectflow.sheets.sheet import read_lines

# The scene's letter is the emotion that was asked for. Raters heard it in only half of the clips.
NAME = re.compile(r"MSP-IMPROV-(?P<scene>S\d+[A-Z])-(?P<actor>[FM]\d+)-(?P<kind>[PRST])-\w+")
DIMENSION = re.compile(r"\b([AVDN]):\s*(\d+\.?\d*)")
DIMENSIONS = {"A": "activation", "V": "valence", "D": "dominance", "N": "naturalness"}
CLASSES = dict(zip("AHNS", FOUR_EMOTIONS, strict=True))
MMIN_KIND = "S"  # improvised clips other than the target sentence
MMIN_MIN_SECONDS = 1.0
RATED = Target("dimensions", outputs=("valence", "activation", "dominance"), scales=((1.0, 5.0),) * 3)
TURNS = Counts(8438)
COUNTS = {
    "all": Counts(7787, classes={"angry": 792, "happy": 2640, "neutral": 3470, "sad": 885}),  # HiCMAE's lists
    "mmin": Counts(3819, classes={"angry": 460, "happy": 999, "neutral": 1733, "sad": 627}),
}


@dataclass(frozen=True, order=True)
class Consensus:
    name: str
    scene: str
    actor: str
    kind: str
    code: str
    dimensions: tuple[tuple[str, float], ...]


class MspImprov(PairedReader):
    expects = "the MSP-IMPROV folder, which holds Evalution.txt (or Evaluation.txt) and the sessions' clips"
    sessions = 6

    class Options(PairedReader.Options):
        target: Literal["four_class", "dimensions"] = "four_class"
        subset: Literal["all", "mmin"] = "all"
        """`mmin` keeps the improvised clips of a second or more that are not the target sentence."""

    @staticmethod
    def session(speaker: str) -> str:
        return speaker[1:]

    def read(self) -> Listing:
        path = self.tree.named("Evalution.txt", "Evaluation.txt")
        if not path:
            raise self.wrong_root("Evalution.txt or Evaluation.txt")
        videos, sounds = Shelf(self.tree, VIDEO_SUFFIXES, _name), Shelf(self.tree, AUDIO_SUFFIXES, _name)
        transcripts = self._transcripts()
        rows, by_class = [], self.options.target != "dimensions"
        omitted: Counter[str] = Counter()
        for rated in sorted(set(self._consensuses(path))):
            video = videos.media(rated.name)
            audio = sounds.media(rated.name) or video
            if by_class and rated.code not in CLASSES:
                omitted[f"rated {rated.code}"] += 1
            elif self.options.subset == "mmin" and rated.kind != MMIN_KIND:
                omitted[f"of kind {rated.kind}"] += 1
            elif self.options.subset == "mmin" and (seconds(audio) or MMIN_MIN_SECONDS) < MMIN_MIN_SECONDS:
                omitted["under a second"] += 1
            else:
                file = transcripts.get(rated.name)
                original = " ".join(read_lines(file, self.options.encoding)).strip() if file else ""
                rows.append(
                    Utterance(
                        rated.name,
                        CLASSES.get(rated.code, rated.code),
                        without_events(original),
                        original,
                        speaker=rated.actor,
                        recording=f"session{self.session(rated.actor)}_{rated.scene}",
                        audio=audio,
                        video=video,
                        extras=dict(rated.dimensions),
                    )
                )
        notes = {
            "layout": f"clips found by name, with labels from {self.tree.relative(path)}",
            "labels": "the raters' consensus, not the emotion in the file's name",
            "rows left out": left_out(omitted),
        }
        target, unmatched = Target("emotion", FOUR_EMOTIONS), videos.unmatched() + sounds.unmatched()
        listing = Listing(target, rows, None, notes, COUNTS[self.options.subset], unmatched)
        if not by_class:
            usual = TURNS if self.options.subset == "all" else None
            listing = from_extras(replace(listing, usual=usual), RATED, "the raters' means")
        return replace(listing, split=self.standard_folds(listing.utterances))

    def _transcripts(self) -> dict[str, Path]:
        """Other archives have text files of the same names: alignments are none, and transcriptions win."""
        files = {self.tree.relative(path).lower(): path for path in self.tree.with_suffix(".txt")}
        places = sorted(files, key=lambda place: "transcri" in place)
        return {_name(files[p]): files[p] for p in places if "transcri" in p or "align" not in p}

    def _consensuses(self, path: Path) -> Iterator[Consensus]:
        for number, line in enumerate(read_lines(path, self.options.encoding), 1):
            file, code, rest = (field.strip() for field in f"{line};;".split(";", 2))
            if not file.upper().startswith(("UTD-IMPROV", "MSP-IMPROV")):
                continue
            found = NAME.fullmatch(_name(Path(file)))
            if not found or code not in (*CLASSES, "O", "X"):
                raise AffectflowError(f"{path}, row {number}: this is not a clip's name and its consensus.")
            dimensions = tuple((DIMENSIONS[key], float(value)) for key, value in DIMENSION.findall(rest))
            yield Consensus(found[0], found["scene"], found["actor"], found["kind"], code, dimensions)


def _name(path: Path) -> str:
    return path.stem.upper().replace("UTD-IMPROV", "MSP-IMPROV")
