"""MMSA's feature pickles: `{"train" | "valid" | "test": {key: one value per row}}`, padded with zeros."""

from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError, ClipError
from affectflow.features.published import source
from affectflow.features.published.unpickling import load_plain
from affectflow.records import MODALITIES, Column, Media
from affectflow.wordpieces import NO_WORD
from affectflow.words import split_words

if TYPE_CHECKING:
    from affectflow.wordpieces import WordPieces

ID_SEPARATOR = "$_$"
TOKENIZER = "google-bert/bert-base-uncased"  # MMSA's for English
ABOUT = "affectflow"
"""The key under which an export says what MMSA's format cannot: its target and its columns' names."""
REQUIRED = ("id", "raw_text", "regression_labels")
# Unaligned pickles hold no times. These are the rates of the MOSEI release, and serve as a nominal clock.
NOMINAL_HZ = {"vision": 15.0, "audio": 20.0}
SAMPLED_ROWS = 50

Part = Mapping[str, Any]


def open_pickle(path: Path) -> "FeaturePickle":
    return source.opened(FeaturePickle, path)


@cache
def mmsa_tokenizer() -> "WordPieces":
    from affectflow.hub import fetch
    from affectflow.wordpieces import WordPieces

    return WordPieces(fetch(TOKENIZER))


def as_text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else "" if value is None else str(value)


class FeaturePickle:
    def __init__(self, path: Path) -> None:
        content = load_plain(path)
        items = content.items() if isinstance(content, dict) else ()
        parts = {str(name): part for name, part in items if isinstance(part, dict)}
        if not parts:
            raise AffectflowError(
                f"{path.name} is not an MMSA pickle: it has no train, valid and test parts."
            )
        for name, part in parts.items():
            _check(part, f"{path.name}, part '{name}'")
        self.parts: dict[str, Part] = {name: part for name, part in parts.items() if len(part["id"])}
        if not self.parts:
            raise AffectflowError(f"{path.name} has no rows.")
        self._first = next(iter(self.parts.values()))
        self.about: Mapping[str, Any] = self._first.get(ABOUT, {})
        self.modalities = [
            m for m in MODALITIES if m in self._first and m not in self.about.get("absent", ())
        ]
        for modality in self.modalities:
            if len({part[modality].shape[2] if modality in part else 0 for part in self.parts.values()}) > 1:
                raise AffectflowError(f"{path.name}: '{modality}' differs in width between the parts.")

    @cached_property
    def aligned(self) -> bool:
        """Whether audio and vision have a row per word or token, as the text has."""
        for part in self.parts.values():
            if "text" not in part and "text_bert" not in part:
                return False
            steps = {part[key].shape[1] for key in self.modalities}
            lengths = [part[key] for key in ("audio_lengths", "vision_lengths") if key in part]
            if "text_bert" in part:
                steps.add(part["text_bert"].shape[2])
                lengths.append(part["text_bert"][:, 1].sum(axis=1))
            if len(steps) > 1 or not all(np.array_equal(lengths[0], other) for other in lengths):
                return False
        return True

    def columns(self, modality: str) -> tuple[Column, ...]:
        if names := self.about.get("names", {}).get(modality):
            return tuple(Column(str(name)) for name in names)
        sample = self._first[modality][:SAMPLED_ROWS]
        if modality == "audio" and source.is_covarep(sample.reshape(-1, sample.shape[2])):
            return tuple(Column(c.name) if self.aligned else c for c in source.COVAREP_COLUMNS)
        return source.numbered(modality, sample.shape[2])

    def words(self, part: Part, row: int) -> tuple[str, ...]:
        """An aligned row with no transcript gets an unknown word per step, as its store has no grid."""
        words = split_words(as_text(part["raw_text"][row]))
        if words or not self.aligned:
            return words
        if "word_index" in part:
            return (source.UNKNOWN_WORD,) * int(part["word_index"][row].max() + 1)
        spans = [_filled_span(part[m][row].any(axis=1)) for m in self.modalities if m != "text"]
        return (source.UNKNOWN_WORD,) * int(max((span.stop - span.start for span in spans), default=0))

    def rows(self, modality: str, media: Media) -> source.Rows:
        assert media.entry is not None
        name, _, number = media.entry.rpartition("/")
        part, row = self.parts[name], int(number)
        values = part[modality][row]
        valid = part[f"{modality}_valid"][row] if f"{modality}_valid" in part else values.any(axis=1)
        words = self.words(part, row)
        if words and (self.aligned or modality == "text"):
            weights, doubts = _word_weights(part, row, modality, words, valid)
            slots = np.arange(len(values), dtype=np.float64)
            return source.Rows(values, slots, slots + 1, valid, weights, doubts)
        span = _live_span(part, row, modality, valid)
        if span.start == span.stop:
            raise ClipError("the published features are all zero")
        edges = np.linspace(0, self._duration(part, row), span.stop - span.start + 1)
        return source.Rows(values[span], edges[:-1], edges[1:], valid[span])

    def _duration(self, part: Part, row: int) -> float:
        """One length for both streams, so that they stay in step with each other."""
        for modality, rate in NOMINAL_HZ.items():
            if modality in self.modalities:
                filled = part[modality][row].any(axis=1)
                if filled.any():
                    span = _live_span(part, row, modality, filled)
                    return (span.stop - span.start) / rate
        return 1.0


def _check(part: Part, where: str) -> None:
    if lacking := [key for key in REQUIRED if not isinstance(part.get(key), list | np.ndarray)]:
        raise AffectflowError(f"{where} is not in MMSA's format: it has no list of '{lacking[0]}'.")
    count = len(part["id"])
    for key in (*REQUIRED, *MODALITIES, "text_bert", "audio_lengths", "vision_lengths"):
        value = part.get(key, part["id"])
        is_block = isinstance(value, np.ndarray) and value.ndim == 3 and value.dtype.kind in "iuf"
        if key in part and key in (*MODALITIES, "text_bert") and count and not is_block:
            raise AffectflowError(f"{where}: '{key}' is not an array of rows, steps and numbers.")
        if not isinstance(value, list | np.ndarray) or len(value) != count:
            raise AffectflowError(f"{where}: '{key}' does not have one value for each of the {count} ids.")


def _filled_span(filled: NDArray[np.bool_]) -> slice:
    steps = np.flatnonzero(filled)
    return slice(steps[0], steps[-1] + 1) if len(steps) else slice(0, 0)


def _live_span(part: Part, row: int, modality: str, filled: NDArray[np.bool_]) -> slice:
    """The steps that are not padding, which some releases put first."""
    span = _filled_span(filled)
    if not span.stop or f"{modality}_lengths" not in part:
        return span
    length = min(int(part[f"{modality}_lengths"][row]), len(filled))
    padded_first = span.stop > length and span.start >= len(filled) - length
    return slice(len(filled) - length, len(filled)) if padded_first else slice(0, length)


def _word_weights(
    part: Part, row: int, modality: str, words: tuple[str, ...], filled: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], list[str]]:
    """[words, steps]: which steps are each word's, and any doubt about that."""
    span = _live_span(part, row, modality, filled)
    owners = part["word_index"][row] if "word_index" in part else None
    if owners is None and "text_bert" in part and part["text_bert"].shape[2] == len(filled):
        ids, mask = part["text_bert"][row, :2]
        tokens = slice(1, max(1, int(mask.sum()) - 1))
        # A stream that follows the tokens is zero at [CLS], at [SEP] and beyond. BERT's own output is not.
        if modality == "text" or filled.sum() == filled[tokens].sum():
            span, owners = tokens, _token_owners(ids, tokens.stop, words)
    if owners is not None:
        weights = (np.arange(len(words))[:, None] == owners).astype(np.float64)
        lost = int((~weights.any(axis=1)).sum())
        return weights, [f"words that the pickle cut off: {lost} of {len(words)}"] if lost else []
    steps = span.stop - span.start
    edges, slots = np.linspace(span.start, span.stop, len(words) + 1)[:, None], np.arange(len(filled))
    weights = np.maximum(np.minimum(edges[1:], slots + 1) - np.maximum(edges[:-1], slots), 0)
    doubt = f"steps spread evenly over the words, as they do not match: {steps} steps, {len(words)} words"
    return weights, [] if steps in (0, len(words)) else [doubt]


def _token_owners(ids: NDArray[Any], stop: int, words: tuple[str, ...]) -> NDArray[np.int64] | None:
    """The word of each token, or None if the ids are not this text's. The last word's token is `stop - 1`."""
    owners = np.full(len(ids), NO_WORD)
    if stop - 1 == len(words) and stop + 1 < len(ids):
        owners[1:stop] = np.arange(len(words))
        return owners
    window = mmsa_tokenizer().windows(words)[0]
    if list(window.ids[:stop]) != ids[:stop].tolist():
        return None
    owners[:stop] = window.words[:stop]
    return owners
