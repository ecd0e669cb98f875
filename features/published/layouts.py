"""The pickles that labs pass round, each brought into MMSA's form: parts of `{key: one value per row}`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from affectflow.errors import AffectflowError
from affectflow.features.published.source import as_typed
from affectflow.features.published.unpickling import load_plain
from affectflow.pretrained.wordpieces import NO_WORD
from affectflow.records import MODALITIES

ID_SEPARATOR = "$_$"
REQUIRED = ("id", "raw_text", "regression_labels")
PAUSE = "sp"
# The SDK's `video[3]`, and the `video_3` of CMU's clips, whose videos have YouTube's ids.
SEGMENT = re.compile(r"(.+)\[(\d+)\]|([\w-]{11})_(\d+)")

PickledPart = Mapping[str, Any]


def as_text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else "" if value is None else str(value)


def read_parts(path: Path) -> tuple[str, dict[str, PickledPart]]:
    """Whose layout the file has, and its parts that have rows."""
    content = load_plain(path)
    layout, parts = "", {}
    for key, part in content.items() if isinstance(content, dict) else ():
        name = as_text(key)
        where = f"{path.name}, part '{name}'"
        if isinstance(part, dict) and "labels" in part and "regression_labels" not in part:
            layout, parts[name] = "MulT", _from_mult(part, where)
        elif isinstance(part, dict):
            _check(part, REQUIRED, f"{where} (MMSA's layout)")
            layout, parts[name] = "MMSA", part
        elif _is_list(part) and len(part) and _is_list(part[0]):
            layout, parts[name] = "MAG-BERT", _from_mag_bert(part, where)
    if not parts:
        raise AffectflowError(
            f"{path.name} is not a pickle of MMSA, MulT or MAG-BERT: it has no train, valid and test parts."
        )
    if not (filled := {name: part for name, part in parts.items() if len(part["id"])}):
        raise AffectflowError(f"{path.name} has no rows.")
    return layout, filled


def _is_list(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_numbers(value: Any, dimensions: int) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == dimensions and value.dtype.kind in "iuf"


def _check(part: PickledPart, required: Sequence[str], where: str) -> None:
    if lacking := [key for key in required if not _is_list(part.get(key))]:
        raise AffectflowError(f"{where} has no list of '{lacking[0]}'.")
    count = len(part["id"])
    for key in (*required, *MODALITIES, "text_bert", "audio_lengths", "vision_lengths"):
        value = part.get(key, part["id"])
        if key in part and key in (*MODALITIES, "text_bert") and count and not _is_numbers(value, 3):
            raise AffectflowError(f"{where}: '{key}' is not an array of rows, steps and numbers.")
        if not _is_list(value) or len(value) != count:
            raise AffectflowError(f"{where}: '{key}' does not have one value for each of the {count} ids.")


def _from_mult(part: PickledPart, where: str) -> PickledPart:
    """It has no transcripts, so each step from a row's first measurement to its last stands for a word."""
    _check(part, ("id", "labels", "text"), f"{where} (MulT's layout)")
    streams: PickledPart = {modality: part[modality] for modality in MODALITIES if modality in part}
    if not len(part["id"]):
        return part
    aligned = len({stream.shape[1] for stream in streams.values()}) == 1
    # A word that GloVe lacks is zero, and still has its audio and vision.
    filled = np.any([stream.any(axis=2) for stream in (streams.values() if aligned else [part["text"]])], 0)
    begun = filled.cumsum(axis=1) > 0
    inside = begun & (filled[:, ::-1].cumsum(axis=1) > 0)[:, ::-1]
    return {
        **streams,
        "id": [_mult_id(fields) for fields in part["id"]],
        "raw_text": [""] * len(filled),
        "regression_labels": [_score(label, where) for label in part["labels"]],
        "word_index": np.where(inside, begun.cumsum(axis=1) - 1, NO_WORD),
    }


def _mult_id(fields: Any) -> str:
    """The fields are a segment's or a video's name, and its start and end."""
    name, *span = map(as_text, np.ravel(fields).tolist())
    if SEGMENT.fullmatch(name) or not span:
        return _segment_id(name)
    return f"{name}{ID_SEPARATOR}{'_'.join(span)}"


def _segment_id(name: str) -> str:
    found = SEGMENT.fullmatch(name)
    return ID_SEPARATOR.join(filter(None, found.groups())) if found else name


def _from_mag_bert(rows: Sequence[Any], where: str) -> PickledPart:
    """Its streams stay lists of [words, D] arrays, since nothing is padded."""
    part: dict[str, list[Any]] = {key: [] for key in (*REQUIRED, "step_words", "vision", "audio")}
    for number, row in enumerate(rows):
        try:
            (tokens, visual, acoustic), label, id_ = row
            words = [as_text(token) for token in np.ravel(tokens).tolist()]
            streams = {"vision": np.asarray(visual), "audio": np.asarray(acoustic)}
        except TypeError, ValueError:
            raise AffectflowError(
                f"{where}: row {number} is not MAG-BERT's ((words, visual, acoustic), label, id)."
            ) from None
        for modality, steps in streams.items():
            first = part[modality][0] if number else steps
            if not _is_numbers(steps, 2) or steps.shape != (len(words), first.shape[1]):
                raise AffectflowError(
                    f"{where}: '{as_text(id_)}' has {len(words)} words, but {modality} of the shape "
                    f"{steps.shape}. Each word needs one step, and all steps the same width."
                )
            part[modality].append(steps)
        spoken = ["" if word == PAUSE else word for word in words]
        part["id"].append(_segment_id(as_text(id_)))
        part["step_words"].append(spoken)
        part["raw_text"].append(" ".join(filter(None, spoken)))
        part["regression_labels"].append(_score(label, where))
    return part


def _score(label: Any, where: str) -> float:
    try:
        return as_typed(label).item()
    except TypeError, ValueError:
        raise AffectflowError(f"{where}: the labels are not one number a row.") from None
