"""A store's rows as the steps of an MMSA pickle: BERT's tokens, each with its word's features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affectflow.features.published.pickles import bert_tokens
from affectflow.pretrained.wordpieces import NO_WORD
from affectflow.records import Modality
from affectflow.store.store import Store


@dataclass(frozen=True)
class PieceSteps:
    """One row as BERT's tokens, from [CLS] to [SEP]."""

    ids: Sequence[int]
    steps: Sequence[int]
    """The word or the grid step whose features each token gets."""
    on_grid: bool
    cut: bool


def tokenise(store: Store, limit: int) -> list[PieceSteps]:
    """MMSA has one clock for all streams, so a row with no text gets an unknown token per step.

    Its steps are those of the grid, where there is one, since steps cut by words would count them.
    """
    words, has_text = store.column("words"), "text" in store.info.streams
    timed = [m for m in store.info.streams if store.served(m, "words", with_text=False) == "grid"]
    on_grid = [any(store.served(m, "words", bool(row)) == "grid" for m in timed) for row in words]
    grid = np.diff(store.stream(timed[0], "grid").offsets).tolist() if any(on_grid) else []
    rows = []
    for number, row in enumerate(words):
        shown = [""] * grid[number] if on_grid[number] else row if has_text else [""] * len(row)
        ids, steps = bert_tokens(shown)
        stop = min(len(ids), limit) - 1
        rows.append(
            PieceSteps([*ids[:stop], ids[-1]], [*steps[:stop], NO_WORD], on_grid[number], len(ids) > limit)
        )
    return rows


def token_arrays(rows: Sequence[PieceSteps], length: int) -> dict[str, Any]:
    """They are padded at the end, since Self-MM, MISA and MMIM take a row's steps from the front."""
    bert = np.zeros((len(rows), 3, length), np.int64)
    owners = np.full((len(rows), length), NO_WORD, np.int32)
    for place, row in enumerate(rows):
        bert[place, 0, : len(row.ids)], bert[place, 1, : len(row.ids)] = row.ids, 1
        owners[place, : len(row.ids)] = row.steps
    lengths = [len(row.ids) for row in rows]
    return {"text_bert": bert, "audio_lengths": lengths, "vision_lengths": lengths, "word_index": owners}


def feature_arrays(
    store: Store,
    modality: Modality,
    parts: Sequence[Sequence[int]],
    tokens: Mapping[int, PieceSteps],
    length: int,
) -> list[dict[str, NDArray[Any]]]:
    """Per part, one stream [rows, length, D] and which of its steps are valid.

    The padding holds the mean of the row's valid steps. Many of MMSA's models ignore the lengths: an LSTM
    that reads on through zeros forgets the row, and a mean over zeros shrinks.
    """
    if modality not in store.info.streams:
        return [{modality: np.zeros((len(rows), length, 1), np.float32)} for rows in parts]
    by_word = store.stream(modality)
    use_grid = modality != "text" and any(row.on_grid for row in tokens.values())
    by_grid = store.stream(modality, "grid") if use_grid else None
    arrays: list[dict[str, NDArray[Any]]] = []
    for rows in parts:
        values = np.zeros((len(rows), length, by_word.values.shape[1]), np.float32)
        valid = np.zeros((len(rows), length), bool)
        for place, row in enumerate(rows):
            steps, stream = list(tokens[row].steps[1:-1]), by_grid if tokens[row].on_grid else by_word
            if steps and stream:
                inner = slice(1, 1 + len(steps))
                values[place, inner] = stream[row].values[steps]
                valid[place, inner] = stream[row].valid[steps]
            if valid[place].any():
                values[place, len(tokens[row].ids) :] = values[place, valid[place]].mean(axis=0)
        arrays.append({modality: values, f"{modality}_valid": valid})
    return arrays
