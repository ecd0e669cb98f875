"""A folder with `params.yaml` and `dvc.yaml`, and where things are in it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from affectflow import open_store
from affectflow.errors import AffectflowError
from affectflow.options import parse_options, suggestion
from affectflow.pipeline.workspace.own_files.ledger import Places
from affectflow.pipeline.workspace.params import Params, read_params
from affectflow.store.layout import Layout

if TYPE_CHECKING:
    from affectflow.pipeline.corpora.reader import Reader
    from affectflow.pipeline.execution.job import Job
    from affectflow.store.store import Store

STATE = ".affectflow"
FITS, STREAMS = "fits", "streams"  # in it, the fit cache and the streams of running train stages
SCRATCH_PREFIX = "ablate-"  # of the folders in it where ablations run
ABLATED = "AFFECTFLOW_ABLATED"  # the workspace behind an ablation; DVC sets DVC_ROOT to the scratch clone


class Workspace:
    def __init__(self, folder: Path, home: Path) -> None:
        self.folder = folder
        self.home = home
        """The user's own workspace. It differs from `folder` in an experiment's temporary copy, and holds
        the row cache and whatever a relative path in `params.yaml` names."""
        self.places = Places(home, folder)
        self.state = home / STATE
        self.locks = self.state / "locks"
        """Holds a lock for each process that is working in `state`."""
        self.gate = self.state / "gate.lock"
        """The lock that `prune` holds throughout, and that new work waits for."""
        self.row_cache = self.state / "rows"
        self.fingerprints = folder / STATE / "fingerprints"
        self.report = folder / "report"

    @classmethod
    def current(cls) -> Workspace:
        """The workspace that this process runs in. Its Python files become importable."""
        folder = Path.cwd()
        roots = [Path(os.environ[name]) for name in (ABLATED, "DVC_ROOT") if name in os.environ]
        # Another project's stage that calls affectflow hands these on, so they count only in a copy.
        homes = (
            root
            for root in roots
            if any(folder.is_relative_to((root / name).resolve()) for name in (".dvc/tmp", STATE))
        )
        workspace = cls(folder, next(homes, folder))
        sys.path += [
            str(path) for path in dict.fromkeys((folder, workspace.home)) if str(path) not in sys.path
        ]
        return workspace

    @cached_property
    def params(self) -> Params:
        return read_params(self.folder / "params.yaml")

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """Keeps `prune` away. Any number of processes may be at work."""
        from filelock import FileLock

        lock = FileLock(self.locks / uuid4().hex)
        with FileLock(self.gate):
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)

    def store(self, corpus: str) -> Layout:
        return Layout(self.folder / "data" / corpus)

    def models(self, corpus: str, method: str) -> Path:
        return self.folder / "models" / corpus / method

    def results(self, corpus: str, method: str) -> Path:
        return self.folder / "results" / corpus / method

    def pairs(self) -> list[tuple[str, str]]:
        """Each corpus and method. These come from the params, since a removed method leaves its files."""
        return [(corpus, method) for corpus in self.params.corpora for method in self.params.methods]

    def reader(self, corpus: str) -> Reader:
        from affectflow.pipeline.corpora.registry import READERS

        entry = self.params.corpora[self._known(corpus)]
        reader = READERS.load(entry.reader)
        return reader(parse_options(reader.Options, entry.options, f"corpora.{corpus}"), self.home)

    def open_store(self, corpus: str) -> Store:
        return open_store(self.store(self._known(corpus)).folder)

    def _known(self, corpus: str) -> str:
        if corpus not in self.params.corpora:
            raise AffectflowError(f"No corpus is named '{corpus}'. {suggestion(corpus, self.params.corpora)}")
        return corpus

    def job(self, extractor: str) -> Job:
        from affectflow.pipeline.execution.job import Job

        entry = self.params.extractor(extractor)
        return Job.create(extractor, entry.kind, entry.options)
