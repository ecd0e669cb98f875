"""What holds for every method that reads dialogues."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from affectflow.errors import AffectflowError
from affectflow.records import MODALITIES
from affectflow.store.parquet import ParquetFile
from affectflow.store.tables import read_table
from affectflow.training.data import dialogues
from affectflow.training.methods.registry import METHODS
from affectflow.training.predict import predict
from tests.builders.dialogues import DIALOGUE_METHODS, in_dialogues, told_by_the_previous_turn
from tests.builders.fits import Watched, digests, until_done
from tests.builders.methods import Untrained, small
from tests.builders.store import CLASSES, make_rows, train_into, with_gaps, write_store

each_method = pytest.mark.parametrize("kind", DIALOGUE_METHODS)
ROWS = in_dialogues(make_rows((16, 8, 8)))


def outputs(untrained, places, conditions=None):
    return untrained.model(untrained.lesson(*conditions or ["avt"] * len(places), places=places).batch)


def with_steps_of(row, other, modality):
    """Audio and vision, or text, which also cuts the others into other words."""
    swapped = {
        k: s for k, s in other.steps.items() if k[0] == modality or (k[1], modality) == ("words", "text")
    }
    return replace(row, words=other.words if modality == "text" else row.words, steps=row.steps | swapped)


@pytest.fixture(scope="module")
def store(tmp_path_factory, text_model):
    return write_store(tmp_path_factory.mktemp("talks"), ROWS, text_model=text_model)


@each_method
def test_a_row_depends_on_its_dialogue_and_not_on_other_ones_or_the_batch_s_order(kind, store):
    untrained = Untrained(store, kind, **{"attention": True} if kind == "gcnet" else {})
    alone = outputs(untrained, [0, 1, 2])
    torch.testing.assert_close(outputs(untrained, [7, 2, 4, 0, 5, 6, 1])[[3, 6, 1]], alone)
    assert not torch.allclose(outputs(untrained, [0, 1]), alone[:2], rtol=0, atol=1e-7)


@each_method
def test_without_context_every_row_stands_alone(kind, store):
    untrained = Untrained(store, kind, context=False)
    torch.testing.assert_close(
        outputs(untrained, [0, 1, 2]), torch.cat([outputs(untrained, [n]) for n in range(3)])
    )


@each_method
def test_a_neighbour_s_text_counts_only_where_it_is_shown(kind, store, tmp_path):
    rows = [ROWS[0], with_steps_of(ROWS[1], ROWS[20], "text"), *ROWS[2:]]
    first, second = Untrained(store, kind), Untrained(write_store(tmp_path, rows), kind)
    second.train = replace(
        second.train,
        feed=type(first.train.feed)(
            second.train.feed.source, first.train.feed.rows, first.model.spec.normalisers
        ),
    )
    second.model = first.model
    for neighbour, same in (("av", True), ("avt", False)):
        one, other = (outputs(each, [0, 1], ["avt", neighbour])[0] for each in (first, second))
        assert torch.equal(one, other) == same


@each_method
def test_context_never_crosses_parts_in_training_testing_or_predict(kind, tmp_path):
    rows = in_dialogues(with_gaps(make_rows((16, 8, 8))), turns=5)
    strangers, found = make_rows((16, 8, 8), seed=1), {}
    assert rows[15].recording == rows[16].recording and rows[23].recording == rows[24].recording
    for name, changed in (("as is", ()), ("test", range(24, 32)), ("valid", range(16, 24))):
        edited = [
            replace(row, label=other.label, steps=other.steps, words=other.words) if n in changed else row
            for n, (row, other) in enumerate(zip(rows, strangers, strict=True))
        ]
        store = write_store(tmp_path / name / "store", edited)
        options = small(kind, epochs=1, **{"expert_epochs": 1} if kind == "momke" else {})
        found[name] = train_into(tmp_path / name, store, kind, options, protocols=["P3"], rates=[0.4])
        served = {each.id: each.prediction for each in predict(tmp_path / name / "models", store)}
        tested = found[name].query("condition == 'avt'")
        np.testing.assert_allclose(tested.id.map(served), tested.prediction, atol=2e-5)
    assert len({str(digests(tmp_path / name, "models/*/*.safetensors")) for name in found}) == 1
    pd.testing.assert_frame_equal(found["as is"], found["valid"], check_exact=True)
    note = ParquetFile(tmp_path / "test/results/predictions.parquet").about["notes"]["context"]
    assert "later turns included" in note and "so 1 of them lack" in note


def test_under_p3_a_row_s_context_has_its_own_masks(store, tmp_path):
    table = train_into(tmp_path, store, "sdt", small("sdt"), protocols=["P3"], rates=[0.4])
    wide = table.pivot(index="id", columns="condition", values="prediction")
    assert not np.isclose(wide.drop(columns="P3@0.4"), wide[["P3@0.4"]], rtol=0, atol=1e-6).any(1).all()


def test_another_order_or_speaker_is_another_fit_only_for_a_dialogue_method(tmp_path):
    train, seen = Watched(tmp_path, None), []
    turned = [replace(row, position=3 - row.position) for row in ROWS]
    renamed, monologues = (in_dialogues(ROWS, speakers=names) for names in ("yx", "a"))
    for rows in (ROWS, renamed, turned, monologues):
        train.store = write_store(tmp_path / "store", rows)
        for kind in ("gcnet", "lmf"):
            train({"kind": kind, **small(kind, epochs=1)})
            seen.append(bool(train.trained))
    assert seen == [True, True, False, False, True, False, True, False]


def test_an_unknown_order_and_too_long_a_dialogue_are_refused_unless_context_is_off(
    store, tmp_path, monkeypatch
):
    unordered = write_store(tmp_path / "store", [replace(row, position=None) for row in ROWS])
    with pytest.raises(AffectflowError, match=r"order of the rows is not known in talk_0.*context: false"):
        train_into(tmp_path, unordered, "sdt", small("sdt"))
    assert len(train_into(tmp_path, unordered, "sdt", small("sdt", context=False))) == 8 * 7
    monkeypatch.setattr(dialogues, "MOST_TURNS", 3)
    with pytest.raises(AffectflowError, match="has 4 rows, and the limit is 3"):
        train_into(tmp_path, store, "sdt", small("sdt"))


def test_a_dialogue_shows_one_subset_or_shares_a_rate_and_no_row_is_left_empty(store):
    sample, generator = Untrained(store, "gcnet").last_phase().sampler, np.random.default_rng(0)
    drawn = np.array([sample(np.ones((40, 3), bool), generator) for _ in range(600)])
    alike = (drawn == drawn[:, :1]).all((1, 2))
    assert drawn.any(2).all() and len(np.unique(drawn[alike, 0], axis=0)) == 7
    assert alike.mean() == pytest.approx(1 / 2 + 1 / 16, abs=0.06)  # A rate of 0 leaves them alike too.
    only = Untrained(store, "gcnet", train_subset="a").last_phase().sampler
    assert only(np.array([[1, 1, 1], [1, 0, 1]], bool), generator).tolist() == [[0, 1, 0], [1, 0, 1]]
    rated = Untrained(store, "gcnet", train_rate=0.3).last_phase().sampler
    assert rated(np.ones((2000, 3), bool), generator).mean() == pytest.approx(0.7, abs=0.02)


def test_rows_that_train_under_has_damaged_get_no_further_damage(store):
    sample = Untrained(store, "momke", {"train_under": "P3@0.1"}).last_phase().sampler
    assert all(sample(np.ones((9, 3), bool), np.random.default_rng(seed)).all() for seed in range(20))


@pytest.mark.parametrize(("options", "conditions"), [({"train_subset": "a"}, ["a"]), ({}, ["a", "t", "at"])])
def test_a_checkpoint_is_chosen_on_what_it_is_trained_for_as_the_results_show_it(
    tmp_path, options, conditions
):
    rows = [row.without(*MODALITIES) if n in (1, 17) else row for n, row in enumerate(ROWS)]
    store = write_store(tmp_path / "store", rows, modalities=("text", "audio"))
    train_into(tmp_path, store, "gcnet", small("gcnet", **options))
    best = read_table(tmp_path / "results/history.parquet").query("name == 'valid_mae'").value.min()
    valid = read_table(tmp_path / "results/validation.parquet")
    valid = valid[valid.condition.isin(conditions) & (valid.id != rows[17].id)]
    assert (valid.truth - valid.prediction).abs().mean() == pytest.approx(best, abs=1e-5)
    with pytest.raises(AffectflowError, match="'av', but the training rows have only text and audio"):
        train_into(tmp_path, store, "gcnet", small("gcnet", train_subset="av"))


def test_a_text_model_is_tuned_first_then_frozen_and_a_killed_fit_ends_the_same(store, tmp_path, epochs):
    options = {"kind": "sdt", **small("sdt", fine_tune=True, text_epochs=1, text_learning_rate=0.01)}
    tested = Watched(tmp_path / "whole", store)(options)
    assert epochs == [("text", 1), ("train", 1), ("train", 2)]
    epochs.fragile, epochs.has_run = True, False
    pd.testing.assert_frame_equal(
        until_done(Watched(tmp_path / "killed", store), options), tested, check_exact=True
    )

    untrained = Untrained(store, "sdt", fine_tune=True)
    text, batch, phases = untrained.model.text, untrained.batch("avt", "a", "t"), untrained.model.phases()
    assert any(
        n.startswith("text.")
        for n in untrained.reached_by(next(phases).updates[0].losses(untrained.lesson("t"))["task"])
    )
    loss = next(phases).updates[0].losses(untrained.lesson("t"))["task"]
    assert not any(name.startswith("text") for name in untrained.reached_by(loss))
    torch.testing.assert_close(text.train().frozen(batch), text.eval()(batch), atol=1e-5, rtol=0)


def accuracy_after_a_first_turn(folder, kind, options):
    rows = told_by_the_previous_turn((480, 80, 240), clock=kind not in ("gcnet", "sdt"))
    table = train_into(folder, write_store(folder / "store", rows, CLASSES, ("text", "audio")), kind, options)
    later = table[table.id.isin([row.id for row in rows if row.position]) & (table.condition == "at")]
    return (later.truth == later.prediction).mean()


QUICK = {"epochs": 30, "batch_size": 12, "learning_rate": 0.003, "dropout": 0.0, "width": 16}


@each_method
def test_a_label_that_only_the_previous_turn_gives_away_is_learnt(kind, tmp_path):
    """MoMKE has no positions, so its turns also show their place."""
    own = {"momke": {"layers": 1, "expert_epochs": 10}, "sdt": {"width": 32}}.get(kind, {})
    assert accuracy_after_a_first_turn(tmp_path, kind, QUICK | own) > 0.9


@pytest.mark.long
@pytest.mark.parametrize("kind", list(METHODS))
def test_no_method_learns_it_without_context(kind, tmp_path, text_model):
    options = QUICK | {"context": False} if kind in DIALOGUE_METHODS else small(kind, epochs=8)
    options |= {"anchor_model": str(text_model)} if kind == "mran" else {}
    assert accuracy_after_a_first_turn(tmp_path, kind, options) < 0.45
