"""The training stage: every seed and fold of one method on one store, and its result files."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from affectflow.device import deterministic_kernels, full_float32
from affectflow.errors import AffectflowError
from affectflow.files import atomic_path, writing
from affectflow.records import SPLITS
from affectflow.store.store import Store
from affectflow.store.tables import read_table, write_table
from affectflow.training.evaluation.cautions import data_cautions, prediction_cautions
from affectflow.training.evaluation.notes import result_notes
from affectflow.training.evaluation.results import Predictions
from affectflow.training.evaluation.summary import write_metrics
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.fitting.pairing import check_pairing
from affectflow.training.fitting.progress import Reporter, reporting
from affectflow.training.fitting.trainer import Trainer
from affectflow.training.tasks.learnable import check_labels


def train(
    store: Store,
    kind: str,
    options: Mapping[str, Any],
    settings: TrainOptions,
    *,
    model_dir: Path,
    results_dir: Path,
    resume_dir: Path,
) -> None:
    """Train and test each seed and fold that `resume_dir` does not already hold, then write all results.

    The caller gives another `resume_dir` whenever anything but the seeds has changed.
    """
    target = store.info.corpus.target
    check_pairing(kind, options, settings, list(store.info.streams), target)
    _check_folds(store)
    check_labels(dict(zip(store.ids, store.column("label"), strict=True)), store.folds, target)
    experiment = Trainer(store, kind, options, settings)
    _check_modalities(experiment, options)
    runs = list(product(settings.seeds, range(len(store.folds))))
    tables: dict[str, list[pd.DataFrame]] = {}
    with _repeatable(experiment), reporting(kind, len(runs)) as reporter:
        reporter.caution(cautions := data_cautions(experiment.coverage))
        for seed, fold in runs:
            finished = _finish(experiment, seed, fold, resume_dir, reporter)
            with writing(model_dir):
                for path in (finished / "model").iterdir():
                    with atomic_path(model_dir / finished.name / path.name) as partial:
                        shutil.copyfile(path, partial)
            for path in finished.glob("*.parquet"):
                tables.setdefault(path.stem, []).append(read_table(path))
        with writing(results_dir):
            _write_tables(results_dir, experiment, tables)
            reporter.caution(own := prediction_cautions(Predictions(results_dir, target), store))
            write_metrics(results_dir, target, cautions, own)


def _write_tables(results_dir: Path, experiment: Trainer, tables: dict[str, list[pd.DataFrame]]) -> None:
    about = {
        "kind": experiment.kind,
        "options": experiment.options.model_dump(mode="json"),
        "settings": experiment.settings.model_dump(mode="json"),
        "notes": result_notes(experiment),
        "unlisted": experiment.unlisted(),
    }
    for name, parts in tables.items():
        write_table(
            results_dir / f"{name}.parquet", pd.concat(parts), about if name == "predictions" else None
        )
    _write_curves(results_dir / "curves", pd.concat(tables["history"]))


def _check_folds(store: Store) -> None:
    for number, fold in enumerate(store.folds or [{}]):
        if lacking := [split for split in SPLITS if split not in fold.values()]:
            raise AffectflowError(
                f"Fold {number} has no {' or '.join(lacking)} rows, and training needs all three parts."
            )


def _check_modalities(experiment: Trainer, options: Mapping[str, Any]) -> None:
    """What `check_pairing` asks of the streams must hold of those that the rows really have."""
    coverage = experiment.coverage
    absent = " or ".join(modality for modality in coverage.modalities if modality not in coverage.tested)
    cause = f"The training or test rows have no {absent}; problems.parquet says why."
    if not coverage.tested:
        raise AffectflowError(cause)
    try:
        check_pairing(experiment.kind, options, experiment.settings, coverage.tested, None)
    except AffectflowError as error:
        raise AffectflowError(f"{cause}\n{error}") from None


@contextmanager
def _repeatable(experiment: Trainer) -> Iterator[None]:
    """Leave the caller's random state alone, and have a GPU use exact and deterministic kernels."""
    device = experiment.device
    with (
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        deterministic_kernels(device) if experiment.method.deterministic else nullcontext(),
        full_float32(device),
    ):
        yield


def _finish(experiment: Trainer, seed: int, fold: int, resume_dir: Path, reporter: Reporter) -> Path:
    """The folder of one seed and fold. It gets its name only once it is whole."""
    folder = resume_dir / f"seed{seed}-fold{fold}"
    reporter.begin_run(folder.name)
    resumed = folder.is_dir()
    if not resumed:
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        tables = experiment.run(seed, fold, partial / "model", reporter)
        with writing(resume_dir):
            for name, table in tables.items():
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
