import json
from xml.etree import ElementTree

import pandas as pd
import pytest

from affectflow.training.report import Result, write_report
from tests.builders.results import (
    EMOTION,
    HOSTILE,
    build_run,
    build_searched,
    build_store,
    made_up_predictions,
)
from tests.builders.store import CLASSES, make_rows, train_entries, write_store

VALUES = {"learning_rate": [0.0001234, 0.001, 0.01, 0.003], "rank": [2, 4, 8, 4], "name": list(HOSTILE)}
SCORES = [[0.7, 0.9, None, 0.8], [0.9, None, None, 0.6]]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    store = build_store(folder / "films", folds=2)
    chosen, predictions = {"1": {"rank": 4}, "0": {"rank": 2}}, made_up_predictions(store, 1.0)
    results = [
        build_searched(folder / "tuned", store, "tuned", VALUES, SCORES),
        build_run(folder / "reuser", store, "reuser", predictions, chosen=chosen, options_from="tuned"),
        build_run(folder / "plain", store, "plain", predictions, chosen={}, options_from="other"),
        build_searched(folder / "both", store, "both", {"depth": [1, 2, 3, 4]}, SCORES, options_from="tuned"),
    ]
    return write_report(results, folder / "report").parent


def test_each_fold_shows_its_chosen_values_and_how_its_trials_ended(report):
    chosen = pd.read_csv(report / "tables/films-chosen-tuned.csv")
    columns = ["Fold", "Trial", "learning_rate", "rank", "Validation MAE", "Finished", "Stopped"]
    assert chosen[columns].to_numpy().tolist() == [
        [0, 0, 0.0001234, 2, 0.7, 3, 1],
        [1, 3, 0.003, 4, 0.6, 2, 2],
    ]
    assert "| 0.0001234 |" in (report / "tables/films-chosen-tuned.md").read_text()


def test_every_trial_is_listed(report):
    trials = pd.read_csv(report / "tables/films-trials-tuned.csv")
    assert list(trials["Validation MAE"].fillna(0)) == [score or 0 for fold in SCORES for score in fold]
    assert list(trials.query("Chosen == 'yes'").index) == [0, 7]


def test_reused_values_name_their_origin_and_a_plain_method_has_no_search(report):
    assert pd.read_csv(report / "tables/films-chosen-reuser.csv").to_numpy().tolist() == [[0, 2], [1, 4]]
    assert "each fold chose for tuned" in (report / "tables/films-chosen-reuser.md").read_text()
    assert "It searched depth, and has its other options from tuned" in (report / "index.html").read_text()
    assert [path.name for path in report.rglob("*plain*")] == []


def test_searched_text_stays_text(report):
    assert "<script>" not in (report / "index.html").read_text()
    assert "'=1+1" in (report / "tables/films-trials-tuned.csv").read_text()
    texts = [node.text for node in ElementTree.parse(report / "figures/films-search-tuned.svg").iter()]
    assert "learning_rate" in texts and any(text and text.startswith("<img") for text in texts)


@pytest.mark.parametrize(
    ("criterion", "column", "best"), [("ua", "Validation UA (%)", 60), ("loss", "Validation loss", 0.4)]
)
def test_the_criterion_is_named_and_a_share_is_in_per_cent(tmp_path, criterion, column, best):
    store = build_store(tmp_path / "talk", EMOTION)
    result = build_searched(tmp_path / "a", store, "a", {"deep": [True, False]}, [[0.4, 0.6]], criterion)
    write_report([result], tmp_path)
    assert pd.read_csv(tmp_path / "tables/talk-chosen-a.csv")[column].item() == pytest.approx(best)


def test_a_real_search_and_its_reuse_reach_the_report(tmp_path):
    search = {
        "learning_rate": {"low": 0.001, "high": 0.1, "log": True},
        "patience": [None, 1],
        "epochs": [1, 2],
    }
    entries = {
        "tuned": {"kind": "lmf", "search": search, "trials": 4},
        "again": {"kind": "lmf", "options_from": "tuned"},
    }
    store, results = write_store(tmp_path / "store", make_rows(target=CLASSES), CLASSES), []
    for count, name in enumerate(entries, 1):
        train_entries(tmp_path / name, store, dict(list(entries.items())[:count]))
        results.append(Result("own", name, store.layout.folder, tmp_path / name / "results"))
    tables = write_report(results, tmp_path / "report").parent / "tables"
    card = json.loads((tmp_path / "again/models/seed0-fold0/model.json").read_text())
    tuned, again = (pd.read_csv(tables / f"own-chosen-{name}.csv").iloc[0] for name in entries)
    assert [tuned["learning_rate"], again["learning_rate"]] == pytest.approx(
        [card["options"]["learning_rate"]] * 2
    )
    validated = pd.read_csv(tables / "own-complete.csv")["Weighted F1 (%) validation"]
    assert list(validated) == pytest.approx([tuned["Validation Weighted F1 (%)"]] * 2)
