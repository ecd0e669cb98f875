"""Each fold chooses its options on its own validation rows, and no trial meets a test row."""

import json
import math
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from affectflow.errors import AffectflowError
from affectflow.options import parse_options
from affectflow.pipeline.execution.fits import fitter
from affectflow.pipeline.workspace.methods import check_method
from affectflow.pipeline.workspace.params import Params
from affectflow.store.parquet import ParquetFile
from affectflow.store.tables import read_table
from affectflow.training.evaluation.conditions import FIXED_ORDER
from affectflow.training.fitting.entry import MethodEntry
from affectflow.training.fitting.search import Outcome, Referee, Search
from affectflow.training.methods.lmf import LMF
from tests.builders.fits import Watched, digests, two_folds
from tests.builders.store import CLASSES, make_rows, write_store

RATES = {"low": 1e-6, "high": 0.03, "log": True}
SEARCH = {"kind": "lmf", "epochs": 6, "search": {"learning_rate": RATES, "rank": [2, 4, 8]}, "trials": 6}


def trials(train):
    return read_table(train.folder / "results/trials.parquet")


def card(train, fit):
    return json.loads((train.folder / "models" / fit / "model.json").read_text())


def validation_mae(train, conditions):
    table = read_table(train.folder / "results/validation.parquet").query("seed == 0")
    table = table[table.condition.isin(conditions)]
    return (table.truth - table.prediction).abs().groupby(table.fold).mean().tolist()


def test_each_fold_takes_its_best_trial_and_only_that_meets_test_rows(tmp_path, monkeypatch):
    met, real = [], fitter.run_tests
    monkeypatch.setattr(
        fitter, "run_tests", lambda model, *rest: met.append(model.options) or real(model, *rest)
    )
    train = Watched(tmp_path, two_folds(tmp_path / "store"))
    train(SEARCH, seeds=[0, 1])
    table = trials(train)
    assert list(table)[:6] == ["fold", "trial", "learning_rate", "rank", "score", "chosen"]
    assert table.trial.tolist() == [*range(6)] * 2
    assert table.learning_rate.between(1e-6, 0.03).all() and set(table["rank"]) <= {2, 4, 8}
    chosen = table[table.chosen]
    assert chosen.score.tolist() == table.groupby("fold").score.min().tolist()
    assert chosen.score.tolist() == pytest.approx(validation_mae(train, ["avt"]), abs=1e-6)
    for fold, rate in zip(chosen.fold, chosen.learning_rate, strict=True):
        assert card(train, f"seed1-fold{fold}")["options"]["learning_rate"] == rate
    assert {options.learning_rate for options in met} == set(chosen.learning_rate)
    assert len(train.trained) == 12 + 2  # The chosen trial is the fit of seed 0.
    about = ParquetFile(tmp_path / "results/predictions.parquet").about
    assert "rank" not in about["options"] and about["chosen"]["1"]["rank"] == chosen["rank"].iloc[1]


def test_negating_every_test_label_changes_no_trial_no_choice_and_no_weight(tmp_path):
    found = []
    for sign in (1, -1):
        rows = [replace(row, label=sign * row.label) if row.split == "test" else row for row in make_rows()]
        folder = tmp_path / str(sign)
        tested = Watched(folder, write_store(folder / "store", rows))(SEARCH, seeds=[0, 1])
        files = digests(folder, "models/*/*") | digests(folder, "results/[tvh]*.parquet")
        found.append((files, tested.prediction.tolist(), (sign * tested.truth).tolist()))
    assert found[0] == found[1]


def test_more_trials_or_seeds_keep_the_finished_ones_and_hopeless_ones_stop_early(tmp_path):
    train = Watched(tmp_path, write_store(tmp_path / "store", make_rows()))
    train(SEARCH)
    before = trials(train).drop(columns="chosen")
    train(SEARCH | {"trials": 14})
    assert train.trained == [f"fold0-trial{number}" for number in range(6, 14)]
    table = trials(train)
    pd.testing.assert_frame_equal(table.drop(columns="chosen")[:6], before, check_exact=True)
    stopped = table[table.state == "stopped"]
    assert len(stopped) and (stopped.epochs_run < 6).any() and stopped.score.isna().all()
    assert stopped.learning_rate.max() < table[table.chosen].learning_rate.item()
    (fresh := Watched(tmp_path / "fresh", train.store))(SEARCH | {"trials": 14})
    pd.testing.assert_frame_equal(trials(fresh), table, check_exact=True)
    train(SEARCH | {"trials": 14}, seeds=[7, 0])
    assert train.trained == ["seed7-fold0"]


def test_all_trials_are_judged_alike_though_their_own_validation_differs(tmp_path):
    train = Watched(tmp_path, write_store(tmp_path / "store", make_rows()))
    train({"search": {"modality_dropout": [0.0, 0.5]}})
    for _, trial in trials(train).iterrows():
        train({"modality_dropout": trial.modality_dropout})
        assert [trial.score] == pytest.approx(validation_mae(train, FIXED_ORDER))
        assert train.trained == []


def test_with_classes_the_highest_value_of_the_entry_s_criterion_wins(tmp_path):
    train = Watched(tmp_path, write_store(tmp_path / "store", make_rows((24, 30, 8), CLASSES), CLASSES))
    train({"criterion": "wa", "search": {"learning_rate": [1e-7, 0.02], "criterion": ["loss", "ua"]}})
    table, scored = (
        trials(train),
        read_table(tmp_path / "results/validation.parquet").query("condition == 'avt'"),
    )
    assert table[table.chosen].score.item() == table.score.max() == (scored.truth == scored.prediction).mean()
    assert table.score.min() < table.score.max()


def test_a_trial_that_diverges_costs_only_itself(tmp_path):
    train = Watched(tmp_path, write_store(tmp_path / "store", make_rows()))
    train({"batch_size": 4, "search": {"learning_rate": [1e30, 0.01]}})
    assert dict(zip(trials(train).learning_rate, trials(train).state, strict=True)) == {
        1e30: "diverged",
        0.01: "finished",
    }
    with pytest.raises(AffectflowError, match="Every trial of 'mine' diverged"):
        train({"batch_size": 4, "search": {"learning_rate": [1e30]}})


def test_another_entry_reuses_each_fold_s_choice_and_may_replace_a_part(tmp_path):
    train = Watched(tmp_path, two_folds(tmp_path / "store"))
    train(SEARCH)
    chosen = trials(train).query("chosen")
    train(entries={"mine": SEARCH, "less": {"kind": "lmf", "options_from": "mine", "rank": 1}})
    assert sorted(train.trained) == ["seed0-fold0", "seed0-fold1"]
    for fold, rate in zip(chosen.fold, chosen.learning_rate, strict=True):
        options = card(train, f"seed0-fold{fold}")["options"]
        assert (options["learning_rate"], options["rank"], options["epochs"]) == (rate, 1, 6)
    assert trials(train).empty


def test_an_earlier_choice_does_not_decide_how_a_fold_s_trials_are_judged(tmp_path):
    train = Watched(tmp_path, two_folds(tmp_path / "store"))
    first = {"kind": "lmf", "epochs": 2, "search": {"modality_dropout": [0.0]}}
    train(
        entries={"first": first, "mine": {"kind": "lmf", "options_from": "first", "search": {"rank": [1, 2]}}}
    )
    assert trials(train).query("chosen").score.tolist() == pytest.approx(validation_mae(train, FIXED_ORDER))


def test_workers_are_planned_for_fine_tuning_if_any_trial_does_it(score_store, tmp_path):
    def stop(work, *_):
        raise KeyboardInterrupt(work.needs.threads)

    with pytest.raises(KeyboardInterrupt, match="4"):
        Watched(tmp_path, score_store)({"kind": "misa", "search": {"fine_tune": [False, True]}}, runner=stop)


def asked(space, count, seed=0):
    search = Search(
        MethodEntry(kind="lmf", search=space, trials=count, search_seed=seed),
        LMF.Options,
        {},
        Referee("", "all"),
    )
    for numbers, _ in search.rounds():
        for number in numbers:
            value = math.sin(sum(search.values[number].values()))
            search.tell(Outcome("finished", (value,), (value,), value))
    return search.values


@settings(max_examples=8)
@given(st.integers(1, 20), st.integers(0, 99))
def test_no_combination_is_tried_twice_and_a_longer_search_begins_alike(count, seed):
    space = {"rank": {"low": 1, "high": 4}, "dropout": {"low": 0.1, "high": 0.4, "step": 0.1}}
    longest = asked(space, 50, seed)
    assert sorted((each["rank"], each["dropout"]) for each in longest) == [
        (r, d / 10) for r in range(1, 5) for d in range(1, 5)
    ]
    assert asked(space, count, seed) == longest[:count]


def test_whole_bounds_of_a_real_option_give_real_values_and_the_seed_decides_them():
    space = {"weight_decay": {"low": 0, "high": 1}}
    assert all(0 < each["weight_decay"] < 1 for each in asked(space, 4))
    assert asked(space, 4) == asked(space, 4) != asked(space, 4, seed=1)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"search": {"rnak": [2]}}, "methods.mine.rnak: unknown key. Did you mean 'rank'"),
        ({"search": {"rank": [2, 0]}}, "rank: Input should be greater than 0"),
        ({"search": {"rank": {"low": 1, "high": 2.5}}}, "rank: .*integer"),
        ({"search": {"dropout": {"low": 0, "high": 1}}}, "dropout: .*less than 1"),
        ({"search": {"rank": 4}}, "search.rank: give a list of values"),
        ({"search": {"rank": []}}, "give a list of values"),
        ({"search": {"rank": [2, 2]}}, "listed twice"),
        ({"search": {"dropout": {"low": 0.5, "high": 0.1}}}, "`low` must be less"),
        ({"search": {"dropout": {"low": 0, "high": 0.1, "log": True}}}, "must be above 0"),
        ({"search": {"dropout": {"min": 0, "max": 0.1}}}, "low: this key is required"),
        ({"search": {"patience": [2], "rank": [2]}, "trials": 5000}, "less than or equal to 1000"),
        ({"search": {"dropout": {"low": 0, "high": 0.5, "step": 0.2}}}, "`step` must lead"),
        ({"kind": "mult", "search": {"width": {"low": 8, "high": 64}}}, "Give a list, or another `step`"),
        ({"kind": "tate", "search": {"missing_rate": [0.0, 0.4]}}, "train_under decides `missing_rate`"),
        ({"trials": 5}, "`trials` needs a `search`"),
        ({"options_from": "ohter"}, "Did you mean 'other'"),
        ({"options_from": "mine"}, "leads back"),
        ({"options_from": "other"}, "is a tfn, and not a lmf"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_any_work(entry, message):
    params = {
        "corpora": {"own": {"reader": "table"}},
        "streams": {"text": "a", "audio": "a", "vision": "a"},
        "extractors": {"a": {}},
        "timing": {},
        "train": {"train_under": "P3@0.2"},
        "methods": {"mine": {"kind": "lmf", **entry}, "other": {"kind": "tfn"}},
    }
    with pytest.raises(AffectflowError, match=message):
        check_method(parse_options(Params, params, ""), "mine")
