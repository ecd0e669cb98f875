"""The timed words of a `.csd` file, cut into segments."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from affectflow.features.published.sequences import NO_ROW, Sequences, word_entry
from affectflow.features.published.source import UNKNOWN_WORD
from affectflow.records import Media
from affectflow.words import spaced_groups, split_words, times_by_word

PAUSES = frozenset({"sp", "sil", ""})
# Longer words take longer to say. The MOSI file known to be shifted gives 0.00 as stored and 0.52 shifted.
SHIFT_MARGIN = 0.2  # of correlation
MIN_WORDS_TO_JUDGE = 200
SAMPLED_ENTRIES = 300
SAME_TIME_SECONDS = 0.005


@dataclass(frozen=True)
class Said:
    text: str
    times: tuple[tuple[float, float], ...]
    vectors: Media | None


class TimedWords:
    """`file` holds words, or failing that their vectors, of which only the times are used."""

    def __init__(self, file: Sequences, word_times: str) -> None:
        self._file = file
        self.shifted = word_times == "shifted" or (word_times == "auto" and self._looks_shifted())
        self._spoken = lru_cache(1)(self._read_spoken)

    def within(self, key: str, start: float, end: float, vectors: Sequences | None) -> Said | None:
        """The words whose middles are in a span, timed from its start."""
        entry = self._file.entry_for(key)
        if entry is None:
            return None
        words, rows, times = self._spoken(entry)
        middles = (times[:, 0] + times[:, 1]) / 2
        inside = np.flatnonzero((middles >= start) & (middles < end))
        if not len(inside):
            return None
        edges = np.maximum.accumulate(np.clip(times[inside], start, end).ravel() - start).round(6)
        text = " ".join(words[index] for index in inside)
        parts = split_words(text)  # A token such as `well--it` is several words, which share its vector.
        media = None
        if vectors and (vector_entry := vectors.entry_for(key)):
            theirs = vectors.intervals(vector_entry)
            # A file with the same intervals shares any shift of the words' times. Another has true ones.
            in_step = np.array_equal(self._file.intervals(entry), theirs)
            chosen = rows[inside].tolist() if in_step else _same_rows(times[inside], theirs)
            media = Media(
                str(vectors.path), entry=word_entry(vector_entry, [chosen[k] for k in spaced_groups(parts)])
            )
        pairs = times_by_word(parts, [(first, last) for first, last in edges.reshape(-1, 2).tolist()])
        assert pairs is not None
        return Said(text, pairs, media)

    def cut(self, features: Sequences) -> bool:
        """Whether another file's rows are this one's words, as after the SDK's `align`."""
        key = next((key for key in self._file.keys if key in features), None)
        if key is None:
            return False
        ours, theirs = self._file.intervals(key), features.intervals(key)
        return ours.shape == theirs.shape and np.allclose(ours, theirs, atol=SAME_TIME_SECONDS)

    def _read_spoken(self, entry: str) -> tuple[list[str], NDArray[np.int64], NDArray[np.float64]]:
        """The words of a video without its pauses, their rows in the file, and their times."""
        times = self._file.intervals(entry)
        tokens = self._file.tokens(entry) if self._file.holds_words else [UNKNOWN_WORD] * len(times)
        if self.shifted and len(times):
            times = np.vstack([[min(0.0, times[0, 0]), times[0, 0]], times[:-1]])
        rows = [row for row, token in enumerate(tokens) if _is_word(token)]
        return ["-".join(tokens[row].split()) for row in rows], np.array(rows, np.int64), times[rows]

    def _looks_shifted(self) -> bool:
        if not self._file.holds_words:
            return False
        samples = []
        for key in self._file.keys[:SAMPLED_ENTRIES]:
            seconds = np.diff(self._file.intervals(key))[:, 0].tolist()
            triples = zip(self._file.tokens(key)[1:], seconds[1:], seconds, strict=False)
            samples += [(len(token), own, before) for token, own, before in triples if _is_word(token)]
        if len(samples) < MIN_WORDS_TO_JUDGE:
            return False
        with np.errstate(all="ignore"):
            _, stored, shifted = np.corrcoef(np.array(samples).T)[0]
        return bool(shifted > stored + SHIFT_MARGIN)


@cache
def _is_word(token: str) -> bool:
    return token.lower() not in PAUSES and len(split_words(f"a {token}")) > 1


def _same_rows(wanted: NDArray[np.float64], offered: NDArray[np.float64]) -> list[int]:
    """For each wanted interval the nearest offered one, or `NO_ROW` if that does not touch it."""
    if not len(offered):
        return [NO_ROW] * len(wanted)
    nearest = np.abs(wanted[:, None] - offered).sum(axis=2).argmin(axis=1)
    middles = wanted.mean(axis=1)
    inside = (offered[nearest, 0] - SAME_TIME_SECONDS <= middles) & (
        middles <= offered[nearest, 1] + SAME_TIME_SECONDS
    )
    return np.where(inside, nearest, NO_ROW).tolist()
