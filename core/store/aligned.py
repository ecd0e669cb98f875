"""`aligned.parquet`: a corpus's rows, with every stream cut into the same steps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from affectflow.errors import AffectflowError
from affectflow.records import Modality, Split, Utterance, Word
from affectflow.store.manifest import annotation_fields
from affectflow.store.parquet import FLAGS, TIMES, matrix_type, write_rows
from affectflow.store.recipe import Recipe


@dataclass(frozen=True)
class Steps:
    """One stream of one row, by word, grid step or frame."""

    values: NDArray[np.float32]
    """[T, D]; zero in steps that are not valid."""
    valid: NDArray[np.bool_]
    """[T]"""


@dataclass(frozen=True)
class AlignedRow:
    annotated: Utterance
    split: Split | None
    duration: float
    words: Sequence[Word]
    aligner: str
    """What timed the words: `hmm`, `ctc`, `corpus`, or `even` where they are spread over the clip."""
    fit: float | None
    """How well the transcript fits the audio, from 0 to 1, where an aligner judged it."""
    by_word: Mapping[Modality, Steps]
    by_grid: Mapping[Modality, Steps]
    """Audio and vision, where the store has a grid."""


def write_aligned(path: Path, recipe: Recipe, rows: Iterable[AlignedRow], extras: Sequence[str] = ()) -> None:
    """`extras` names the further labels, which become columns."""
    fields = [
        *annotation_fields(recipe.corpus.target),
        *((name, pa.float64()) for name in extras),
        ("split", pa.string()),
        ("transcript", pa.string()),
        ("duration", pa.float64()),
        ("aligner", pa.string()),
        ("fit", pa.float64()),
        ("words", pa.list_(pa.string())),
        ("word_start", TIMES),
        ("word_end", TIMES),
        ("word_score", TIMES),
    ]
    for modality, stream in recipe.streams.items():
        has_grid = modality != "text" and recipe.grid_step is not None
        for name in (modality, f"{modality}_grid") if has_grid else (modality,):
            fields += [(name, matrix_type(len(stream.pooled_names))), (f"{name}_valid", FLAGS)]
    names = [name for name, _ in fields]
    if taken := [name for name in extras if names.count(name) > 1]:
        raise AffectflowError(f"The further label '{taken[0]}' has the name of a store's column. Rename it.")
    write_rows(path, pa.schema(fields), (_cells(row, extras) for row in rows), recipe.model_dump(mode="json"))


def _cells(row: AlignedRow, extras: Sequence[str]) -> dict[str, Any]:
    cells = {
        **vars(row.annotated),
        **vars(row),
        **{name: row.annotated.extras.get(name) for name in extras},
        "transcript": row.annotated.text,
        "words": [word.text for word in row.words],
        "word_start": [word.start for word in row.words],
        "word_end": [word.end for word in row.words],
        "word_score": [word.score for word in row.words],
    }
    for suffix, streams in (("", row.by_word), ("_grid", row.by_grid)):
        for modality, steps in streams.items():
            cells[f"{modality}{suffix}"], cells[f"{modality}{suffix}_valid"] = steps.values, steps.valid
    return cells
