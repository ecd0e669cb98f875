"""A fit is trained again only if something that decides it has changed."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.fits import code
from affectflow.pipeline.stages import train as stage
from affectflow.store.aligned import Steps
from affectflow.store.tables import read_table
from affectflow.training.evaluation import testing
from affectflow.training.method import Method, by_corpus
from affectflow.training.methods.late_fusion import LateFusion
from affectflow.training.predict import predict
from tests.builders.fits import Watched, digests, two_folds
from tests.builders.store import CLASSES, make_rows, run_here, write_store

FIRST = ["seed0-fold0"]
TRAINING, VALIDATION, TEST = 3, 25, 35  # a row of each part


@pytest.fixture
def train(tmp_path):
    return Watched(tmp_path, write_store(tmp_path / "store", make_rows()))


def shifted(row, stream):
    steps = row.steps[stream]
    return replace(row, steps=row.steps | {stream: Steps(steps.values + steps.valid[:, None], steps.valid)})


def test_a_new_seed_trains_only_itself_and_a_new_protocol_only_tests(tmp_path):
    train = Watched(tmp_path, two_folds(tmp_path / "store"))
    first = train(seeds=[4])
    both = train(seeds=[3, 4])
    assert sorted(train.trained) == sorted(train.tested) == ["seed3-fold0", "seed3-fold1"]
    pd.testing.assert_frame_equal(both[both.seed == 4].reset_index(drop=True), first, check_exact=True)
    assert both[both.condition == "avt"].groupby(["seed", "fold"]).prediction.sum().nunique() == 4
    added = train(seeds=[3, 4], protocols=["P3", "P4"])
    assert (train.trained, len(train.tested)) == ([], 4)
    fresh = Watched(tmp_path / "fresh", train.store)(seeds=[3, 4], protocols=["P3", "P4"])
    pd.testing.assert_frame_equal(added, fresh, check_exact=True)
    pd.testing.assert_frame_equal(train(seeds=[4]), first, check_exact=True)
    assert train.trained == train.tested == []


def test_an_option_counts_by_its_value_however_it_is_written(train):
    train()
    before = digests(train.folder, "[mr]*/**/*")
    train({"dropout": 0.3})
    assert train.trained == FIRST
    train({"dropout": 0.2, "learning_rate": 0.001, "weight_decay": 0, "text_dropout": None})
    assert train.trained == train.tested == []
    assert digests(train.folder, "[mr]*/**/*") == before


@pytest.mark.parametrize(
    ("row", "change", "trains", "tests"),
    [
        (TRAINING, lambda row: shifted(row, ("audio", "words")), True, True),
        (VALIDATION, lambda row: shifted(row, ("vision", "grid")), True, True),
        (TRAINING, lambda row: replace(row, label=0.125), True, True),
        (VALIDATION, lambda row: replace(row, label=0.125), True, True),
        (TRAINING, lambda row: replace(row, split="valid"), True, True),
        (TRAINING, lambda row: row.without("vision"), True, True),
        (TRAINING, lambda row: shifted(row, ("audio", "frames")), False, False),
        (TRAINING, lambda row: replace(row, words=("it",) * len(row.words)), False, False),
        (TEST, lambda row: shifted(row, ("text", "words")), False, True),
        (TEST, lambda row: replace(row, id="renamed"), False, True),
        (TEST, lambda row: replace(row, label=0.125), False, False),
    ],
)
def test_a_key_holds_the_values_that_a_step_reads_and_no_others(train, row, change, trains, tests):
    train()
    rows = make_rows()
    rows[row] = change(rows[row])
    train.store = write_store(train.folder / "elsewhere", rows)
    found = train()
    assert (train.trained, train.tested) == (FIRST * trains, FIRST * tests)
    pd.testing.assert_frame_equal(found, Watched(train.folder / "fresh", train.store)(), check_exact=True)


def test_a_fine_tuned_fit_follows_the_words_and_the_layer_and_not_the_stored_vectors(tmp_path, text_model):
    def trains(rows, **text_options):
        train.store = write_store(tmp_path / "store", rows, text_model=text_model, text_options=text_options)
        train({"kind": "self_mm"})
        return bool(train.trained)

    train, rows = Watched(tmp_path, None), make_rows()
    assert trains(rows)
    assert not trains([shifted(row, ("text", "words")) for row in rows])
    assert trains(rows, layer=1)
    assert trains([replace(row, words=row.words[::-1]) for row in rows])


@pytest.mark.parametrize(
    ("kind", "library", "trains"),
    [
        ("late_fusion", "transformers", False),
        ("late_fusion", "torch", True),
        ("self_mm", "transformers", True),
    ],
)
def test_only_libraries_that_decide_the_values_count(
    score_store, tmp_path, monkeypatch, kind, library, trains
):
    train, real = Watched(tmp_path, score_store), code.library_versions
    train({"kind": kind})
    upgraded = lambda names: {n: "99" if n == library else v for n, v in real(names).items()}  # noqa: E731
    monkeypatch.setattr(code, "library_versions", upgraded)
    train({"kind": kind})
    assert train.trained == FIRST * trains


@pytest.mark.parametrize(
    ("owner", "name", "trains"),
    [(LateFusion, "version", True), (Method, "version", True), (testing, "VERSION", False)],
)
def test_a_new_version_repeats_its_own_step(train, monkeypatch, owner, name, trains):
    train()
    monkeypatch.setattr(owner, name, 99)
    train()
    assert (train.trained, train.tested) == (FIRST * trains, FIRST)


def test_a_new_option_at_its_default_trains_nothing_and_a_new_default_does(train, monkeypatch):
    def release(**defaults):
        members = {"__module__": LateFusion.__module__, "__annotations__": dict.fromkeys(defaults, float)}
        monkeypatch.setattr(LateFusion, "Options", type("Options", (LateFusion.Options,), members | defaults))
        train()
        return train.trained

    train()
    assert release(novelty=1.0, by_reader=by_corpus(2.0, mosei=3.0)) == []
    assert release(dropout=0.4) == FIRST


def test_the_precision_in_effect_counts_and_not_its_name(train, monkeypatch):
    monkeypatch.setattr(stage, "has_bfloat16", lambda: False)
    train(precision="auto")
    train(precision="float32")
    assert train.trained == []
    monkeypatch.setattr(stage, "has_bfloat16", lambda: True)
    train(precision="auto")
    assert train.trained == FIRST


@pytest.mark.parametrize(
    ("pattern", "trains"), [("model.safetensors", True), ("fit.json", True), ("*.npz", False)]
)
def test_a_damaged_file_in_the_cache_is_made_again(train, pattern, trains):
    expected = train()
    file = next(train.folder.glob(f"state/fits/*/{pattern}"))
    content = bytearray(file.read_bytes())
    content[len(content) // 4 if trains else 200] ^= 1
    file.write_bytes(content)
    pd.testing.assert_frame_equal(train(), expected, check_exact=True)
    assert train.trained + train.tested == FIRST


def test_a_store_that_changes_under_a_fit_leaves_nothing_in_the_cache(train):
    def edit_first(work, units, finished):
        write_store(train.folder / "store", [replace(row, label=-row.label) for row in make_rows()])
        run_here(work, units, finished)

    with pytest.raises(AffectflowError, match="The store changed"):
        train(runner=edit_first)
    assert not list(train.folder.glob("state/fits/*/fit.json"))


def test_validation_rows_are_scored_in_float32_and_in_every_condition(tmp_path, text_model, monkeypatch):
    monkeypatch.setattr(stage, "has_bfloat16", lambda: True)
    rows = make_rows(target=CLASSES)
    store = write_store(tmp_path / "store", rows, CLASSES, text_model=text_model)
    tested = Watched(tmp_path, store)({"kind": "self_mm"}, protocols=["P3", "P4"], rates=[0.3])
    validation = read_table(tmp_path / "results/validation.parquet")
    assert list(validation) == list(tested)
    assert validation.condition.unique().tolist() == tested.condition.unique().tolist()
    complete, served = validation[validation.condition == "avt"], predict(tmp_path / "models", store)[24:32]
    assert list(zip(complete.id, complete.truth, strict=True)) == [(row.id, row.label) for row in rows[24:32]]
    expected = [list(answer.probabilities.values()) for answer in served]
    np.testing.assert_allclose(np.stack(complete.probabilities), expected, atol=1e-5)
    written = json.loads((tmp_path / "results/metrics.json").read_text())["validation"]
    assert written["complete"]["wa"]["mean"] == (complete.truth == complete.prediction).mean()


def test_a_method_whose_rows_depend_on_each_other_gets_a_pass_of_its_own_in_each_condition(
    train, monkeypatch
):
    def share_with_audio(self, batch):
        return self.head[0].bias[0] * 0 + batch["audio"].present.float().mean().expand(len(batch.present), 1)

    monkeypatch.setattr(LateFusion, "forward", share_with_audio)
    monkeypatch.setattr(LateFusion, "independent_rows", False)
    monkeypatch.setattr(LateFusion, "steps_per_pass", 10)
    found = train(protocols=["P3"], rates=[0.4]).query("protocol == 'P3'").prediction
    assert found.nunique() == 1
    assert 0 < found.iloc[0] < 1
