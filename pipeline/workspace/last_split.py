"""The split of a workspace's last run, as its store, DVC's cache or only `dvc.lock` has it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ruamel.yaml import YAML, YAMLError

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.draw import Draw
from affectflow.pipeline.corpora.splits import described_way
from affectflow.pipeline.workspace.dvc_calls import cached_paths
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.store.manifest import read_manifest
from affectflow.store.parquet import ParquetFile
from affectflow.store.recipe import CorpusRecipe
from affectflow.store.tables import Fold, read_folds, write_folds

SPLIT_OPTIONS = {"split": "standard", "folds": None}


class LastSplit:
    def __init__(self, workspace: Workspace, corpus: str) -> None:
        self._workspace, self._corpus = workspace, corpus
        self._store = Workspace(workspace.home, workspace.home).store(corpus)

    @cached_property
    def draw(self) -> Draw | None:
        """None if the split was not drawn, or its files are not here."""
        if not self._files:
            return None
        manifest, folds = self._files
        way = described_way(CorpusRecipe.model_validate(ParquetFile(manifest).about).notes.get("split", ""))
        return way and Draw.of(way, read_manifest(manifest)[1], read_folds(folds))

    @property
    def only_in_lock(self) -> bool:
        """Whether rows were split under today's options, and only a hash of the result is left."""
        if self._files or not self._locked_hash(self._store.folds):
            return False
        then = self._locked.get("params", {}).get("params.yaml", {}).get(f"corpora.{self._corpus}", {})
        now = self._workspace.params.corpora[self._corpus].options
        return all(
            (then.get(key) or usual) == (now.get(key) or usual) for key, usual in SPLIT_OPTIONS.items()
        )

    def was(self, folds: Sequence[Fold]) -> bool:
        """Whether these folds, in this order, give the file that `dvc.lock` names."""
        with TemporaryDirectory() as folder:
            write_folds(path := Path(folder, "folds"), folds)
            found = hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()
        return found == self._locked_hash(self._store.folds)

    @cached_property
    def _files(self) -> list[Path] | None:
        own = [self._store.manifest, self._store.folds]
        if _readable(own):
            return own
        hashes = [md5 for path in own if (md5 := self._locked_hash(path))]
        if len(hashes) < len(own):
            return None
        cached = cached_paths(self._workspace.home, hashes)
        return cached if _readable(cached) else None

    @cached_property
    def _locked(self) -> dict[str, Any]:
        with suppress(FileNotFoundError, YAMLError):  # DVC itself reports a broken file.
            lock = YAML(typ="safe").load(self._workspace.home / "dvc.lock") or {}
            return lock.get("stages", {}).get(f"manifest@{self._corpus}", {})
        return {}

    def _locked_hash(self, path: Path) -> str | None:
        name = path.relative_to(self._workspace.home).as_posix()
        return next((out.get("md5") for out in self._locked.get("outs", ()) if out["path"] == name), None)


def _readable(paths: Sequence[Path]) -> bool:
    try:
        return all(map(ParquetFile, paths))
    except AffectflowError:
        return False
