"""The names of a store's files."""

from pathlib import Path


class Layout:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = folder / "manifest.parquet"
        self.folds = folder / "folds.parquet"
        self.timing = folder / "timing.parquet"
        self.aligned = folder / "aligned.parquet"
        self.problems = folder / "problems.parquet"

    def features(self, extractor: str) -> Path:
        return self.folder / "features" / f"{extractor}.parquet"
