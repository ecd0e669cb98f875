"""Training as the work of a flow: its units are fits to train, and fits to test."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.pool import Lost, Worker
from affectflow.pipeline.execution.work import UnitFailed, Work
from affectflow.records import Split
from affectflow.training.evaluation.conditions import Condition
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.fitting.search import Referee


@dataclass(frozen=True)
class Fit:
    key: str
    name: str
    seed: int
    fold: int
    options: dict[str, Any]
    """Resolved."""
    prepared: dict[str, Any]
    epochs: tuple[int, ...] = ()
    """Given for a refit: those that each phase kept."""


@dataclass(frozen=True)
class ToTrain:
    fit: Fit
    referee: Referee | None = None
    """Given for a trial."""


@dataclass(frozen=True)
class ToTest:
    fit: Fit
    wanted: dict[Split, dict[Condition, Path]]
    """With the file that is to hold the outputs."""


Unit = ToTrain | ToTest


@dataclass(frozen=True, kw_only=True)
class Fitting(Work):
    """A unit's answer is its fit's key."""

    flow = "affectflow-train"
    store: Path
    unpacked: Path
    stamps: dict[Path, tuple[int, ...]]
    """Of the store's files, from before the keys were made."""
    code: dict[str, Any]
    train: TrainOptions
    bfloat16: bool
    cache: Path

    def start(self) -> Callable[[Unit], str]:
        from affectflow.pipeline.execution.fits.fitter import Fitter

        return Fitter(self).run

    def perform(self, worker: Worker, unit: Unit) -> str:
        try:
            return worker.ask(unit)
        except (Lost, AffectflowError) as error:
            if worker.closed:
                raise AffectflowError(f"{self.name} was stopped.") from None
            cause = f"Its process {error}. It may be short of memory." if isinstance(error, Lost) else error
            raise UnitFailed(unit.fit.key, str(cause)) from None

    def title(self, unit: Unit) -> str:
        return f"{'test' if isinstance(unit, ToTest) else 'train'} {unit.fit.name}"
