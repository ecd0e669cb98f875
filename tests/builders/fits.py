"""Watching what the train stage does, and a user's own method that misbehaves on request."""

import re

import pytest

from affectflow.files import file_digest
from affectflow.pipeline.execution.fits.units import ToTrain
from tests.builders.store import make_rows, run_here, train_entries, write_store

# It keeps state outside its `state_dict`, logs each step, and fails if the environment names its seed.
METHOD = """
import ctypes, os, random, time
from pathlib import Path

import numpy as np
import torch

from affectflow.training.methods.late_fusion import LateFusion

HERE = Path(__file__).parent


class Moody(LateFusion):
    class Options(LateFusion.Options):
        pause: float = 0.0

    def __init__(self, options, spec):
        super().__init__(options, spec)
        self.steps, self.recent = 0, []
        self.register_buffer("drift", torch.zeros(()), persistent=False)

    def losses(self, lesson):
        self.steps += 1
        self.recent = [*self.recent[-2:], np.random.random() + random.random()]
        self.drift = self.drift + 0.01
        with (HERE / "epochs").open("a") as log:
            log.write(f"{torch.initial_seed()} {lesson.epoch} {os.getpid()}\\n")
        time.sleep(self.options.pause)
        if os.environ.get("FAULTY_SEED") == str(torch.initial_seed()):
            ctypes.string_at(0) if os.environ["FAULT"] == "crash" else 1 / 0
        extra = (sum(self.recent) + self.drift) / self.steps * self.head[0].weight.square().mean()
        return {**super().losses(lesson), "extra": extra}
"""


class Watched:
    """The train stage in one folder. After each call, `trained` and `tested` name the fits that it ran."""

    def __init__(self, folder, store):
        self.folder, self.store = folder, store

    def __call__(self, options=None, *, entries=None, runner=run_here, **train):
        self.trained, self.tested = [], []

        def noted(units):
            for unit in units:
                (self.trained if isinstance(unit, ToTrain) else self.tested).append(unit.fit.name.split()[1])
            return units

        def run(work, units, finished):
            runner(work, noted(units), lambda answer: noted(finished(answer)))

        entries = entries or {"mine": {"kind": "late_fusion", "epochs": 2, **(options or {})}}
        return train_entries(self.folder, self.store, entries, run, **train)


def two_folds(folder, rows=None):
    rows = rows or make_rows()
    swap = {"train": "train", "valid": "test", "test": "valid"}
    folds = [{row.id: row.split for row in rows}, {row.id: swap[row.split] for row in rows}]
    return write_store(folder, rows, folds=folds)


def digests(folder, pattern):
    files = sorted(path for path in folder.glob(pattern) if path.is_file())
    assert files
    return {str(path.relative_to(folder)): file_digest(path) for path in files}


def fits_trained(output):
    """By method, summed over a command's train stages. Those that trained nothing are left out."""
    counts = {}
    for name, count in re.findall(r"^(\w+): ([1-9]\d*) trained", output, re.MULTILINE):
        counts[name] = counts.get(name, 0) + int(count)
    return counts


def until_done(train, options, **settings):
    for _ in range(100):
        try:
            return train(options, **settings)
        except KeyboardInterrupt:
            continue
    pytest.fail("It starts again each time.")
