"""Writing a store as a pickle that MMSA trains on."""

import pickle
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError
from affectflow.features.published.pickles import ABOUT, ID_SEPARATOR, TOKENIZER, mmsa_tokenizer
from affectflow.files import atomic_path
from affectflow.pipeline.corpora.sentiment import POLARITIES, polarity
from affectflow.records import MODALITIES, SPLITS, Modality
from affectflow.store.reader import Store
from affectflow.wordpieces import NO_WORD

BERT_MAX_TOKENS = 512
SPECIAL_TOKENS = 2  # [CLS] and [SEP]
IDS_SHOWN = 10
MAX_BYTES = 16e9


@dataclass(frozen=True)
class Tokens:
    """One row as BERT's tokens, from [CLS] to [SEP]."""

    ids: Sequence[int]
    steps: Sequence[int]
    """The word whose features each token gets, or the grid step in a row with no words."""
    cut: bool


class _PortablePickler(pickle.Pickler):
    """NumPy 2 pickles name modules that NumPy 1, which MMSA's users often have, lacks."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return np.ndarray, (value.shape, value.dtype.str, pickle.PickleBuffer(value.data))
        return NotImplemented


def export_pickle(store: Store, out: Path, fold: int = 0, max_tokens: int = BERT_MAX_TOKENS) -> list[str]:
    """Write one fold in MMSA's aligned form, and return notes for the user.

    A step is a BERT token and holds its word's features. Rows are padded to the longest.
    """
    if not SPECIAL_TOKENS < max_tokens <= BERT_MAX_TOKENS:
        raise AffectflowError(f"A row can have 3 to {BERT_MAX_TOKENS} tokens, not {max_tokens}.")
    if out.is_dir():
        raise AffectflowError(f"{out} is a folder. Name the pickle to write.")
    rows = {split: store.rows(split, fold) for split in SPLITS}
    words = store.column("words")
    grid = _grid_lengths(store) if not all(words) else [0] * len(store)
    tokens = {int(r): _tokens(words[r], grid[r], max_tokens) for part in rows.values() for r in part}
    length = max(len(row.ids) for row in tokens.values())
    width = sum(len(store.names(modality)) for modality in store.info.streams)
    if (size := len(tokens) * length * width * np.float32().nbytes) > MAX_BYTES:
        raise AffectflowError(
            f"Padded to {length} tokens, the pickle would take {size / 1e9:.0f} GB, and MMSA reads it whole. "
            f"The limit is {MAX_BYTES / 1e9:.0f} GB: give --max-tokens {int(length * MAX_BYTES / size)}."
        )
    content = {split: _annotations(store, rows[split], tokens, length) for split in SPLITS}
    for modality in MODALITIES:
        for split, arrays in zip(
            SPLITS, _features(store, modality, list(rows.values()), tokens, length), strict=True
        ):
            content[split].update(arrays)
    with atomic_path(out) as partial, partial.open("wb") as file:
        _PortablePickler(file, protocol=5).dump(content)
    sizes = ", ".join(f"{len(rows[split]):,} {split}" for split in SPLITS)
    return [
        f"Rows: {sizes}, in {out.stat().st_size / 1e6:,.0f} MB.",
        f"Rows are padded to {length} tokens of {TOKENIZER}.",
        *_notes(store, fold, tokens, max_tokens),
    ]


def _grid_lengths(store: Store) -> list[int]:
    timed = [m for m in store.info.streams if m != "text" and store.info.grid_step is not None]
    return np.diff(store.stream(timed[0], "grid").offsets).tolist() if timed else [0] * len(store)


def _tokens(words: Sequence[str], grid_steps: int, limit: int) -> Tokens:
    # MMSA has one clock for all streams, so a row with no words gets an unknown token per grid step.
    windows = mmsa_tokenizer().windows(words or [""] * grid_steps)
    pieces = [
        (id_, word) for w in windows for id_, word in zip(w.ids, w.words, strict=True) if word != NO_WORD
    ]
    kept = pieces[: limit - SPECIAL_TOKENS]
    ids = [windows[0].ids[0], *(id_ for id_, _ in kept), windows[0].ids[-1]]
    return Tokens(ids, [NO_WORD, *(word for _, word in kept), NO_WORD], len(kept) < len(pieces))


def _annotations(
    store: Store, rows: NDArray[np.int64], tokens: dict[int, Tokens], length: int
) -> dict[str, Any]:
    def column(name: str) -> list[Any]:
        values = store.column(name)
        return [values[row] for row in rows]

    target, ids, labels, recordings = (
        store.info.corpus.target,
        column("id"),
        column("label"),
        column("recording"),
    )
    classes = [target.classes.index(label) if target.classes else polarity(label) for label in labels]
    bert = np.zeros((len(rows), 3, length), np.int64)
    owners = np.full((len(rows), length), NO_WORD, np.int32)
    for place, row in enumerate(tokens[row] for row in rows):
        bert[place, 0, : len(row.ids)], bert[place, 1, : len(row.ids)] = row.ids, 1
        owners[place, : len(row.ids)] = row.steps
    lengths = bert[:, 1].sum(axis=1).tolist()
    # MMSA's metrics go by the sign of these, so classes that were made from scores keep their scores.
    has_scores = "score" in store.columns
    scores = labels if not target.classes else column("score") if has_scores else classes
    return {
        "id": [_mmsa_id(id_, recording) for id_, recording in zip(ids, recordings, strict=True)],
        "raw_text": [" ".join(words) for words in column("words")],
        "text_bert": bert,
        "audio_lengths": lengths,
        "vision_lengths": lengths,
        "regression_labels": np.array(scores, np.float64),
        "classification_labels": np.array(classes, np.int64),
        "annotations": labels if target.classes else [POLARITIES[index].title() for index in classes],
        # MMSA ignores the rest. With it, reading the pickle back gives the store's own rows and words.
        "utterance_id": ids,
        "speaker": column("speaker"),
        "recording": recordings,
        "word_index": owners,
        ABOUT: {
            "target": asdict(target),
            "names": {modality: list(store.names(modality)) for modality in store.info.streams},
            "absent": [modality for modality in MODALITIES if modality not in store.info.streams],
        },
    }


def _mmsa_id(id_: str, recording: str | None) -> str:
    if recording and id_.startswith(f"{recording}_"):
        return f"{recording}{ID_SEPARATOR}{id_[len(recording) + 1 :]}"
    return f"{id_}{ID_SEPARATOR}0"


def _features(
    store: Store,
    modality: Modality,
    parts: Sequence[NDArray[np.int64]],
    tokens: dict[int, Tokens],
    length: int,
) -> list[dict[str, NDArray[Any]]]:
    """Per part, one stream [rows, length, D] and which of its steps are valid."""
    if modality not in store.info.streams:
        return [{modality: np.zeros((len(rows), length, 1), np.float32)} for rows in parts]
    by_word, has_words = store.stream(modality), list(map(bool, store.column("words")))
    use_grid = modality != "text" and store.info.grid_step is not None and not all(has_words)
    by_grid = store.stream(modality, "grid") if use_grid else None
    arrays: list[dict[str, NDArray[Any]]] = []
    for rows in parts:
        values = np.zeros((len(rows), length, by_word.values.shape[1]), np.float32)
        valid = np.zeros((len(rows), length), bool)
        for place, row in enumerate(rows.tolist()):
            if stream := by_word if has_words[row] else by_grid:
                steps = list(tokens[row].steps[1:-1])
                inner = slice(1, 1 + len(steps))
                values[place, inner], valid[place, inner] = (
                    stream[row].values[steps],
                    stream[row].valid[steps],
                )
        arrays.append({modality: values, f"{modality}_valid": valid})
    return arrays


def _notes(store: Store, fold: int, tokens: dict[int, Tokens], max_tokens: int) -> list[str]:
    words, classes = store.column("words"), store.info.corpus.target.classes
    groups = {
        f"cut to {max_tokens} tokens": [row for row in tokens if tokens[row].cut],
        "with no words, written as [UNK] tokens over the time grid": [
            row for row in tokens if not words[row]
        ],
        f"left out, being in no part of fold {fold}": [row for row in range(len(store)) if row not in tokens],
    }
    notes = []
    for what, rows in groups.items():
        if rows:
            shown = ", ".join(store.ids[row] for row in rows[:IDS_SHOWN])
            notes.append(f"Rows {what}: {len(rows):,} ({shown}{', ...' if len(rows) > IDS_SHOWN else ''}).")
    if len(store.folds) > 1:
        notes.append(f"This is fold {fold}; the store has folds 0 to {len(store.folds) - 1}.")
    if absent := [modality for modality in MODALITIES if modality not in store.info.streams]:
        notes.append(f"The store has no {' or '.join(absent)}, which is written as one column of zeros.")
    if classes:
        numbering = ", ".join(f"{index} {name}" for index, name in enumerate(classes))
        notes.append(f"Labels are class numbers ({numbering}). MMSA treats them as scores.")
    notes.append("MMSA has no masks: it reads a step that is not valid, such as one with no face, as zeros.")
    return notes
