"""The fit cache: a folder for each fit's key, outside the outputs that DVC deletes.

A damaged file counts as absent, and is made again.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock

from affectflow.files import PARTIAL_SUFFIX, atomic_path, file_digest, value_digest, write_whole, writing
from affectflow.pipeline.execution.fits.units import Fit
from affectflow.pipeline.workspace.own_files.ledger import Ledger, Places
from affectflow.training.evaluation.testing import Tested
from affectflow.training.fitting.checkpoint import WEIGHTS_FILE, save_weights
from affectflow.training.fitting.search import Outcome, Referee
from affectflow.training.fitting.trainer import Trained

if TYPE_CHECKING:
    from affectflow.training.method import Method


class CachedFit:
    def __init__(self, cache: Path, fit: Fit, places: Places) -> None:
        self.fit, self.folder = fit, cache / fit.key
        self.weights, self.record = self.folder / WEIGHTS_FILE, self.folder / "fit.json"
        self.options, self.progress = self.folder / "options.json", self.folder / "progress.json"
        self.ledger = Ledger(self.folder, places)
        """The files that a user's class read for this fit."""

    @contextmanager
    def held(self) -> Iterator[None]:
        """Another run that needs this fit waits, and then finds it finished."""
        with writing(self.folder):
            lock = FileLock(self.folder / "lock")
            lock.acquire()
        try:
            for left_by_a_kill in self.folder.glob(f".*{PARTIAL_SUFFIX}"):
                left_by_a_kill.unlink()
            _write(self.options, self.fit.options)
            yield
        finally:
            self.progress.unlink(missing_ok=True)
            lock.release()

    def is_outdated(self) -> bool:
        """By what no key holds: the value of a default, and the files that were found being read."""
        then = _read(self.options) or {}
        return any(self.fit.options.get(name, value) != value for name, value in then.items()) or any(
            self.ledger.now(reading) != reading.digest for reading in self.ledger.readings()
        )

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def weights_digest(self) -> str | None:
        """None unless the fit is finished and whole."""
        record = _read(self.record)
        return (
            record["weights"]
            if record and self.weights.exists() and file_digest(self.weights) == record["weights"]
            else None
        )

    def trained(self) -> Trained:
        return Trained.model_validate_json(_read(self.record)["trained"])

    def finish(self, model: Method, trained: Trained) -> None:
        save_weights(self.weights, model)
        _write(self.record, {"weights": file_digest(self.weights), "trained": trained.model_dump_json()})

    def snapshot(self, referee: Referee | None) -> Path:
        return self.trial(referee).with_suffix(".state") if referee else self.folder / "fit.state"

    def trial(self, referee: Referee) -> Path:
        return self.folder / f"trial-{value_digest([referee.criterion, referee.on])}.json"

    def outcome(self, referee: Referee) -> Outcome | None:
        if not (found := _read(self.trial(referee))):
            return None
        state, curve, rank, *rest = found
        return referee.verdict(Outcome(state, tuple(curve), tuple(rank), *rest))

    def note_outcome(self, referee: Referee, outcome: Outcome) -> None:
        _write(self.trial(referee), astuple(outcome))

    def status(self) -> tuple[str, float, str] | None:
        """What the loop last reported, while a worker trains this fit."""
        return _read(self.progress)

    def note_status(self, *status: Any) -> None:
        _write(self.progress, status)

    def outputs(self, key: Any) -> Path:
        return self.folder / f"{value_digest(key)}.npz"


def read_tested(path: Path) -> Tested | None:
    with suppress(OSError, BadZipFile, ValueError, KeyError, EOFError), np.load(path) as arrays:
        return Tested(arrays["outputs"], float(arrays["realised_rate"]))
    return None


def write_tested(path: Path, tested: Tested) -> None:
    with writing(path.parent), atomic_path(path) as partial, partial.open("wb") as file:
        np.savez(file, **asdict(tested))


def _read(path: Path) -> Any:
    with suppress(OSError, ValueError, TypeError):
        digest, value = json.loads(path.read_bytes())
        return value if digest == value_digest(value) else None
    return None


def _write(path: Path, value: Any) -> None:
    with writing(path.parent):
        write_whole(path, json.dumps([value_digest(value), value]))
