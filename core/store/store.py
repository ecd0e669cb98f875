"""Reading a store: as data frames, as ragged arrays, and as a torch Dataset."""

import math
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError
from affectflow.files import atomic_path, writing
from affectflow.options import suggestion
from affectflow.records import SPLITS, Label, Modality, Split
from affectflow.store.aligned import Steps
from affectflow.store.layout import Layout
from affectflow.store.parquet import ParquetFile
from affectflow.store.recipe import Recipe
from affectflow.store.tables import Fold, read_folds, read_table

if TYPE_CHECKING:
    import pandas as pd

    from affectflow.store.dataset import StoreDataset

Resolution = Literal["words", "grid", "frames"]
MAPPED_ABOVE_BYTES = 64 << 20


@dataclass(frozen=True)
class Ragged:
    """One stream of all rows with no padding. Row `i` is steps `offsets[i]` to `offsets[i + 1]`."""

    values: NDArray[np.float32]
    """[steps, D]"""
    valid: NDArray[np.bool_]
    """[steps]"""
    offsets: NDArray[np.int64]
    """[rows + 1]"""

    def __getitem__(self, row: int) -> Steps:
        span = slice(self.offsets[row], self.offsets[row + 1])
        return Steps(self.values[span], self.valid[span])


class Store:
    """The store of one corpus. Every file in it has the same rows in the same order."""

    def __init__(self, folder: str | os.PathLike[str], unpacked: Path | None = None) -> None:
        """With `unpacked`, each stream is written into that folder once, and every process maps it."""
        self.layout, self._unpacked = Layout(Path(folder)), unpacked
        self.info = Recipe.model_validate(ParquetFile(self.layout.aligned).about)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def ids(self) -> list[str]:
        return self.column("id")

    @cached_property
    def labels(self) -> list[Label]:
        return list(map(self.info.corpus.target.from_cell, self.column("label")))

    @cached_property
    def folds(self) -> list[Fold]:
        return read_folds(self.layout.folds)

    @cached_property
    def columns(self) -> list[str]:
        return ParquetFile(self.layout.aligned).schema.names

    def column(self, name: str) -> list[Any]:
        """One plain column of `aligned.parquet`, such as `label`, `speaker` or `words`."""
        _require_known("column", name, self.columns)
        return ParquetFile(self.layout.aligned).table([name]).column(0).to_pylist()

    def rows(self, split: Split, fold: int = 0) -> NDArray[np.int64]:
        """The positions of the rows in one part of one fold."""
        _require_known("split", split, SPLITS)
        if not 0 <= fold < len(self.folds):
            raise AffectflowError(f"There is no fold {fold}: the store has folds 0 to {len(self.folds) - 1}.")
        return np.flatnonzero([self.folds[fold].get(id_) == split for id_ in self.ids])

    def names(self, modality: Modality, rate: Resolution = "words") -> tuple[str, ...]:
        """The names of a stream's columns."""
        self._require(modality, rate)
        stream = self.info.streams[modality]
        return stream.frame_names if rate == "frames" else stream.pooled_names

    def served(self, modality: Modality, resolution: Resolution, with_text: bool) -> Resolution:
        """What stands for `resolution` in a row that shows text, or in one that does not.

        Audio and vision cut into words would give away the number and times of the words. So a row that
        shows no text gets them from the fixed grid, where the store has one.
        """
        has_grid = resolution == "words" and modality != "text" and self.info.grid_step is not None
        return "grid" if has_grid and not (with_text and "text" in self.info.streams) else resolution

    def measured(self, modality: Modality, rate: Resolution) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
        """A stream's `valid` and `offsets`, without its values."""
        file, _, flags = self._columns(modality, rate)
        return _flags(file, flags)

    def stream(self, modality: Modality, rate: Resolution = "words") -> Ragged:
        """Read one stream. A large one is mapped from a temporary file and not held in memory."""
        file, name, flags = self._columns(modality, rate)
        valid, offsets = _flags(file, flags)
        chunks, shape = file.chunks(name), (len(valid), len(self.names(modality, rate)))
        if self._unpacked and math.prod(shape):
            return Ragged(_shared(chunks, shape, self._unpacked / f"{modality}-{rate}"), valid, offsets)
        return Ragged(_join(chunks, shape), valid, offsets)

    def _columns(self, modality: Modality, rate: Resolution) -> tuple[ParquetFile, str, str]:
        """A stream's file, and in it the columns of its values and of their validity."""
        self._require(modality, rate)
        path, values = self.layout.aligned, f"{modality}_grid" if rate == "grid" else modality
        names = values, f"{values}_valid"
        if rate == "frames":
            path, names = self.layout.features(self.info.streams[modality].extractor), ("values", "valid")
        file = ParquetFile(path)
        if file.table(["id"]).column(0).to_pylist() != self.ids:
            raise AffectflowError(
                f"{path} has other rows than aligned.parquet. Rebuild with `affectflow run`."
            )
        return file, *names

    def to_pandas(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """`aligned.parquet`, with a [words, D] array in each feature cell."""
        import pandas as pd

        for name in columns or ():
            _require_known("column", name, self.columns)
        return pd.DataFrame(ParquetFile(self.layout.aligned).rows(columns), columns=columns or self.columns)

    def problems(self) -> pd.DataFrame:
        return read_table(self.layout.problems)

    def dataset(self, split: Split | None = None, fold: int = 0, rate: Resolution = "words") -> StoreDataset:
        """One part of a fold, or all rows, as a torch Dataset."""
        from affectflow.store.dataset import StoreDataset

        return StoreDataset(self, np.arange(len(self)) if split is None else self.rows(split, fold), rate)

    def _require(self, modality: Modality, rate: Resolution) -> None:
        _require_known("rate", rate, get_args(Resolution))
        if modality not in self.info.streams:
            raise AffectflowError(f"The store has no {modality} stream, only {', '.join(self.info.streams)}.")
        if rate == "grid" and (modality == "text" or self.info.grid_step is None):
            raise AffectflowError(f"The store has no grid for {modality}.")


def _flags(file: ParquetFile, name: str) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    flags = file.table([name]).column(0).combine_chunks()
    return flags.flatten().to_numpy(zero_copy_only=False), flags.offsets.to_numpy().astype(np.int64)


def _shared(chunks: Iterable[NDArray[np.float32]], shape: tuple[int, int], path: Path) -> NDArray[np.float32]:
    if not path.exists():
        with writing(path.parent), atomic_path(path) as partial, partial.open("wb") as file:
            file.writelines(chunk.data for chunk in chunks)
    return np.memmap(path, np.float32, "c", shape=shape)


def _join(chunks: Iterable[NDArray[np.float32]], shape: tuple[int, int]) -> NDArray[np.float32]:
    size = math.prod(shape) * np.float32().nbytes
    if size <= MAPPED_ABOVE_BYTES:
        return np.concatenate([np.empty((0, shape[1]), np.float32), *chunks])
    # Written first and mapped afterwards: a full disk kills a process that writes through a map.
    try:
        with TemporaryFile() as file:
            file.writelines(chunk.data for chunk in chunks)
            file.flush()
            return np.memmap(file, np.float32, "r+", shape=shape)
    except OSError as error:
        raise AffectflowError(
            f"Cannot unpack a stream into {gettempdir()}: {error.strerror or error}.\n"
            f"Set TMPDIR to a folder with {size / 1e9:.1f} GB free."
        ) from None


def _require_known(noun: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise AffectflowError(f"The store has no {noun} '{name}'. {suggestion(name, known)}")
