"""`train.refit`: a second model, on the training and validation rows, scores the test rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from affectflow.store.tables import read_table
from affectflow.training.fitting.checkpoint import read_card
from affectflow.training.predict import predict
from tests.builders.fits import Watched, digests
from tests.builders.methods import SMALL
from tests.builders.store import make_rows, write_store

OPTIONS = {"epochs": 12, "learning_rate": 0.02}


def test_a_refit_is_the_model_that_those_rows_and_epochs_give(tmp_path):
    rows = make_rows()
    train = Watched(tmp_path, write_store(tmp_path / "store", rows))
    train(OPTIONS)
    validation, history = (
        read_table(tmp_path / f"results/{name}.parquet") for name in ("validation", "history")
    )
    kept = int(history[history.name == "valid_mae"].set_index("epoch").value.idxmin())
    assert 1 < kept < history.epoch.max()

    tested = train(OPTIONS, refit=True)
    assert train.trained == train.tested == ["seed0-fold0-refit"]
    pd.testing.assert_frame_equal(read_table(tmp_path / "results/validation.parquet"), validation)
    assert read_card(tmp_path / "models/seed0-fold0").spec.training_ids == tuple(row.id for row in rows[:32])
    served = [each.prediction for each in predict(tmp_path / "models", train.store)[32:]]
    np.testing.assert_allclose(tested.query("condition == 'avt'").prediction, served, atol=1e-5)

    # The same rows as an ordinary training part, with the test rows to validate on, pass through that model.
    plain = [
        *(replace(row, split="train") for row in rows[:32]),
        *(replace(row, split="valid") for row in rows[32:]),
    ]
    other = tmp_path / "other"
    Watched(other, write_store(other / "store", [*plain, replace(rows[0], id="last", split="test")]))(
        OPTIONS | {"patience": None}
    )
    curve = (
        read_table(other / "results/history.parquet").query("name == 'valid_mae'").set_index("epoch").value
    )
    assert np.abs(np.subtract(served, [row.label for row in rows[32:]])).mean() == pytest.approx(
        curve[kept], abs=1e-4
    )


@pytest.mark.parametrize("kind", ["self_mm", "mmin"])
def test_no_test_label_reaches_a_refit_of_any_number_of_phases(tmp_path, kind):
    found = []
    for sign in (1, -1):
        rows = [replace(row, label=row.label * sign) if row.split == "test" else row for row in make_rows()]
        folder = tmp_path / str(sign)
        Watched(folder, write_store(folder / "store", rows))(
            {"kind": kind, **SMALL.get(kind, {})}, refit=True
        )
        found.append(digests(folder, "models/*/*.safetensors"))
    assert found[0] == found[1]
