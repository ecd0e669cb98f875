"""A feature pickle in the layout of MMSA (Mao and others, 2022), of MulT or of MAG-BERT."""

from collections.abc import Iterable, Iterator, Mapping
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.parsing.spelling import as_written
from affectflow.pipeline.corpora.reader import Listing, Reader
from affectflow.pipeline.corpora.readers import pickle_labels, sims
from affectflow.pipeline.corpora.sentiment import BY_SIGN, SentimentTarget, with_target
from affectflow.pipeline.corpora.splits import SPLIT_NAMES, Folds
from affectflow.records import Media, Problem, Split, Target, Utterance
from affectflow.training.tasks.base import Task
from affectflow.training.tasks.registry import task_of
from affectflow.words import split_words

if TYPE_CHECKING:
    from affectflow.features.published.pickles import FeaturePickle

NO_TRANSCRIPT = Problem("text", "repaired", "there is no transcript, so each step's word is [UNK]")


class MmsaPickle(Reader):
    expects = "a pickle of MMSA, MulT or MAG-BERT, such as Processed/aligned_50.pkl"
    published = True

    class Options(Reader.Options):
        target: SentimentTarget = "score"
        bounds: tuple[float, float] | None = None
        """The scale of the scores, such as [-3, 3]. MOSI, MOSEI, CH-SIMS and our exports need none."""

    def inputs(self) -> Iterable[Path]:
        return [self._path()]

    def other_streams(self) -> dict[str, str]:
        file = self._open()
        has_words = any(text for part in file.parts.values() for text in part["raw_text"])
        others = {"text": "bert" if has_words else "none", "audio": "none", "vision": "none"}
        return {modality: name for modality, name in others.items() if modality not in file.modalities}

    def read(self) -> Listing:
        file = self._open()
        task = task_of(Target("", tuple(file.about["target"]["classes"]) if file.about else ()))
        if not task.has_scale and (self.options.target in BY_SIGN or self.options.bounds):
            option = "bounds" if self.options.bounds else f"target: {self.options.target}"
            raise AffectflowError(f"{self._path()} holds {task.noun}, so `{option}` cannot apply.")
        rows: list[Utterance] = []
        fold: dict[str, Split] = {}
        for name in file.parts:
            if name.lower() not in SPLIT_NAMES:
                raise AffectflowError(f"{self._path()} has a part '{name}'. Expected: train, valid, test.")
            found = list(self._rows(file, name, task))
            rows += found
            fold.update((row.id, SPLIT_NAMES[name.lower()]) for row in found)
        known, usual = (
            pickle_labels.exported(file.about, len(rows))
            if file.about
            else pickle_labels.recognised(rows, fold)
        )
        target = known or Target("sentiment")
        if self.options.bounds not in (None, target.bounds):
            target = Target(target.name, bounds=self.options.bounds)
        clock = (
            "aligned to words, with no text-free grid" if file.aligned else "unaligned, on a nominal clock"
        )
        notes = {"layout": f"a pickle of {', '.join(file.modalities)} in {file.layout}'s layout; {clock}"}
        # An export may hold any corpus's split, and some of those share recordings between parts.
        # CH-SIMS's own split shuffles the clips of its 60 videos.
        shares = bool(file.about) or (known is not None and known.convention == "sims")
        split = Folds([fold], () if shares else ("recording",), "the pickle's own")
        listing = Listing(target, rows, split, notes, usual, precut=file.aligned)
        if target.convention == "sims":
            return sims.with_sims_target(listing, self.options.target)
        return with_target(listing, self.options.target)

    def _open(self) -> FeaturePickle:
        from affectflow.features.published.pickles import open_pickle

        return open_pickle(self._path())

    def _path(self) -> Path:
        found = [self.root] if self.root.is_file() else self.tree.with_suffix(".pkl", ".pickle")
        if not found:
            raise self.wrong_root("pickle")
        if len(found) > 1:
            names = ", ".join(self.tree.relative(path) for path in found)
            raise AffectflowError(f"{self.root} holds several pickles: {names}. Make one of them the root.")
        return found[0]

    def _rows(self, file: FeaturePickle, name: str, task: Task) -> Iterator[Utterance]:
        from affectflow.features.published.layouts import ID_SEPARATOR, as_text

        part, path = file.parts[name], str(self._path())
        labels = task.from_mmsa(lambda key: self._numbers(part, key))
        extras = {
            column: self._numbers(part, key)
            for column, letter in sims.SINGLE_MODALITY_LABELS.items()
            if (key := f"regression_labels_{letter}") in part
        }
        for row, label in enumerate(labels):
            id_, original = as_text(part["id"][row]), as_text(part["raw_text"][row])
            video, separator, _ = id_.partition(ID_SEPARATOR)
            text = original if file.about else as_written(original)
            if len(split_words(text)) != len(split_words(original)):
                text = original  # The file's steps are matched to the words of its own spelling.
            stand_ins = () if original.strip() else file.words(part, row)
            text = " ".join(stand_ins) or text
            # With an end, the words are spread over all the frames.
            whole = Media(path, end=file.duration(part, row), entry=f"{name}/{row}")
            media = dict.fromkeys(file.modalities, whole)
            slots = tuple((float(k), k + 1.0) for k in range(len(split_words(text))))
            yield Utterance(
                part["utterance_id"][row] if file.about else id_.replace(ID_SEPARATOR, "_"),
                label,
                text,
                original,
                speaker=part["speaker"][row] if file.about else None,
                recording=part["recording"][row] if file.about else video if separator else None,
                position=part["position"][row] if file.about and "position" in part else None,
                audio=media.get("audio"),
                video=media.get("vision"),
                text_features=media.get("text"),
                word_times=slots if file.aligned and slots else None,
                # Copies of MOSI and MOSEI have these keys too, filled with NaN.
                extras={column: v[row] for column, v in extras.items() if isfinite(v[row])},
                problems=(NO_TRANSCRIPT,) if stand_ins else (),
            )

    def _numbers(self, part: Mapping[str, Any], key: str) -> list[float]:
        from affectflow.features.published.source import as_typed

        try:
            return as_typed(part[key]).reshape(len(part["id"])).tolist()
        except TypeError, ValueError:
            raise AffectflowError(f"{self._path()}: '{key}' is not one number a row.") from None
