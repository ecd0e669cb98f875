"""A folder of the CMU Multimodal SDK's `.csd` files for MOSI or MOSEI: labels, words and features."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from affectflow.errors import AffectflowError
from affectflow.options import suggestion
from affectflow.pipeline.corpora.parsing.spelling import as_written
from affectflow.pipeline.corpora.reader import Listing
from affectflow.pipeline.corpora.readers import video_splits
from affectflow.pipeline.corpora.readers.cmu import (
    MOSEI_COUNTS,
    MOSEI_EMOTIONS,
    MOSI_COUNTS,
    CmuReader,
    checked_span,
)
from affectflow.pipeline.corpora.sentiment import SENTIMENT
from affectflow.records import Media, Problem, Split, Utterance

if TYPE_CHECKING:
    from affectflow.features.published.sequences import Sequences
    from affectflow.pipeline.corpora.parsing.csd_words import TimedWords

# Per role, patterns of file names in order of preference.
ROLES = {
    "labels": ("labels", "label"),
    "words": (r"words(?!.*vec)",),
    "text": ("glove", "vector", "bert"),
    "audio": ("covarep", "opensmile|acoustic"),
    "vision": (r"facet\D*4\D?2", "facet", "openface|visual"),
}
NO_WORDS = Problem("text", "suspect", "there is no file of words, so each vector's word is [UNK]")


class Csd(CmuReader):
    expects = "a folder of .csd files, one of them the labels"
    published = True

    class Options(CmuReader.Options):
        labels: str | None = None
        words: str | None = None
        text: str | None = None
        audio: str | None = None
        vision: str | None = None
        """Each names a file under the root. Unless set, it is found by the SDK's names."""
        word_times: Literal["auto", "stored", "shifted"] = "auto"
        """In some word files a token's time is in the row before. `auto` tells by the words' lengths."""

    def standard_parts(self, videos: Sequence[str]) -> Mapping[str, Split] | None:
        if self._corpus is None:
            raise AffectflowError(
                f"The labels under {self.root} do not say whether they are MOSI's or MOSEI's. "
                "Name a file in `splits:`, or set `split: grouped`."
            )
        return video_splits.mosi_parts(videos) if self._corpus == "mosi" else video_splits.mosei_parts()

    def scored(self) -> Listing:
        from affectflow.pipeline.corpora.parsing.csd_words import TimedWords

        files = self._files
        timed = files.get("words") or files.get("text")
        words = TimedWords(timed, self.options.word_times) if timed else None
        rows = [row for key in files["labels"].keys for row in self._rows(key, words)]
        notes = {"layout": "; ".join(f"{role} from {file.path.name}" for role, file in files.items())}
        if words and words.shifted:
            notes["word times"] = "each token takes the time of the row before it"
        precut = bool(words and any(words.cut(files[role]) for role in ("audio", "vision") if role in files))
        used = {file.path for file in files.values()}
        unused = [self.tree.relative(path) for path in self.tree.with_suffix(".csd") if path not in used]
        usual = {"mosi": MOSI_COUNTS, "mosei": MOSEI_COUNTS}.get(self._corpus or "")
        return Listing(SENTIMENT, rows, None, notes, usual, unused, precut)

    @cached_property
    def _files(self) -> dict[str, Sequences]:
        from affectflow.features.published.sequences import open_sequences

        paths = {self.tree.relative(path): path for path in self.tree.with_suffix(".csd")}
        files: dict[str, Sequences] = {}
        for role, patterns in ROLES.items():
            if (name := getattr(self.options, role)) and name not in paths:
                raise AffectflowError(
                    f"{role}: there is no '{name}' under {self.root}. {suggestion(name, paths)}"
                )
            fitting = (
                [n for n, p in paths.items() if re.search(pattern, p.name, re.I)] for pattern in patterns
            )
            names = [name] if name else next(filter(None, fitting), [])
            if len(names) > 1:
                raise AffectflowError(
                    f"{self.root} has {' and '.join(names)}. Name one of them in `{role}:`."
                )
            if names:
                files[role] = open_sequences(paths[names[0]])
                if files[role].holds_words != (role == "words"):
                    raise AffectflowError(
                        f"{paths[names[0]]} does not hold {role}. Name the file in `{role}:`."
                    )
        if "labels" not in files:
            raise self.wrong_root(".csd file of labels")
        return files

    @cached_property
    def _corpus(self) -> str | None:
        labels = self._files["labels"]
        clues = f"{labels.path.name} {labels.about('dataset name')} {labels.name}".lower()
        names = {"mosei": "mosei|all labels", "mosi": "mosi|opinion segment labels"}
        return next((corpus for corpus, pattern in names.items() if re.search(pattern, clues)), None)

    def _rows(self, key: str, words: TimedWords | None) -> Iterator[Utterance]:
        from affectflow.features.published.sequences import video_of

        labels, video = self._files["labels"], video_of(key)
        # MOSI numbers its segments from one. MOSEI's numbers are not in the file, so these are positions.
        first = int(self._corpus == "mosi") + (int(key[len(video) + 1 : -1]) if key != video else 0)
        pairs = zip(labels.scores(key).tolist(), labels.intervals(key).tolist(), strict=True)
        for number, ((score, *others), span) in enumerate(pairs, first):
            start, end, problems = checked_span(*span)
            row = Utterance(
                f"{video}_{number}",
                score,
                recording=video,
                position=start,
                audio=self._media("audio", key, start, end),
                video=self._media("vision", key, start, end),
                extras=dict(zip(MOSEI_EMOTIONS, others, strict=True))
                if len(others) == len(MOSEI_EMOTIONS)
                else {},
                problems=problems,
            )
            if words and (said := words.within(key, start, end, self._files.get("text"))):
                row = replace(
                    row,
                    text=as_written(said.text) if "words" in self._files else said.text,
                    original_text=said.text,
                    word_times=said.times,
                    text_features=said.vectors,
                    problems=problems if "words" in self._files else (*problems, NO_WORDS),
                )
            yield row

    def _media(self, role: str, key: str, start: float, end: float) -> Media | None:
        file = self._files.get(role)
        entry = file and file.entry_for(key)
        return Media(str(file.path), start, end, entry=entry) if file and entry else None
