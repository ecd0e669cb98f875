"""Scoring a store's rows with a trained model."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from affectflow.device import pick_device
from affectflow.errors import AffectflowError
from affectflow.records import Modality
from affectflow.store.recipe import FEATURE_TABLE, Recipe, StreamRecipe
from affectflow.store.store import Store
from affectflow.training.batch import Rows
from affectflow.training.data.feed import Feed
from affectflow.training.data.streams import Streams
from affectflow.training.evaluation.passes import run_subsets
from affectflow.training.fitting import checkpoint
from affectflow.training.method import Method
from affectflow.training.tasks.base import Answer
from affectflow.training.tasks.registry import task_of

# These say where an extractor finds its program, weights or input, which differs from machine to machine.
LOCATING_OPTIONS = {"binary", "csv_dir", "model_dir", "revision"}
TABLE_OPTIONS = {"path", "encoding", "columns", "ignore_columns"}


@dataclass(frozen=True)
class Prediction:
    id: str
    prediction: Answer
    probabilities: dict[str, float] | None
    """Of each class or flag."""
    modalities: tuple[Modality, ...]
    """Those that the model was given. With none, the prediction is the training rows' prior."""


def read_recipe(model_dir: Path) -> Recipe:
    """How the features that a model was trained on were made."""
    return next(iter(_cards(model_dir).values())).recipe


def predict(model_dir: Path, store: Store, *, allow: Collection[str] = ()) -> list[Prediction]:
    """Score every row with one seed and fold's model, or with the mean of those in a folder.

    `allow` lists the `module:Class` names that a checkpoint may have imported.
    """
    cards, device = _cards(model_dir), pick_device()
    recipe = next(iter(cards.values())).recipe
    _check_features(recipe, store.info)
    open_source = cache(
        lambda resolution, model, widths: Streams(store, resolution, model, device, dict(widths))
    )
    modalities, task = tuple(recipe.streams), task_of(recipe.corpus.target)
    used = np.zeros((len(store), len(modalities)), bool)
    beliefs = []
    for folder, card in cards.items():
        model = checkpoint.load(folder, card, device, allow)
        source = open_source(card.settings.streams, card.spec.text_model, tuple(card.spec.widths.items()))
        if model.reads_context(model.options):
            source.dialogues.check(card.kind)
        outputs = np.zeros((len(store), card.spec.outputs), np.float32)
        for rows in _scored_together(store, card, model):
            feed = Feed(source, rows, card.spec.normalisers, by_speaker=card.spec.by_speaker)
            outputs[rows] = run_subsets(model, feed, np.ones((1, len(source.modalities)), bool))[0]
            used[rows[:, None], np.isin(modalities, source.modalities)] |= feed.available
        beliefs.append(card.spec.labels.beliefs(outputs))
    return [
        Prediction(
            id_,
            *task.answer(mean),
            tuple(modality for modality, flag in zip(modalities, flags, strict=True) if flag),
        )
        for id_, mean, flags in zip(store.ids, np.mean(beliefs, 0), used, strict=True)
    ]


def _scored_together(store: Store, card: checkpoint.Card, model: Method) -> list[Rows]:
    """A speaker's statistics and a row's context end with its part, as in testing, if the store has parts."""
    together = card.spec.by_speaker or not model.independent_rows
    if not (together and store.layout.folds.exists() and card.fold < len(store.folds)):
        return [np.arange(len(store))]
    parts = np.array([store.folds[card.fold].get(id_, "") for id_ in store.ids])
    return [np.flatnonzero(parts == part) for part in np.unique(parts)]


def _cards(model_dir: Path) -> dict[Path, checkpoint.Card]:
    paths = list(model_dir.glob(checkpoint.CARD_FILE)) or sorted(model_dir.glob(f"*/{checkpoint.CARD_FILE}"))
    if not paths:
        raise AffectflowError(
            f"{model_dir} holds no trained model. Give a folder such as models/mosi/self_mm."
        )
    cards = {path.parent: checkpoint.read_card(path.parent) for path in paths}
    first, *others = cards.values()
    if any(card.recipe != first.recipe for card in others):
        raise AffectflowError(f"The models in {model_dir} were trained on different features or labels.")
    return cards


def _check_features(recipe: Recipe, stored: Recipe) -> None:
    if tuple(stored.streams) != tuple(recipe.streams):
        raise AffectflowError(
            f"The model was trained on {', '.join(recipe.streams)}, "
            f"but the store has {', '.join(stored.streams)}."
        )
    for modality, trained in recipe.streams.items():
        given = stored.streams[modality]
        made = [
            [(p.kind, p.columns, p.backend.get("model"), p.backend.get("revision")) for p in stream.parts]
            for stream in (trained, given)
        ]
        # Spreads come last, so a model that was trained without them reads the columns before.
        if made[0] != made[1] or trained.spread not in ((), given.spread):
            raise AffectflowError(
                f"The store's {modality} features ({given.extractor}) are not of the kind, or from the "
                f"weights, that the model was trained on ({trained.extractor})."
            )
        for then, now in zip(trained.parts, given.parts, strict=True):
            theirs, ours = _deciding(then), _deciding(now)
            for name in sorted(theirs.keys() & ours.keys()):
                if ours[name] != theirs[name]:
                    raise AffectflowError(
                        f"The store's {modality} features were made with {name}: {ours[name]}, "
                        f"but the model's with {name}: {theirs[name]}."
                    )


def _deciding(part: StreamRecipe) -> dict[str, Any]:
    """The options that decide its values. A table's `zeros: auto` counts as what it came to."""
    if part.kind != FEATURE_TABLE:
        return {name: value for name, value in part.options.items() if name not in LOCATING_OPTIONS}
    options = {name: value for name, value in part.options.items() if name not in TABLE_OPTIONS}
    return options | {"zeros": part.backend["zeros"]}
