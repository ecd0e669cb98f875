"""What a corpus reader is: it lists a folder's rows, and this base checks them and makes the folds."""

import codecs
import os
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator, model_validator

from affectflow import options as base
from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora import splits
from affectflow.pipeline.corpora.given_folds import speaker_folds
from affectflow.pipeline.corpora.parsing.tree import Tree
from affectflow.pipeline.corpora.turns import with_positions
from affectflow.records import Problem, Split, Target, Utterance
from affectflow.store.recipe import CorpusRecipe
from affectflow.words import split_words, times_by_word


@dataclass(frozen=True)
class Counts:
    """The sizes that a corpus's authors or its usual benchmark give."""

    rows: int
    parts: Mapping[Split, int] = field(default_factory=dict)
    classes: Mapping[str, int] = field(default_factory=dict)
    corpus: str | None = None


@dataclass(frozen=True)
class Listing:
    """What a reader finds."""

    target: Target
    utterances: Sequence[Utterance]
    split: splits.Folds | None = None
    """The corpus's own split. Without one, `split: standard` holds out a fifth of the speakers."""
    notes: Mapping[str, str] = field(default_factory=dict)
    usual: Counts | None = None
    unmatched: Sequence[str] = ()
    """Media files that no row uses, relative to the root."""
    precut: bool = False


@dataclass(frozen=True)
class Corpus:
    """A checked listing with its final folds."""

    info: CorpusRecipe
    utterances: list[Utterance]
    folds: list[dict[str, Split]]
    apart: tuple[splits.SplitUnit, ...] = ()
    """What the split promises to keep out of two parts."""
    usual: Counts | None = None
    unmatched: Sequence[str] = ()
    split_description: str = ""
    shared: Mapping[splits.SplitUnit, Sequence[str]] = field(default_factory=dict)
    """The speakers and recordings that are in more than one part, where the split allows that."""


Settle = Callable[[Sequence[Utterance], splits.Folds], splits.Folds]


class Reader(ABC):
    """A subclass writes `read`. Its module imports heavy libraries inside methods, as every run loads it."""

    expects: ClassVar[str] = "the corpus's folder"
    """What `root` should be, for the message when it is not."""
    published: ClassVar[bool] = False
    """The corpus is a set of feature files, read by the `published_*` extractors."""
    extractor_options: ClassVar[dict[str, dict[str, Any]]] = {}
    """What `init` adds to its entries under `extractors`, such as a text model of the corpus's language."""

    class Options(base.Options):
        root: Path
        """Relative to the workspace, or absolute."""
        split: Literal["standard", "grouped", "leave_one_speaker_out"] = "standard"
        folds: int | None = Field(None, ge=2)
        """Five for a grouped split, unless set."""
        encoding: str | None = None
        """Of tables and transcripts that are not Unicode, such as `cp1252`."""

        @model_validator(mode="before")
        @classmethod
        def _null_is_the_default(cls, values: Any) -> Any:
            if not isinstance(values, dict):
                return values
            return {k: v for k, v in values.items() if v is not None or k not in cls.model_fields}

        @field_validator("encoding")
        @classmethod
        def _known_encoding(cls, name: str) -> str:
            try:
                return codecs.lookup(name).name
            except LookupError:
                raise ValueError(f"'{name}' is not an encoding.") from None

    def __init__(self, options: Any, base: Path) -> None:
        self.options, self._base = options, base
        self.root = self.locate(options.root)
        if not self.root.exists():
            raise AffectflowError(f"The root {self.root} does not exist. It should be {self.expects}.")

    @abstractmethod
    def read(self) -> Listing:
        """List every annotated row. A media file that is absent is None; its row stays."""

    def locate(self, path: Path) -> Path:
        """A path from the options, made absolute."""
        return Path(os.path.normpath(self._base.absolute() / path.expanduser()))

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.root)

    def inputs(self) -> Iterable[Path]:
        """Every file whose change or appearance could change the corpus."""
        return self.tree.files

    def other_streams(self) -> dict[str, str]:
        """For `init`: the entries of `streams` for the modalities that published features lack."""
        return {}

    def wrong_root(self, lacking: str) -> AffectflowError:
        return AffectflowError(f"There is no {lacking} under {self.root}. The root should be {self.expects}.")

    def load(self, settle: Settle | None = None) -> Corpus:
        """`settle` is a workspace's say on the folds. Without it, a drawn split is drawn afresh."""
        listing = self.read()
        rows = with_positions([_flag_bad_bytes(row) for row in listing.utterances])
        if not rows:
            raise self.wrong_root("labelled row")
        _check_rows(rows, listing.target, self.root)
        if self.options.split == "grouped":
            split = splits.grouped(rows, self.options.folds or splits.DEFAULT_FOLDS)
        elif self.options.split == "leave_one_speaker_out":
            split = speaker_folds(rows, self.options.folds)
        else:
            split = listing.split or splits.held_out(rows)
            if self.options.folds and len(split.folds) == 1:
                raise AffectflowError(
                    f"{self.root}: the standard split has no folds. Set `split: grouped`, or `folds: null`."
                )
        if faults := splits.faults(rows, split.folds, split.apart):
            advice = "" if self.options.split != "standard" else " Mend that, or set `split: grouped`."
            raise AffectflowError(f"{self.root}: {faults[0]}{advice}")
        if split.official is None:
            split = replace(split, official=bool(listing.usual and not split.drawn))
        if settle:
            split = settle(rows, split)
        shared = {
            unit: names for unit in splits.UNITS if (names := splits.ever_shared(rows, split.folds, unit))
        }
        # What flatters the metrics goes into the notes, and so into the report.
        overlap = (f"{unit}s in more than one part: {len(names):,}" for unit, names in shared.items())
        notes = {**listing.notes, "split": "; ".join([split.description, *overlap])}
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower()
        known_as = listing.usual.corpus if listing.usual else None
        info = CorpusRecipe(
            reader=name, known_as=known_as, target=listing.target, precut=listing.precut, notes=notes
        )
        return Corpus(
            info, rows, split.folds, split.apart, listing.usual, listing.unmatched, split.description, shared
        )


def _flag_bad_bytes(row: Utterance) -> Utterance:
    if "\ufffd" not in row.text:
        return row
    problem = Problem("text", "suspect", "some characters could not be read: check the option `encoding`")
    return replace(row, problems=(*row.problems, problem))


def _check_rows(rows: Sequence[Utterance], target: Target, root: Path) -> None:
    id_, times = Counter(row.id for row in rows).most_common(1)[0]
    if times > 1:
        raise AffectflowError(f"{root}: the id '{id_}' occurs {times} times.")
    for row in rows:
        if allowed := target.expected(row.label):
            raise AffectflowError(f"{root}: '{row.id}' has the label {row.label!r}. Expected: {allowed}.")
        if row.word_times is not None and times_by_word(split_words(row.text), row.word_times) is None:
            raise AffectflowError(f"{root}: '{row.id}' needs one pair of times for each of its words.")
