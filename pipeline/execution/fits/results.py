"""A finished plan as a method's models and result files. Here the test rows' labels are first read."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from affectflow.errors import AffectflowError
from affectflow.files import writing
from affectflow.pipeline.execution.fits.cache import CachedFit, read_tested
from affectflow.pipeline.execution.fits.plan import Plan
from affectflow.records import Split
from affectflow.store.tables import write_nothing, write_table
from affectflow.training.evaluation import results as files
from affectflow.training.evaluation.notes import result_notes
from affectflow.training.fitting import checkpoint
from affectflow.training.fitting.trainer import Trained
from affectflow.training.tasks.registry import task_of

Fits = dict[CachedFit, Trained]


def write_fits(plan: Plan, models: Path, results: Path) -> None:
    by_seed = zip(*(fold.fits for fold in plan.folds), strict=True)
    fits = {cached: cached.trained() for folds in by_seed for cached in folds}
    finals: Fits = {}
    for first, trained in fits.items():
        final = plan.folds[first.fit.fold].fits[first]["test"].cached
        finals[final] = fits.get(final) or final.trained().calibrated_as(trained)
    for cached, trained in finals.items():
        fit = cached.fit
        card = checkpoint.Card(
            kind=plan.entry.kind,
            options=fit.options,
            settings=plan.train.model_copy(update={"seeds": (fit.seed,)}),
            seed=fit.seed,
            fold=fit.fold,
            recipe=plan.data.store.info,
            spec=trained.spec,
            whole=trained.whole,
        )
        checkpoint.save(models / f"seed{fit.seed}-fold{fit.fold}", card, cached.weights)
    about = _about(plan, fits)
    points = [(c.fit.seed, c.fit.fold, *point) for c, trained in fits.items() for point in trained.history]
    history = pd.DataFrame(points, columns=["seed", "fold", "phase", "epoch", "name", "value"])
    with writing(results):
        write_table(
            results / files.PREDICTIONS_FILE, pd.concat(_predictions(plan, fits, finals, "test")), about
        )
        write_table(
            results / files.VALIDATION_FILE, pd.concat(_predictions(plan, fits, fits, "valid")), about
        )
        write_table(results / files.HISTORY_FILE, history)
        _write_curves(results / "curves", history)
        if generated := list(_generated(plan, finals)):
            write_table(results / files.GENERATED_LABELS_FILE, pd.concat(generated))
        else:
            write_nothing(results / files.GENERATED_LABELS_FILE)  # DVC needs every output.
        if plan.entry.search:
            write_table(results / files.TRIALS_FILE, *_trials(plan))
        else:
            write_nothing(results / files.TRIALS_FILE)


def _about(plan: Plan, fits: Fits) -> dict[str, Any]:
    first = next(iter(fits)).fit
    chosen = {str(number): fold.chosen for number, fold in enumerate(plan.folds) if fold.chosen}
    trainer = plan.trainer(first.options)
    trainer.prepared = first.prepared
    devices = sorted({trained.device for trained in fits.values()})
    return {
        "kind": plan.entry.kind,
        "options": {name: value for name, value in first.options.items() if name not in plan.folds[0].chosen},
        "chosen": chosen,
        "options_from": plan.entry.options_from,
        "settings": plan.train.model_dump(mode="json"),
        "notes": result_notes(trainer, plan.conditions, devices, plan.bfloat16),
        "unlisted": [condition.name for condition in plan.conditions.unlisted],
    }


def _predictions(plan: Plan, fits: Fits, scoring: Fits, split: Split) -> Iterator[pd.DataFrame]:
    data, task = plan.data, task_of(plan.data.store.info.corpus.target)
    for cached, trained in zip(fits, scoring.values(), strict=True):
        fit, rows = cached.fit, data.store.rows(split, cached.fit.fold)
        for condition, path in plan.folds[fit.fold].fits[cached][split].files.items():
            if not (tested := read_tested(path)):
                raise AffectflowError(f"{fit.name} was removed from the cache meanwhile. Run again.")
            made = trained.spec.labels.columns(tested.outputs)
            yield task.table(
                {
                    "id": data.ids(rows),
                    "seed": fit.seed,
                    "fold": fit.fold,
                    "condition": condition.name,
                    "truth": data.labels(rows),
                    "prediction": made.pop("prediction"),
                    "protocol": condition.protocol,
                    "rate": np.nan if condition.rate is None else condition.rate,
                    "realised_rate": tested.realised_rate,
                    **made,
                }
            )


def _generated(plan: Plan, fits: Fits) -> Iterator[pd.DataFrame]:
    store = plan.data.store
    truth, task = dict(zip(store.ids, store.labels, strict=True)), task_of(store.info.corpus.target)
    for cached, trained in fits.items():
        for modality, (places, outputs) in trained.generated.items():
            if ids := [trained.spec.training_ids[place] for place in places]:
                yield task.table(
                    {
                        "id": ids,
                        "seed": cached.fit.seed,
                        "fold": cached.fit.fold,
                        "modality": modality,
                        "truth": [truth[id_] for id_ in ids],
                        "generated": trained.spec.labels.decode_scores(np.array(outputs)),
                    }
                )


def _trials(plan: Plan) -> tuple[pd.DataFrame, dict[str, Any]]:
    searches = [fold.search for fold in plan.folds if fold.search]
    rows = [
        {"fold": fold, "trial": number, **values}
        | {"score": outcome.score, "chosen": number == search.best, "state": outcome.state}
        | {"epochs_run": len(outcome.curve)}
        for fold, search in enumerate(searches)
        for number, (values, outcome) in enumerate(zip(search.values, search.outcomes, strict=True))
    ]
    table, names = pd.DataFrame(rows), list(plan.entry.search or {})
    for name in names:
        kinds = {type(row[name]) for row in rows} - {type(None)}
        if not (kinds <= {int, float} or kinds in ({str}, {bool})):
            table[name] = [json.dumps(row[name]) for row in rows]
    best = searches[0].outcomes[searches[0].best]
    return table, {
        "options": names,
        "criterion": best.metric,
        "on": searches[0].referee.on,
        "seed": plan.entry.search_seed,
    }


def _write_curves(folder: Path, history: pd.DataFrame) -> None:
    # `Live` would open the git repository, and post to Studio if it found a token. Its writer does neither.
    from dvclive.plots import Metric

    shutil.rmtree(folder, ignore_errors=True)
    for (seed, fold, phase, name), points in history.groupby(["seed", "fold", "phase", "name"]):
        curve = Metric(f"seed{seed}-fold{fold}/{phase}/{name}", str(folder))
        for curve.step, value in zip(points["epoch"], points["value"], strict=True):
            curve.dump(value)
