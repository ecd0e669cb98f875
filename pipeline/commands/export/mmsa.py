"""Writing a store as a pickle that MMSA trains on."""

import pickle
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from affectflow.errors import AffectflowError, first_few
from affectflow.features.published.layouts import ID_SEPARATOR
from affectflow.features.published.pickles import ABOUT, TOKENIZER
from affectflow.files import atomic_path
from affectflow.pipeline.commands.export.steps import PieceSteps, feature_arrays, token_arrays, tokenise
from affectflow.pipeline.corpora.readers.sims import SINGLE_MODALITY_LABELS
from affectflow.records import MODALITIES, SPLITS
from affectflow.store.store import Store
from affectflow.training.tasks.base import MmsaLabels
from affectflow.training.tasks.registry import task_of

BERT_MAX_TOKENS = 512
SPECIAL_TOKENS = 2  # [CLS] and [SEP]
IDS_SHOWN = 10
MAX_BYTES = 16e9


class _PortablePickler(pickle.Pickler):
    """NumPy 2 pickles name modules that NumPy 1, which MMSA's users often have, lacks."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return np.ndarray, (value.shape, value.dtype.str, pickle.PickleBuffer(value.data))
        return NotImplemented


def export_pickle(
    store: Store, out: Path, fold: int = 0, max_tokens: int = BERT_MAX_TOKENS, overwrite: bool = False
) -> list[str]:
    """Write one fold in MMSA's aligned form, and return notes for the user.

    A step is a BERT token and holds its word's features. Rows are padded to the longest.
    """
    if not SPECIAL_TOKENS < max_tokens <= BERT_MAX_TOKENS:
        raise AffectflowError(f"A row can have 3 to {BERT_MAX_TOKENS} tokens, not {max_tokens}.")
    if out.is_dir():
        raise AffectflowError(f"{out} is a folder. Name the pickle to write.")
    parts = [store.rows(split, fold).tolist() for split in SPLITS]
    if out.exists() and not overwrite:
        raise AffectflowError(f"{out} exists. Name another file, or add --overwrite to replace it.")
    labels = task_of(store.info.corpus.target).to_mmsa(store)
    every_row = tokenise(store, max_tokens)
    tokens = {row: every_row[row] for rows in parts for row in rows}
    length = max(len(row.ids) for row in tokens.values())
    width = sum(len(store.names(modality)) for modality in store.info.streams)
    if (size := len(tokens) * length * width * np.float32().nbytes) > MAX_BYTES:
        raise AffectflowError(
            f"Padded to {length} tokens, the pickle would take {size / 1e9:.0f} GB, and MMSA reads it whole. "
            f"The limit is {MAX_BYTES / 1e9:.0f} GB: give --max-tokens {int(length * MAX_BYTES / size)}."
        )
    content = [
        _annotations(store, labels, rows) | token_arrays([tokens[r] for r in rows], length) for rows in parts
    ]
    for modality in MODALITIES:
        for part, arrays in zip(content, feature_arrays(store, modality, parts, tokens, length), strict=True):
            part.update(arrays)
    with atomic_path(out) as partial, partial.open("wb") as file:
        _PortablePickler(file, protocol=5).dump(dict(zip(SPLITS, content, strict=True)))
    sizes = ", ".join(f"{len(rows):,} {split}" for split, rows in zip(SPLITS, parts, strict=True))
    return [
        f"Rows: {sizes}, in {out.stat().st_size / 1e6:,.0f} MB.",
        f"Rows are padded to {length} tokens of {TOKENIZER}, and the padding holds the row's mean.",
        *_row_notes(store, fold, tokens, max_tokens),
        *labels.notes,
        "MMSA has no masks: it reads a step that is not valid, such as one with no face, as zeros.",
        f"MMSA's Self-MM needs the number of training rows: config={{'train_samples': {len(parts[0])}}}.",
    ]


def _annotations(store: Store, labels: MmsaLabels, rows: list[int]) -> dict[str, Any]:
    def column(name: str) -> list[Any]:
        values = store.column(name)
        return [values[row] for row in rows]

    ids = column("id")
    part: dict[str, Any] = {
        "id": list(map(_mmsa_id, ids, column("recording"), strict=True)),
        "raw_text": column("transcript") if "text" in store.info.streams else [""] * len(rows),
        "regression_labels": labels.scores[rows].astype(np.float64),
        **{
            f"regression_labels_{letter}": np.array(column(name), np.float64)
            for name, letter in SINGLE_MODALITY_LABELS.items()
            if name in store.columns
        },
        # MMSA ignores the rest. With it, reading the pickle back gives the store's own rows.
        "utterance_id": ids,
        "speaker": column("speaker"),
        "recording": column("recording"),
        **({"position": column("position")} if "position" in store.columns else {}),
        ABOUT: {
            "target": asdict(store.info.corpus.target),
            "names": {modality: list(store.names(modality)) for modality in store.info.streams},
            "absent": [modality for modality in MODALITIES if modality not in store.info.streams],
        },
    }
    if labels.class_numbers is not None:
        part["classification_labels"] = labels.class_numbers[rows]
        part["annotations"] = [labels.annotations[row] for row in rows]
    return part


def _mmsa_id(id_: str, recording: str | None) -> str:
    if recording and id_.startswith(f"{recording}_"):
        return f"{recording}{ID_SEPARATOR}{id_[len(recording) + 1 :]}"
    return f"{id_}{ID_SEPARATOR}0"


def _row_notes(store: Store, fold: int, tokens: Mapping[int, PieceSteps], max_tokens: int) -> list[str]:
    words, has_text = store.column("words"), "text" in store.info.streams
    groups = {
        f"cut to {max_tokens} tokens": [row for row in tokens if tokens[row].cut],
        "with no words, written as [UNK] tokens over the time grid": [
            row for row in tokens if has_text and not words[row]
        ],
        f"left out, being in no part of fold {fold}": [row for row in range(len(store)) if row not in tokens],
    }
    notes = []
    for what, rows in groups.items():
        if rows:
            shown = first_few([store.ids[row] for row in rows], IDS_SHOWN)
            notes.append(f"Rows {what}: {len(rows):,} ({shown}).")
    if len(store.folds) > 1:
        notes.append(f"This is fold {fold}; the store has folds 0 to {len(store.folds) - 1}.")
    if absent := [modality for modality in MODALITIES if modality not in store.info.streams]:
        notes.append(f"The store has no {' or '.join(absent)}, which is written as one column of zeros.")
    if not has_text:
        step = (
            "step of the time grid" if store.info.grid_step else "word, as the features came cut into words"
        )
        notes.append(f"No transcript is written: a row has one [UNK] token for each {step}.")
    return notes
