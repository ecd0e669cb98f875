"""A feature pickle in the format of MMSA (Mao and others, 2022), such as its `aligned_50.pkl`."""

from collections.abc import Iterable, Iterator, Mapping
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.cmu import MOSEI_COUNTS, MOSI_COUNTS
from affectflow.pipeline.corpora.reader import Listing, Reader
from affectflow.pipeline.corpora.sentiment import BY_SIGN, SENTIMENT, SentimentTarget, with_target
from affectflow.pipeline.corpora.spelling import as_written
from affectflow.pipeline.corpora.splits import SPLIT_NAMES, Folds
from affectflow.records import Media, Problem, Split, Target, Utterance
from affectflow.words import split_words

if TYPE_CHECKING:
    from affectflow.features.published.pickles import FeaturePickle

SINGLE_MODALITY_LABELS = {"text_label": "T", "audio_label": "A", "vision_label": "V"}  # CH-SIMS has these
SIMS_SENTIMENT = Target("sentiment", bounds=(-1.0, 1.0))
NO_TRANSCRIPT = Problem("text", "repaired", "there is no transcript, so each step's word is [UNK]")
NEAR_SHARE = 0.05  # a pickle this near in size to a known corpus is compared with it


class MmsaPickle(Reader):
    expects = "an MMSA pickle, such as Processed/aligned_50.pkl"
    published = True

    class Options(Reader.Options):
        target: SentimentTarget = "score"

    def inputs(self) -> Iterable[Path]:
        return [self._path()]

    def read(self) -> Listing:
        from affectflow.features.published.pickles import open_pickle

        file = open_pickle(self._path())
        target = _target(file.about)
        if target.classes and self.options.target in BY_SIGN:
            raise AffectflowError(
                f"{self._path()} holds classes, so `target: {self.options.target}` cannot apply."
            )
        rows: list[Utterance] = []
        fold: dict[str, Split] = {}
        for name in file.parts:
            if name.lower() not in SPLIT_NAMES:
                raise AffectflowError(f"{self._path()} has a part '{name}'. Expected: train, valid, test.")
            found = list(self._utterances(file, name, target))
            rows += found
            fold.update((row.id, SPLIT_NAMES[name.lower()]) for row in found)
        if all(row.extras and abs(float(row.label)) <= 1 for row in rows):
            target = SIMS_SENTIMENT  # On MOSI's scale, its Acc-7 would count three classes as seven.
        clock = (
            "aligned to words, with no text-free grid" if file.aligned else "unaligned, on a nominal clock"
        )
        notes = {"layout": f"an MMSA pickle of {', '.join(file.modalities)}; {clock}"}
        # An export may hold any corpus's split, and some of those share recordings between parts.
        split = Folds([fold], () if file.about else ("recording",), "the pickle's own")
        near = (c for c in (MOSI_COUNTS, MOSEI_COUNTS) if abs(len(rows) - c.rows) <= NEAR_SHARE * c.rows)
        listing = Listing(target, rows, split, notes, next(near, None), precut=file.aligned)
        return with_target(listing, self.options.target)

    def _path(self) -> Path:
        found = [self.root] if self.root.is_file() else self.tree.with_suffix(".pkl", ".pickle")
        if not found:
            raise self.wrong_root("pickle")
        if len(found) > 1:
            names = ", ".join(self.tree.relative(path) for path in found)
            raise AffectflowError(f"{self.root} holds several pickles: {names}. Make one of them the root.")
        return found[0]

    def _utterances(self, file: "FeaturePickle", name: str, target: Target) -> Iterator[Utterance]:
        from affectflow.features.published.pickles import ID_SEPARATOR, as_text

        part, path = file.parts[name], str(self._path())
        labels = self._numbers(part, "regression_labels")
        extras = {
            column: self._numbers(part, key)
            for column, letter in SINGLE_MODALITY_LABELS.items()
            if (key := f"regression_labels_{letter}") in part
        }
        for row, label in enumerate(labels):
            id_, original = as_text(part["id"][row]), as_text(part["raw_text"][row])
            video, separator, _ = id_.partition(ID_SEPARATOR)
            text = original if file.about else as_written(original)
            stand_ins = () if original.strip() else file.words(part, row)
            text = " ".join(stand_ins) or text
            media = {modality: Media(path, entry=f"{name}/{row}") for modality in file.modalities}
            slots = tuple((float(k), k + 1.0) for k in range(len(split_words(text))))
            yield Utterance(
                part["utterance_id"][row] if file.about else id_.replace(ID_SEPARATOR, "_"),
                target.classes[int(part["classification_labels"][row])] if target.classes else label,
                text,
                original,
                speaker=part["speaker"][row] if file.about else None,
                recording=part["recording"][row] if file.about else video if separator else None,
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
        except (TypeError, ValueError):
            raise AffectflowError(f"{self._path()}: '{key}' is not one number a row.") from None


def _target(about: Mapping[str, Any]) -> Target:
    if not about:
        return SENTIMENT
    target = about["target"]
    return Target(target["name"], tuple(target["classes"]), target["bounds"] and tuple(target["bounds"]))
