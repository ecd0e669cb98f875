"""Training and testing in a worker. A fit is cached only if all that it came from is what its key says."""

import traceback
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

import torch

from affectflow.device import pick_device
from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.fits.cache import CachedFit, write_tested
from affectflow.pipeline.execution.fits.code import method_code
from affectflow.pipeline.execution.fits.units import Fitting, ToTest, ToTrain, Unit
from affectflow.pipeline.workspace.meanwhile import changed_meanwhile
from affectflow.pipeline.workspace.own_files.ledger import Reading, stamp_of
from affectflow.pipeline.workspace.own_files.named import named_paths
from affectflow.pipeline.workspace.own_files.watch import Watch
from affectflow.store.store import Store
from affectflow.training.data.store_data import StoreData
from affectflow.training.evaluation.testing import run_tests
from affectflow.training.fitting import checkpoint
from affectflow.training.fitting.resume import Snapshots
from affectflow.training.fitting.search import Outcome, Referee
from affectflow.training.fitting.trainer import Made, Trainer, repeatable
from affectflow.training.methods.registry import METHODS

STATUS_SECONDS = 0.5


class Fitter:
    def __init__(self, work: Fitting) -> None:
        self._work, self._device = work, pick_device()
        self._watch = Watch(work.kind, work.places)  # Before the import, which may read files too.
        self._readings: list[Reading] = []
        self._reported = 0.0
        self._method = METHODS.load(work.kind)
        self._data = StoreData(Store(work.store, work.unpacked), work.train.streams)
        here = method_code(work.kind, "transformers" in work.code)
        if other := [name for name in here if here[name] != work.code[name]]:
            raise AffectflowError(
                f"A worker has another {other[0]} than the stage had when it began. If it was changed "
                "meanwhile, run again. On a cluster, give every machine the same one."
            )

    def run(self, unit: Unit) -> str:
        cached = CachedFit(self._work.cache, unit.fit, self._work.places)
        try:
            with cached.held(), repeatable(self._method, self._device):
                if isinstance(unit, ToTrain):
                    self._train(unit, cached)
                else:
                    self._test(unit, cached)
        except torch.OutOfMemoryError:
            raise AffectflowError("The GPU is full. Lower `batch_size`, or free the GPU.") from None
        except AffectflowError:
            raise
        except Exception:
            raise AffectflowError(traceback.format_exc().rstrip()) from None
        return unit.fit.key

    def _train(self, unit: ToTrain, cached: CachedFit) -> None:
        referee = unit.referee
        if cached.outcome(referee) if referee else cached.weights_digest():
            return
        made, outcome = self._fit(cached, referee)
        self._vouch(cached)
        if made and not cached.weights_digest():
            cached.finish(*made)
        if referee and outcome:
            cached.note_outcome(referee, outcome)
        cached.snapshot(referee).unlink(missing_ok=True)

    def _fit(self, cached: CachedFit, referee: Referee | None) -> tuple[Made | None, Outcome | None]:
        fit, work = cached.fit, self._work
        trainer = Trainer(self._data, work.kind, fit.options, work.train)
        trainer.prepared = fit.prepared
        if self._watch.active:
            self._watch.expect(
                [*named_paths(fit.options, work.places.home), *self._method.files(trainer.options)]
            )
        snapshots = Snapshots(cached.snapshot(referee), partial(self._vouch, cached))
        return trainer.fit(
            fit.seed, fit.fold, work.bfloat16, snapshots, self._reporter(cached), referee, fit.epochs
        )

    def _test(self, unit: ToTest, cached: CachedFit) -> None:
        fit, trained = unit.fit, cached.trained()
        if not trained.whole and (made := self._fit(cached, None)[0]):
            model = made[0]  # Only training gives this model.
            cached.snapshot(None).unlink(missing_ok=True)
        else:
            model = checkpoint.build(self._work.kind, fit.options, trained.spec, cached.weights, self._device)
        for split, files in unit.wanted.items():
            rows = self._data.store.rows(split, fit.fold)
            found = run_tests(model, self._data, rows, fit.seed, list(files))
            self._vouch(cached)
            for path, tested in zip(files.values(), found, strict=True):
                write_tested(path, tested)

    def _vouch(self, cached: CachedFit) -> None:
        """Comes before anything of a fit is written."""
        work = self._work
        if any(stamp_of(path)[:2] != stamp for path, stamp in work.stamps.items()):
            raise changed_meanwhile("The store")
        if self._watch.active:
            if method_code(work.kind, "transformers" in work.code) != work.code:
                raise changed_meanwhile(f"The code of the method '{work.name}'")
            # A file that was read for an earlier fit may be in use still, unheard.
            self._readings += self._watch.take()
            self._watch.require_unchanged()
            cached.ledger.add(self._watch.unwritten(self._readings))
            self._watch.forget_written(cached.ledger)

    def _reporter(self, cached: CachedFit) -> Callable[..., None]:
        def report(*status: Any) -> None:
            if monotonic() - self._reported > STATUS_SECONDS:
                self._reported = monotonic()
                cached.note_status(*status)

        return report
