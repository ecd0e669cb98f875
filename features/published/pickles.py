"""The rows of a feature pickle, as frames or as words."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError, ClipError
from affectflow.features.published import source
from affectflow.features.published.frame_clock import FrameClock, filled_span
from affectflow.features.published.layouts import PickledPart, as_text, read_parts
from affectflow.features.spans import overlap
from affectflow.pretrained.wordpieces import NO_WORD
from affectflow.records import MODALITIES, Column, Media
from affectflow.words import split_words

if TYPE_CHECKING:
    from affectflow.pretrained.wordpieces import WordPieces

TOKENIZER = "google-bert/bert-base-uncased"  # MMSA's for English
ABOUT = "affectflow"
"""The key under which an export says what MMSA's format cannot: its target and its columns' names."""
SAMPLED_ROWS = 50


def open_pickle(path: Path) -> FeaturePickle:
    return source.opened(FeaturePickle, path)


@cache
def mmsa_tokenizer() -> WordPieces:
    from affectflow.pretrained.hub import fetch
    from affectflow.pretrained.wordpieces import WordPieces

    return WordPieces(fetch(TOKENIZER))


def bert_tokens(words: Sequence[str]) -> tuple[list[int], list[int]]:
    """The ids from [CLS] to [SEP], however many, and the word of each."""
    # As plain strings, so that a store's words and the same words split from a text give the same ids.
    windows = mmsa_tokenizer().windows([str(word) for word in words])
    pieces = [piece for w in windows for piece in zip(w.ids, w.words, strict=True) if piece[1] != NO_WORD]
    ids = [windows[0].ids[0], *(id_ for id_, _ in pieces), windows[0].ids[-1]]
    return ids, [NO_WORD, *(word for _, word in pieces), NO_WORD]


class FeaturePickle:
    def __init__(self, path: Path) -> None:
        self.layout, self.parts = read_parts(path)
        self._first = next(iter(self.parts.values()))
        self.about: Mapping[str, Any] = self._first.get(ABOUT, {})
        self.modalities = [
            m for m in MODALITIES if m in self._first and m not in self.about.get("absent", ())
        ]
        for m in self.modalities:
            if len({part[m][0].shape[1] if m in part else 0 for part in self.parts.values()}) > 1:
                raise AffectflowError(f"{path.name}: '{m}' differs in width between the parts.")

    @cached_property
    def aligned(self) -> bool:
        """Whether audio and vision have a row per word or token, as the text has."""
        for part in self.parts.values():
            if "step_words" in part:
                continue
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

    @cached_property
    def _clock(self) -> FrameClock:
        return FrameClock(self.parts.values(), self.modalities)

    def columns(self, modality: str) -> tuple[Column, ...]:
        if names := self.about.get("names", {}).get(modality):
            return tuple(Column(str(name)) for name in names)
        sample = self._first[modality][:SAMPLED_ROWS]
        if modality == "audio" and source.is_covarep(np.concatenate(sample)):
            return tuple(Column(c.name) if self.aligned else c for c in source.COVAREP_COLUMNS)
        return source.numbered(modality, sample[0].shape[1])

    def words(self, part: PickledPart, row: int) -> tuple[str, ...]:
        """An aligned row with no transcript gets an unknown word per step, as its store has no grid."""
        if words := split_words(as_text(part["raw_text"][row])):
            return words
        if "word_index" in part:
            return (source.UNKNOWN_WORD,) * int(part["word_index"][row].max() + 1)
        if not self.aligned or "step_words" in part:
            return ()
        spans = [filled_span(part[m][row].any(axis=1)) for m in self.modalities if m != "text"]
        return (source.UNKNOWN_WORD,) * max((span.stop - span.start for span in spans), default=0)

    def duration(self, part: PickledPart, row: int) -> float | None:
        """The nominal seconds of a row that has frames and not a step per word."""
        streams = {} if self.aligned else self._clock.place(part, row)
        return max((placed.end for placed in streams.values()), default=None)

    def rows(self, modality: str, media: Media) -> source.FileRows:
        assert media.entry is not None
        name, _, number = media.entry.rpartition("/")
        part, row = self.parts[name], int(number)
        values = part[modality][row]
        valid = part[f"{modality}_valid"][row] if f"{modality}_valid" in part else values.any(axis=1)
        if self.aligned or modality == "text":
            if words := self.words(part, row):
                weights, doubts = _word_weights(part, row, modality, words, valid)
                slots = np.arange(len(values), dtype=np.float64)
                return source.FileRows(values, slots, slots + 1, valid, weights, doubts)
        elif placed := self._clock.place(part, row).get(modality):
            values, valid = values[placed.frames], valid[placed.frames]
            edges = np.linspace(placed.start, placed.end, len(values) + 1)
            return source.FileRows(values, edges[:-1], edges[1:], valid)
        raise ClipError("the published features are all zero")


def _word_weights(
    part: PickledPart, row: int, modality: str, words: tuple[str, ...], filled: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], list[str]]:
    """[words, steps]: which steps are each word's, and any doubt about that."""
    if "step_words" in part:
        # The file's words and ours may be cut at different places, but they have the same characters.
        ours, theirs = (np.cumsum([0, *map(len, map(_letters, w))]) for w in (words, part["step_words"][row]))
        return (_shared(ours, theirs) > 0).astype(np.float64), []
    span, owners = _token_span(part, row, modality, filled), None
    if "word_index" in part and not as_text(part["raw_text"][row]).strip():
        owners = part["word_index"][row]
    elif "text_bert" in part and part["text_bert"].shape[2] == len(filled):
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
    weights = _shared(np.linspace(span.start, span.stop, len(words) + 1), np.arange(len(filled) + 1))
    doubt = f"steps spread evenly over the words, as they do not match: {steps} steps, {len(words)} words"
    return weights, [] if steps in (0, len(words)) else [doubt]


def _letters(word: str) -> str:
    return "".join(word.split())


def _shared(edges: NDArray[Any], other_edges: NDArray[Any]) -> NDArray[np.float64]:
    """How much each span between `edges` shares with each span between `other_edges`."""
    return np.maximum(overlap(edges[:-1, None], edges[1:, None], other_edges[:-1], other_edges[1:]), 0.0)


def _token_span(part: PickledPart, row: int, modality: str, filled: NDArray[np.bool_]) -> slice:
    """The steps that are not padding, which some releases put first."""
    span = filled_span(filled)
    if not span.stop or f"{modality}_lengths" not in part:
        return span
    length = min(int(part[f"{modality}_lengths"][row]), len(filled))
    padded_first = span.stop > length and span.start >= len(filled) - length
    return slice(len(filled) - length, len(filled)) if padded_first else slice(0, max(length, span.stop))


def _token_owners(ids: NDArray[Any], stop: int, words: tuple[str, ...]) -> NDArray[np.int64] | None:
    """The word of each token, or None if the ids are not this text's. The last word's token is `stop - 1`."""
    owners = np.full(len(ids), NO_WORD)
    if stop - 1 == len(words) and stop + 1 < len(ids):
        owners[1:stop] = np.arange(len(words))
        return owners
    our_ids, our_words = bert_tokens(words)
    if our_ids[:stop] != ids[:stop].tolist():
        return None
    owners[:stop] = our_words[:stop]
    return owners
