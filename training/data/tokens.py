"""A store's words as input for a text model that is being fine-tuned."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from affectflow.pretrained.hub import Pretrained
from affectflow.pretrained.wordpieces import NO_WORD, Window, WordPieces
from affectflow.store.store import Store
from affectflow.training.batch import Flags, Rows, Tokens
from affectflow.words import spaced_as


def written_words(store: Store) -> list[tuple[str, ...]]:
    """Each row's words, spaced as in its transcript."""
    return list(map(spaced_as, store.column("transcript"), store.column("words"), strict=True))


class TokenTable:
    """The word pieces of every row, made once."""

    def __init__(self, model: Pretrained, texts: Sequence[Sequence[str]], device: torch.device) -> None:
        self._pieces, self._device = WordPieces(model), device
        self._windows: list[list[tuple[Rows, Rows]]] = []
        self._sharers: dict[int, Rows] = {}
        """For a row with pieces that span words: [2, N], such a piece's word and a further word in it."""
        for row, words in enumerate(texts):
            windows = self._pieces.windows(words) if words else []
            self._windows.append(_with_words(windows) if words else [])
            if pairs := [(window.words[at], word) for window in windows for at, word in window.shared]:
                self._sharers[row] = np.array(pairs).T

    def vocabulary(self, rows: Rows) -> tuple[int, ...]:
        """The pieces that training on these rows can meet."""
        used = [ids for row in rows for ids, _ in self._windows[row]]
        return tuple(np.unique(np.concatenate([[self._pieces.unknown_id], *used])).tolist())

    def tokens(self, rows: Rows, erased: Flags) -> Tokens:
        """`erased` [rows, words] marks the words whose pieces become the unknown token."""
        windows = [(owner, ids, words) for owner, row in enumerate(rows) for ids, words in self._windows[row]]
        gone = erased.copy()
        for owner, row in enumerate(rows):
            if row in self._sharers:  # A piece that stayed would give away an erased word in it.
                hosts, guests = self._sharers[row]
                gone[owner, hosts[erased[owner, guests]]] = True
        lengths = np.array([len(ids) for _, ids, _ in windows])
        padded = np.full((len(windows), lengths.max()), self._pieces.padding_id)
        for line, (owner, ids, words) in zip(padded, windows, strict=True):
            lost = gone[owner, words] & (words != NO_WORD)
            line[: len(ids)] = np.where(lost, self._pieces.unknown_id, ids)
        mask = np.arange(lengths.max()) < lengths[:, None]
        owners = np.array([owner for owner, _, _ in windows])
        to_tensor = partial(torch.as_tensor, device=self._device)
        return Tokens(to_tensor(padded), to_tensor(mask), to_tensor(owners))


def _with_words(windows: Sequence[Window]) -> list[tuple[Rows, Rows]]:
    """Each window's ids, and the word of every piece, those that are only context included."""
    owned = [np.flatnonzero(np.array(window.words) != NO_WORD) for window in windows]
    all_words = np.concatenate([np.array(w.words)[own] for w, own in zip(windows, owned, strict=True)])
    head, tail = owned[0][0], len(windows[-1].ids) - 1 - owned[-1][-1]
    result, done = [], 0
    for window, own in zip(windows, owned, strict=True):
        first, size = done - (own[0] - head), len(window.ids) - head - tail
        words = np.pad(all_words[first : first + size], (head, tail), constant_values=NO_WORD)
        result.append((np.array(window.ids), words))
        done += len(own)
    return result
