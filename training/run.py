"""The training stage: every seed and fold of one method on one store, and its result files."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from affectflow.errors import AffectflowError
from affectflow.records import SPLITS
from affectflow.store.reader import Store
from affectflow.store.tables import read_table, write_table
from affectflow.training.experiment import Experiment
from affectflow.training.notes import result_notes
from affectflow.training.pairing import check_pairing
from affectflow.training.progress import Reporter, reporting
from affectflow.training.results import write_metrics
from affectflow.training.settings import TrainSettings


def train(
    store: Store,
    kind: str,
    options: Mapping[str, Any],
    settings: TrainSettings,
    *,
    model_dir: Path,
    results_dir: Path,
    resume_dir: Path,
) -> None:
    """Train and test each seed and fold that `resume_dir` does not already hold, then write all results.

    The caller gives another `resume_dir` whenever anything but the seeds has changed.
    """
    check_pairing(kind, options, settings, list(store.info.streams), store.info.corpus.target)
    _check_folds(store)
    experiment = Experiment(store, kind, options, settings)
    runs = list(product(settings.seeds, range(len(store.folds))))
    tables: dict[str, list[pd.DataFrame]] = {}
    with _repeatable(experiment.device), reporting(kind, len(runs)) as reporter:
        for seed, fold in runs:
            finished = _finish(experiment, seed, fold, resume_dir, reporter)
            shutil.copytree(finished / "model", model_dir / finished.name, dirs_exist_ok=True)
            for path in finished.glob("*.parquet"):
                tables.setdefault(path.stem, []).append(read_table(path))
    about = {
        "kind": kind,
        "options": experiment.options.model_dump(mode="json"),
        "settings": settings.model_dump(mode="json"),
        "notes": result_notes(experiment),
    }
    for name, parts in tables.items():
        write_table(
            results_dir / f"{name}.parquet", pd.concat(parts), about if name == "predictions" else None
        )
    _write_curves(results_dir / "curves", pd.concat(tables["history"]))
    write_metrics(results_dir, store.info.corpus.target)


def _check_folds(store: Store) -> None:
    for number, fold in enumerate(store.folds or [{}]):
        if lacking := [split for split in SPLITS if split not in fold.values()]:
            raise AffectflowError(
                f"Fold {number} has no {' or '.join(lacking)} rows, and training needs all three parts."
            )


@contextmanager
def _repeatable(device: torch.device) -> Iterator[None]:
    """Leave the caller's random state alone, and have a GPU use its deterministic kernels."""
    on_gpu = device.type == "cuda"
    switch = on_gpu and not torch.are_deterministic_algorithms_enabled()
    if switch:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with torch.random.fork_rng([device] if on_gpu else []):
            yield
    finally:
        if switch:
            torch.use_deterministic_algorithms(False)


def _finish(experiment: Experiment, seed: int, fold: int, resume_dir: Path, reporter: Reporter) -> Path:
    """The folder of one seed and fold. It gets its name only once it is whole."""
    folder = resume_dir / f"seed{seed}-fold{fold}"
    reporter.begin_run(folder.name)
    resumed = folder.is_dir()
    if not resumed:
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        for name, table in experiment.run(seed, fold, partial / "model", reporter).items():
            write_table(partial / f"{name}.parquet", table)
        partial.rename(folder)
    reporter.end_run(resumed)
    return folder


def _write_curves(folder: Path, history: pd.DataFrame) -> None:
    # `Live` would open the git repository, and post to Studio if it found a token. Its writer does neither.
    from dvclive.plots import Metric

    shutil.rmtree(folder, ignore_errors=True)
    for (seed, fold, phase, name), points in history.groupby(["seed", "fold", "phase", "name"]):
        curve = Metric(f"seed{seed}-fold{fold}/{phase}/{name}", str(folder))
        for curve.step, value in zip(points["epoch"], points["value"], strict=True):
            curve.dump(value)
