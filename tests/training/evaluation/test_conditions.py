"""Only conditions that exist are scored, and each once."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from affectflow.errors import AffectflowError
from affectflow.records import MODALITIES
from affectflow.training.evaluation.conditions import Condition
from affectflow.training.evaluation.protocols import Protocols, repeats
from affectflow.training.evaluation.summary import headline
from affectflow.training.fitting import loop
from affectflow.training.predict import predict
from affectflow.training.report import Result, write_report
from affectflow.training.report.comparison import Comparison
from tests.builders.methods import small
from tests.builders.store import make_rows, train_into, write_store

QUICK = {"epochs": 2}


def store_without(folder, *modalities, splits=("train", "valid", "test"), sizes=(24, 8, 20)):
    rows = [row.without(*modalities) if row.split in splits else row for row in make_rows(sizes)]
    return write_store(folder / "store", rows)


def errors(predictions):
    return (predictions.truth - predictions.prediction).abs().groupby(predictions.condition).mean()


def metrics(folder):
    return json.loads((folder / "results/metrics.json").read_text())


def report_tables(folder, store):
    write_report([Result("own", "mine", store.layout.folder, folder / "results")], folder / "report")
    return {path.stem.removeprefix("own-"): pd.read_csv(path) for path in folder.glob("report/tables/*.csv")}


@pytest.mark.parametrize("splits", [("train", "valid", "test"), ("train",), ("test",)], ids="+".join)
def test_a_modality_that_training_or_test_rows_lack_is_in_no_condition_and_no_mean(tmp_path, splits):
    store = store_without(tmp_path, "vision", splits=splits)
    predictions = train_into(tmp_path, store, "late_fusion", QUICK, protocols=["P3"], rates=[0.5])
    mae, written = errors(predictions), metrics(tmp_path)
    assert list(written["mae"]) == predictions.condition.unique().tolist() == ["at", "a", "t", "P3@0.5"]
    assert written["complete"]["mae"]["mean"] == pytest.approx(mae["at"])
    assert written["incomplete"]["mae"]["mean"] == pytest.approx((mae["a"] + mae["t"]) / 2)
    assert set(predictions.groupby("condition").realised_rate.max().drop("at")) == {0.5}
    assert "has vision, so no condition includes it" in written["data_cautions"][0]


def test_sound_alone_is_one_condition_and_its_model_predicts(tmp_path):
    store = store_without(tmp_path, "text", "vision")
    predictions = train_into(tmp_path, store, "self_mm", QUICK).set_index("id")
    assert set(predictions.condition) == {"a"}
    assert "MAE, incomplete" not in headline(tmp_path / "results")
    last = predict(tmp_path / "models", store)[-1]
    assert last.modalities == ("audio",)
    assert last.prediction == pytest.approx(predictions.prediction[last.id], abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "settings", "message"), [("mmin", {}, "at least 2"), ("lmf", {"protocols": ["P3"]}, "P2 and P3")]
)
def test_what_needs_two_modalities_is_refused_where_the_rows_have_one(tmp_path, kind, settings, message):
    with pytest.raises(AffectflowError, match=f"(?s)have no text or vision.*{message}"):
        train_into(tmp_path, store_without(tmp_path, "text", "vision"), kind, **settings)
    assert not (tmp_path / "state/fits").exists()


def test_all_folds_are_scored_under_the_same_conditions(tmp_path):
    rows = [row.without("vision") if row.split == "valid" else row for row in make_rows()]
    swap = {"train": "train", "valid": "test", "test": "valid"}
    folds = [{row.id: row.split for row in rows}, {row.id: swap[row.split] for row in rows}]
    predictions = train_into(tmp_path, write_store(tmp_path / "store", rows, folds=folds), "lmf", QUICK)
    assert predictions.groupby("fold").condition.agg(set).tolist() == [{"at", "a", "t"}] * 2
    assert "No test row in fold 1 has vision" in metrics(tmp_path)["data_cautions"][0]


def test_validation_pools_only_the_conditions_that_its_rows_have(tmp_path, monkeypatch):
    pooled, run = [], loop.run_subsets
    monkeypatch.setattr(loop, "run_subsets", lambda *a, **k: pooled.append(a[2].tolist()) or run(*a, **k))
    train_into(tmp_path, store_without(tmp_path, "vision", splits=["valid"]), "mmin", small("mmin", epochs=1))
    assert pooled[-1] == [[True, False, False], [False, True, False]]


@pytest.mark.parametrize(
    ("lacking", "rates", "scored"),
    [(["vision"], None, [0, 0.1, 0.2, 0.3, 0.4, 0.5]), ([], [0.9, 0.7, 0.6], [0.6, 0.7])],
)
def test_saturated_rates_of_p3_count_once(tmp_path, lacking, rates, scored):
    store = store_without(tmp_path, *lacking)
    predictions = train_into(tmp_path, store, "late_fusion", QUICK, protocols=["P3"], rates=rates)
    assert predictions.rate.dropna().unique().tolist() == scored
    mean = errors(predictions)[[f"P3@{rate:g}" for rate in scored]].mean()
    assert report_tables(tmp_path, store)["P3-mae"]["Mean"].item() == pytest.approx(mean)
    assert "scored once" in (tmp_path / "report/tables/own-P3-mae.md").read_text()


@given(arrays(bool, (9, 3)), st.sampled_from(["P2-single", "P2-multiple", "P3"]))
def test_a_rate_is_left_out_only_if_its_masks_are_another_s(available, protocol):
    protocols = Protocols(0, list("abcdefghi"), MODALITIES, available)
    conditions = [Condition.rated(protocol, n / 10) for n in range(11)]
    masks = {condition: protocols.damage(condition).keep.tobytes() for condition in conditions}
    same = repeats(masks, [available])
    assert all(masks[rate] == masks[first] for rate, first in same.items())
    if protocol != "P3":  # P3's distinct chances may happen to hit the same slots.
        assert len(masks) - len(same) == len(set(masks.values()))


def test_a_rate_that_only_train_under_names_is_not_in_the_protocol_s_mean(tmp_path):
    store = write_store(tmp_path / "store", make_rows())
    settings = {"train_under": "P3@0.35", "protocols": ["P3"], "rates": [0.1, 0.6]}
    found = errors(train_into(tmp_path, store, "late_fusion", QUICK, **settings))
    write_report([Result("own", "mine", tmp_path / "store", tmp_path / "results")], tmp_path / "report")
    table = pd.read_csv(tmp_path / "report/tables/own-P3-mae.csv")
    assert table["Mean"][0] == pytest.approx((found["P3@0.1"] + found["P3@0.6"]) / 2)
    assert "over all rates shown but P3" in (tmp_path / "report/tables/own-P3-mae.md").read_text()


def test_a_sweep_of_train_under_shows_each_model_at_its_own_rate(tmp_path):
    store, variants, expected = store_without(tmp_path, "vision"), [], []
    for name, scored, protocols in (
        ("P2-single@0.30", "P2-single@0.3", ["P1"]),
        ("P3@0.7", "P3@0.7", ["P3"]),
    ):
        folder = tmp_path / name
        predictions = train_into(folder, store, "late_fusion", QUICK, train_under=name, protocols=protocols)
        expected.append(f"{errors(predictions)[scored]:.3f}")
        assert headline(folder / "results")["MAE, own rate"] == expected[-1]
        variants.append(({"train.train_under": name}, [Result("own", "mine", folder, folder / "results")]))
    header, *rows = Comparison(variants).lines()
    assert [row[header.index("Own-rate MAE ↓")] for row in rows if "test" in row] == expected
    assert np.array_equal(predictions.rate.dropna().unique(), [0, 0.1, 0.2, 0.3, 0.4, 0.7])
