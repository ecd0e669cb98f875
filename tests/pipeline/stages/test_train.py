import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from affectflow import products
from affectflow.errors import AffectflowError
from affectflow.options import parse_options
from affectflow.records import MODALITIES, Target
from affectflow.store.parquet import ParquetFile
from affectflow.store.tables import read_table
from affectflow.training.fitting import epoch
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.fitting.pairing import check_pairing
from affectflow.training.methods.late_fusion import LateFusion
from affectflow.training.nn.text_model import TextModel
from affectflow.training.predict import predict
from tests.builders.methods import small
from tests.builders.store import make_rows, train_into, write_store

QUICK = {"epochs": 2}


def notes(folder):
    return ParquetFile(folder / "results/predictions.parquet").about["notes"]


def spy(monkeypatch, owner, name):
    """A list that fills with the arguments of each call."""
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


def test_params_and_units_of_work_import_without_torch():
    code = "import sys, affectflow.pipeline.workspace.methods, affectflow.pipeline.execution.fits.units;"
    code += "print({'torch', 'optuna'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_all_protocols_are_scored_and_agree_with_the_fixed_conditions(score_store, tmp_path):
    predictions = train_into(tmp_path, score_store, "self_mm", QUICK, protocols=["P2", "P3", "P4"])
    assert ",".join(predictions) == "id,seed,fold,condition,truth,prediction,protocol,rate,realised_rate"
    counts = predictions.groupby("protocol").condition.nunique().to_dict()
    # Of 8 test rows, P2 damages 2 at both 0.2 and 0.3.
    assert counts == {"P1": 7, "P2-single": 5, "P2-multiple": 5, "P3": 8, "P4": 10}
    assert predictions.rate.isna().equals(predictions.protocol == "P1")
    table = predictions.pivot(index="id", columns="condition", values="prediction")
    assert all(table[f"{protocol}@0"].equals(table["avt"]) for protocol in counts if protocol != "P1")
    assert (table[["a", "v", "t"]].eq(table["P3@0.7"], axis=0).sum(axis=1) == 1).all()
    assert (table["P2-single@0.5"] != table["avt"]).sum() == 4
    assert (table["P4@0.9"] != table["avt"]).all()
    assert predictions[predictions.condition == "P4@0.5"].realised_rate.iloc[0] == pytest.approx(
        0.5, abs=0.15
    )
    assert "unknown token" in notes(tmp_path)["P4"]
    assert (tmp_path / "results/metrics.json").is_file()


def test_the_text_model_runs_once_for_all_fixed_conditions_and_learns(
    score_store, tmp_path, monkeypatch, text_model
):
    passes = spy(monkeypatch, TextModel, "_packed")
    train_into(tmp_path, score_store, "missmodal", QUICK)
    assert len(passes) == 2 + 2 + 2  # a step and a validation in each epoch, and scoring both parts
    tuned = load_file(tmp_path / "models/seed0-fold0/model.safetensors")
    name = "encoder.layer.0.output.dense.weight"
    assert not torch.equal(
        tuned[f"encoders.text.model.{name}"], load_file(text_model / "model.safetensors")[name]
    )


def test_the_best_epoch_on_validation_is_kept_and_patience_ends_the_run(tmp_path):
    rows = make_rows()
    store = write_store(tmp_path / "store", rows)
    train_into(tmp_path, store, "late_fusion", {"epochs": 200, "patience": 3, "learning_rate": 0.02})
    history = read_table(tmp_path / "results/history.parquet")
    curve = history[history.name == "valid_mae"].set_index("epoch").value
    assert list(history) == ["seed", "fold", "phase", "epoch", "name", "value"]
    assert len(curve) == curve.idxmin() + 3
    served = predict(tmp_path / "models", store)
    assert np.mean([abs(served[n].prediction - rows[n].label) for n in range(24, 32)]) == pytest.approx(
        curve.min(), abs=1e-5
    )
    written = pd.read_csv(tmp_path / "results/curves/metrics/seed0-fold0/train/valid_mae.tsv", sep="\t")
    np.testing.assert_allclose(written.valid_mae, curve)


def test_computing_a_batch_in_parts_changes_no_result(score_store, tmp_path, monkeypatch):
    options = {**QUICK, "dropout": 0.0, "text_dropout": 0.0, "batch_size": 5}
    whole = train_into(tmp_path / "whole", score_store, "late_fusion", options)
    monkeypatch.setattr(LateFusion, "steps_per_pass", 20)
    parts = train_into(tmp_path / "parts", score_store, "late_fusion", options)
    np.testing.assert_allclose(parts.prediction, whole.prediction, atol=1e-4)


def test_the_learning_rate_falls_over_the_second_half(score_store, tmp_path, monkeypatch):
    rates, step = [], torch.optim.Adam.step
    monkeypatch.setattr(
        torch.optim.Adam, "step", lambda self: rates.append(self.param_groups[0]["lr"]) or step(self)
    )
    train_into(tmp_path, score_store, "mmin", small("mmin", epochs=6, learning_rate=0.004))
    assert rates == pytest.approx([0.004, 0.004, 0.004, 0.004, 0.003, 0.002, 0.001])


@pytest.mark.parametrize(
    ("hardware", "precision", "used"),
    [(True, "auto", torch.bfloat16), (False, "auto", torch.float32), (True, "float32", torch.float32)],
)
def test_bfloat16_is_for_training_on_hardware_that_has_it(
    score_store, tmp_path, monkeypatch, hardware, precision, used
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "avx512_bf16": hardware})
    types = []

    def record(module, _, output):
        if type(module).__name__ == "BertIntermediate":
            types.append(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(record):
        train_into(tmp_path, score_store, "self_mm", QUICK, precision=precision)
    assert (types[0], types[-1]) == (used, torch.float32)
    assert ("bfloat16" in notes(tmp_path)["precision"]) == (used == torch.bfloat16)


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="only MKL is replaced")
@pytest.mark.parametrize("route", ["through_numpy", "through_onednn"])
def test_a_cpu_without_bfloat16_trains_the_same_model_faster(score_store, tmp_path, monkeypatch, route):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": route == "through_onednn"})
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    converted = spy(monkeypatch, products, route)
    plain = train_into(tmp_path / "plain", score_store, "self_mm", QUICK)
    assert not converted
    monkeypatch.setattr(products, "LARGE_ABOVE", 0)
    fast = train_into(tmp_path / "fast", score_store, "self_mm", QUICK)
    assert any(steps.requires_grad for steps, *_ in converted)
    np.testing.assert_allclose(fast.prediction, plain.prediction, atol=1e-4)


def test_a_method_that_changes_its_batch_in_place_spoils_no_other_condition(
    score_store, tmp_path, monkeypatch
):
    expected = train_into(tmp_path / "tidy", score_store, "late_fusion", QUICK)
    forward = LateFusion.forward

    def untidy(self, batch):
        outputs = forward(self, batch)
        if not self.training:
            batch["audio"].values.add_(1)
        return outputs

    monkeypatch.setattr(LateFusion, "forward", untidy)
    assert train_into(tmp_path, score_store, "late_fusion", QUICK).equals(expected)


def test_a_misspelt_device_is_refused(score_store, tmp_path, monkeypatch):
    monkeypatch.setenv("AFFECTFLOW_DEVICE", "gpu")
    with pytest.raises(AffectflowError, match="Give cpu, cuda"):
        train_into(tmp_path, score_store, "late_fusion")


def test_modality_dropout_and_fixed_damage_reach_the_training_rows(score_store, tmp_path, monkeypatch):
    lessons = spy(monkeypatch, epoch, "make_lesson")
    train_into(tmp_path / "dropout", score_store, "late_fusion", {**QUICK, "modality_dropout": 1.0})
    first, second = (shown[np.argsort(places)] for _, places, _, shown, *_ in lessons)
    assert (first.sum(1) == 1).all()
    assert (first != second).any()
    lessons.clear()
    train_into(tmp_path / "fixed", score_store, "late_fusion", QUICK, train_under="P2-single@0.5")
    first, second = (shown[np.argsort(places)] for _, places, _, shown, *_ in lessons)
    assert (~first).sum() == 12
    assert (first == second).all()


def test_empty_rows_get_the_prior(tmp_path):
    rows = make_rows()
    rows[-1] = rows[-1].without(*MODALITIES)
    predictions = train_into(tmp_path, write_store(tmp_path / "store", rows), "late_fusion", QUICK)
    median = np.median([row.label for row in rows[:24]])
    np.testing.assert_allclose(predictions[predictions.id == rows[-1].id].prediction, [median] * 7, atol=1e-6)
    assert "empty_rows" in notes(tmp_path)


def test_a_store_with_no_grid_says_so(tmp_path):
    train_into(
        tmp_path, write_store(tmp_path / "store", make_rows(), grid=False), "self_mm", QUICK, protocols=["P4"]
    )
    assert "no text-free grid" in notes(tmp_path)["no_grid"]
    assert "Stored-vector variant" in notes(tmp_path)["P4"]
    assert "stored vectors" in notes(tmp_path)["text"]


def test_scores_on_a_user_s_own_scale_are_learnt_and_reported_on_it(tmp_path):
    rows = [replace(row, label=500 + 100 * row.label) for row in make_rows((96, 16, 32))]
    store = write_store(tmp_path / "store", rows, Target("score"))
    predictions = train_into(tmp_path, store, "self_mm", {"epochs": 8, "accumulation": 1}).query(
        "condition == 'avt'"
    )
    assert (predictions.truth - predictions.prediction).abs().mean() < 80


def test_a_fold_with_no_validation_rows_is_refused(tmp_path):
    with pytest.raises(AffectflowError, match="Fold 0 has no valid rows"):
        train_into(tmp_path, write_store(tmp_path / "store", make_rows((4, 0, 4))), "late_fusion")


def test_a_diverging_run_stops_and_writes_no_result(score_store, tmp_path):
    with pytest.raises(AffectflowError, match="not finite"):
        train_into(tmp_path, score_store, "late_fusion", {"learning_rate": 1e30, "batch_size": 4})
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("kind", "options", "settings", "message"),
    [
        ("selfmm", {}, {}, "Did you mean 'self_mm'"),
        ("tfn", {"epoch": 3}, {}, "Did you mean 'epochs'"),
        ("self_mm", {"batch_size": 0}, {}, "greater than 0"),
        ("tfn", {}, {"protocols": ["P3"]}, "the only stream is text"),
        ("mmin", {}, {}, "needs at least 2"),
    ],
)
def test_an_impossible_pairing_is_refused(kind, options, settings, message):
    with pytest.raises(AffectflowError, match=message):
        check_pairing(kind, options, TrainOptions(**settings), ["text"])


@pytest.mark.parametrize(
    "settings", [{"seeds": [1, 1]}, {"seeds": []}, {"train_under": "P3@2"}, {"rates": [1.5]}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(AffectflowError, match=f"train.{next(iter(settings))}"):
        parse_options(TrainOptions, settings, "train")
