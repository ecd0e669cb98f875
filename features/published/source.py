"""What the two kinds of feature file give an extractor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from affectflow.features.audio.covarep.extractor import COLUMNS as COVAREP_COLUMNS
from affectflow.files import file_stamp
from affectflow.lfs import refuse_pointer
from affectflow.records import Column, Media

VOICING = [column.name for column in COVAREP_COLUMNS].index("VUV")
MIN_PITCH_HZ = 50
OPEN_FILES = 8
UNKNOWN_WORD = "[UNK]"  # stands for a step whose word the file does not give


@dataclass(frozen=True)
class FileRows:
    """One row's part of a file."""

    values: NDArray[Any]
    """[T, D], as stored."""
    start: NDArray[np.float64]
    end: NDArray[np.float64]
    valid: NDArray[np.bool_]
    by_word: NDArray[np.float64] | None = None
    """[words, T]: how much each row counts towards each word, where rows are tokens and not frames."""
    doubts: Sequence[str] = ()


class FeatureFile(Protocol):
    def columns(self, modality: str) -> tuple[Column, ...]: ...

    def rows(self, modality: str, media: Media) -> FileRows: ...


def numbered(modality: str, width: int) -> tuple[Column, ...]:
    return tuple(Column(f"{modality}_{index}") for index in range(width))


def is_covarep(sample: NDArray[Any]) -> bool:
    """Whether frames [T, D] have COVAREP's width, and its pitch and voicing flag where those belong."""
    if sample.shape[1] != len(COVAREP_COLUMNS):
        return False
    flags = sample[:, VOICING][np.isfinite(sample[:, VOICING])]
    return bool(flags.any() and flags.min() >= 0 and flags.max() <= 1 and (sample[:, 0] > MIN_PITCH_HZ).any())


def as_typed(values: Any) -> NDArray[np.float64]:
    """Labels as their authors typed them: 2.4, and not the 2.4000000953 that float32 makes of it."""
    array = np.asarray(values)
    return (array.astype(str) if array.dtype == np.float32 else array).astype(np.float64)


def opened[T](kind: Callable[[Path], T], path: Path) -> T:
    """A file that stays open between clips, until it changes."""
    return _opened(kind, path, file_stamp(path))


@lru_cache(OPEN_FILES)
def _opened(kind: Callable[[Path], Any], path: Path, _stamp: object) -> Any:
    refuse_pointer(path)
    return kind(path)
