"""A small store and made-up results on it, with no training."""

import numpy as np
import pandas as pd

from affectflow.records import MODALITIES, Column, Target, Utterance, Word
from affectflow.store.aligned import AlignedRow, Steps, write_aligned
from affectflow.store.layout import Layout
from affectflow.store.recipe import CorpusRecipe, Recipe, StreamRecipe
from affectflow.store.store import Store
from affectflow.store.tables import write_folds, write_nothing, write_problems, write_table
from affectflow.training.evaluation.summary import write_metrics
from affectflow.training.report import Result

SENTIMENT = Target("score", bounds=(-3.0, 3.0))
EMOTION = Target("emotion", ("angry", "happy", "neutral", "sad"))
SUBSETS = ("avt", "av", "at", "vt", "a", "v", "t")
HOSTILE = (
    '<img src="x" onerror="document.title=1"><script>document.title=1</script>',
    r"\input{x} $\frac{$ 50% & a_b #1 ^~",
    "=1+1",
    "[a](b) | **c** `d`\nnext \x07",
)


def build_store(
    folder,
    target=SENTIMENT,
    rows=60,
    folds=1,
    speakers=20,
    problems=(),
    cells=None,
    modalities=MODALITIES,
    **about,
):
    """Row `u<i>` has speaker `i % speakers`. One fold tests half the speakers; several test all in turn.

    `cells` gives some rows a transcript and a fit. Every tenth row has no face.
    """
    random, layout = np.random.default_rng(0), Layout(folder)
    labels = random.choice(target.classes, rows) if target.classes else random.integers(-15, 16, rows) / 5
    streams = {
        name: StreamRecipe(
            extractor=f"my_{name}", kind=name, options={"model": str(folder)}, columns=(Column("x"),)
        )
        for name in modalities
    }
    info = Recipe(
        corpus=CorpusRecipe(reader="table", target=target, **about), streams=streams, grid_step=None
    )
    aligned = []
    for row, label in enumerate(labels.tolist()):
        text, fit = (cells or {}).get(f"u{row}", ("so good", 0.9))
        utterance = Utterance(f"u{row}", label, text, speaker=f"s{row % speakers}", recording=f"r{row // 2}")
        steps = {
            name: Steps(np.zeros((2, 1), np.float32), np.full(2, name != "vision" or row % 10 > 0))
            for name in modalities
        }
        aligned.append(AlignedRow(utterance, None, 1, [Word("so", 0, 1, 1)] * 2, "hmm", fit, steps, {}))
    write_aligned(layout.aligned, info, aligned)
    parts = max(folds, 2)
    write_folds(
        layout.folds,
        [
            {
                f"u{row}": "test" if row % speakers % parts == fold else ("train", "valid")[row % 3 == 0]
                for row in range(rows)
            }
            for fold in range(folds)
        ],
    )
    write_problems(layout.problems, problems)
    return Store(folder)


def made_up_predictions(store, noise, seeds=(0,), subsets=SUBSETS, rates=None, rng_seed=0, part="test"):
    """Predictions that get worse with `noise` and with what is missing. `rates` is by protocol."""
    random, classes = np.random.default_rng(rng_seed), store.info.corpus.target.classes
    conditions = [(name, "P1", None, 1 - len(name) / 3) for name in subsets] + [
        (f"{protocol}@{rate:g}", protocol, rate, min(rate, 2 / 3) if protocol == "P3" else rate)
        for protocol, values in (rates or {}).items()
        for rate in values
    ]
    ids, labels, parts = np.array(store.ids), np.array(store.column("label")), []
    for fold in range(len(store.folds)):
        rows = store.rows(part, fold)
        for seed in seeds:
            for name, protocol, rate, realised in conditions:
                truth, level = labels[rows], noise * (1 + realised)
                if classes:
                    guess = np.where(
                        random.random(len(rows)) < level / 3, random.choice(classes, len(rows)), truth
                    )
                else:
                    guess = truth + random.normal(0, level, len(rows))
                columns = {"id": ids[rows], "seed": seed, "fold": fold, "condition": name, "truth": truth}
                rate = np.nan if rate is None else rate
                more = {"prediction": guess, "protocol": protocol, "rate": rate, "realised_rate": realised}
                parts.append(pd.DataFrame(columns | more))
    return pd.concat(parts, ignore_index=True)


def build_run(
    folder,
    store,
    method,
    predictions,
    notes=None,
    phases=(),
    terms=("task",),
    generated=False,
    validation=None,
    **more,
):
    """Write a result's files under `folder`. It has a history only if it has `phases`.

    Unless `validation` is given, the predictions stand for it too. `more` goes into their metadata.
    """
    about = {"kind": "made_up", "options": {"width": 8}, "settings": {"epochs": 6}, "notes": notes or {}}
    write_table(folder / "predictions.parquet", predictions, about | more)
    write_table(
        folder / "validation.parquet", predictions if validation is None else validation, about | more
    )
    write_nothing(folder / "trials.parquet")
    write_metrics(folder, store.info.corpus.target)
    random = np.random.default_rng(0)
    fits = predictions[["seed", "fold"]].drop_duplicates().to_numpy().tolist()
    history = [
        (seed, fold, phase, epoch, name, (1 + at) / epoch + random.normal(0, 0.03))
        for seed, fold in fits
        for phase in phases
        for epoch in range(1, 7)
        for at, name in enumerate([*terms, "train_loss", "valid_mae"])
    ]
    if history:
        columns = ["seed", "fold", "phase", "epoch", "name", "value"]
        write_table(folder / "history.parquet", pd.DataFrame(history, columns=columns))
    if generated:
        classes = store.info.corpus.target.classes
        rows = [
            (id_, 0, 0, modality, label, (classes[0] if shift == 1 else label) if classes else label + shift)
            for modality, shift in zip(MODALITIES, (0.1, -0.5, 1.0), strict=True)
            for id_, label in zip(store.ids, store.column("label"), strict=True)
        ]
        columns = ["id", "seed", "fold", "modality", "truth", "generated"]
        write_table(folder / "generated_labels.parquet", pd.DataFrame(rows, columns=columns))
    return Result(store.layout.folder.name, method, store.layout.folder, folder)


def build_searched(folder, store, method, values, scores, criterion="mae", **more):
    """A result with a search. `values` has each option's value by trial, and `scores` is [fold][trial].

    A trial with no score was stopped. Each fold chooses its lowest MAE or loss, or else its highest score.
    """
    folds, chosen, higher = [], {}, criterion not in ("mae", "loss")
    for fold, own in enumerate(np.array(scores, float)):
        best = int(np.nanargmax(own if higher else -own))
        chosen[str(fold)] = {option: tried[best] for option, tried in values.items()}
        trials = np.arange(len(own))
        ends = {"chosen": trials == best, "state": np.where(np.isnan(own), "stopped", "finished")}
        folds.append(pd.DataFrame({"fold": fold, "trial": trials, **values, "score": own, **ends}))
    about = {"options": list(values), "criterion": criterion, "higher_is_better": higher}
    result = build_run(folder, store, method, made_up_predictions(store, 1.0), chosen=chosen, **more)
    write_table(folder / "trials.parquet", pd.concat(folds), about | {"on": "complete", "seed": 0})
    return result
