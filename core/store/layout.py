"""The names of a store's files."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Layout:
    folder: Path

    @property
    def manifest(self) -> Path:
        return self.folder / "manifest.parquet"

    @property
    def folds(self) -> Path:
        return self.folder / "folds.parquet"

    @property
    def timing(self) -> Path:
        return self.folder / "timing.parquet"

    @property
    def aligned(self) -> Path:
        return self.folder / "aligned.parquet"

    @property
    def problems(self) -> Path:
        return self.folder / "problems.parquet"

    def features(self, extractor: str) -> Path:
        return self.folder / "features" / f"{extractor}.parquet"
