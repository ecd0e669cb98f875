"""Every method of single rows, with its defaults, where each modality is a noisy view of the label."""

import time

import numpy as np
import pytest

from affectflow.training.methods.registry import METHODS
from tests.builders.dialogues import DIALOGUE_METHODS
from tests.builders.store import make_rows, train_into, write_store

FOR_MISSING_MODALITIES = ("robust", "mmin", "if_mmin", "tate", "emmr", "ctfn", "missmodal", "mran")
RUNS = [
    *((kind, {}) for kind in METHODS if kind not in DIALOGUE_METHODS),
    ("late_fusion", {"modality_dropout": 0.5}),
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return write_store(tmp_path_factory.mktemp("store"), make_rows((384, 64, 256), longest=4))


@pytest.mark.long
@pytest.mark.parametrize(("kind", "options"), RUNS, ids=[" ".join([kind, *more]) for kind, more in RUNS])
def test_the_method_learns(store, tmp_path, kind, options):
    started = time.process_time()
    predictions = train_into(tmp_path, store, kind, options)
    errors = (
        (predictions.truth - predictions.prediction).abs().groupby(predictions.condition, sort=False).mean()
    )
    incomplete = errors.drop("avt")
    cells = [f"{error:.2f}" for error in (*errors, incomplete.mean())]
    print(f"\n| {kind} {options or ''} | {' | '.join(cells)} | {time.process_time() - started:.0f} |")

    guessing = np.abs(predictions.truth - predictions.truth.median()).mean()
    assert errors["avt"] < 0.5 * guessing
    if kind in FOR_MISSING_MODALITIES:
        assert incomplete.max() < 0.6 * guessing
