from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, f1_score

from affectflow.errors import AffectflowError
from affectflow.records import Problem, Target
from affectflow.store.store import Store
from affectflow.store.tables import read_table
from affectflow.training.report import write_report
from tests.builders.results import EMOTION, build_run, build_store, made_up_predictions

PROBLEMS = [
    ("u1", Problem("timing", "suspect", "poor fit: 0.3")),
    ("u2", Problem("text", "suspect", "too few words")),
    ("u3", Problem("timing", "suspect", "poor fit: 0.1")),
    ("u4", Problem("vision", "suspect", "two faces")),
]


def table(folder, name):
    return pd.read_csv(folder / "tables" / f"{name}.csv")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    cells = {"u1": ("middling", 0.3), "u2": ("unjudged", None), "u3": ("worst", 0.1)}
    store = build_store(folder / "films", folds=2, problems=PROBLEMS, cells=cells, notes={"layout": "flat"})
    rates = {"P3": (0, 0.3, 0.7)}
    notes = {"anchors": f"from a text model in {folder}/bert", "P3": "Milder here."}
    poor, good = (made_up_predictions(store, noise, (0, 1), rates=rates) for noise in (2.0, 0.5))
    return [
        build_run(folder / "poor", store, "poor", poor, notes),
        build_run(folder / "good", store, "good", good, phases=["main"], generated=True),
    ]


@pytest.fixture(scope="module")
def report(runs, tmp_path_factory):
    return write_report(runs, tmp_path_factory.mktemp("report")).parent


def test_scores_are_the_mean_and_spread_of_each_fit(runs, report):
    predictions = read_table(runs[0].folder / "predictions.parquet")
    fits = [
        rows for _, rows in predictions.query("condition == 'avt' and truth != 0").groupby(["seed", "fold"])
    ]
    f1 = [100 * f1_score(rows.truth > 0, rows.prediction > 0, average="weighted") for rows in fits]
    poor = table(report, "films-complete").iloc[0]
    assert [poor["Non-0 F1 (%)"], poor["Non-0 F1 (%) std"]] == pytest.approx(
        [np.mean(f1), np.std(f1, ddof=1)]
    )
    assert table(report, "films-fits").query("Method == 'poor' and Seed == 0 and Fold == 1")[
        "Non-0 F1 (%)"
    ].item() == pytest.approx(f1[1])


def test_the_best_is_the_lowest_error_and_the_highest_share(report):
    poor = table(report, "films-differences").iloc[0]
    assert poor["MAE, complete low"] > 0 > poor["Non-0 F1, complete high"]
    lines = (report / "tables" / "films-complete.md").read_text().splitlines()
    assert (lines[-2].count("**"), lines[-1].count("**")) == (0, 16)


def test_validation_rows_choose_the_best_and_the_test_differences_are_from_it(tmp_path):
    store, results = build_store(tmp_path / "films"), []
    for method, errors in {"lucky": (0.2, 0.9), "sound": (0.5, 0.4)}.items():
        test, valid = (made_up_predictions(store, 0, (0, 1), part=part) for part in ("test", "valid"))
        test["prediction"] += errors[0]
        valid["prediction"] += errors[1]
        results.append(build_run(tmp_path / method, store, method, test, validation=valid))
    page = write_report(results, tmp_path).read_text()
    for name, column in (("complete", "MAE"), ("incomplete", "MAE"), ("P1-mae", "AV")):
        found = table(tmp_path, f"films-{name}")
        assert list(found[column]) == pytest.approx([0.2, 0.5])
        assert list(found[f"{column} validation"]) == pytest.approx([0.9, 0.4])
        assert list(found[f"{column} best by validation"] == "yes") == [False, True]
    assert list(table(tmp_path, "films-differences")["MAE, complete"]) == pytest.approx([-0.3, 0])
    assert list(table(tmp_path, "films-fits")["MAE validation"]) == pytest.approx([0.9, 0.9, 0.4, 0.4])
    assert "| sound | **0.500 ± 0.000** (val. 0.400) |" in (tmp_path / "tables/films-complete.md").read_text()
    assert "val. 0.900" in page and "val. 0.900" in (tmp_path / "tables/films-complete.tex").read_text()


def test_methods_that_were_validated_on_other_rows_are_refused(runs, tmp_path):
    rows = read_table(runs[0].folder / "predictions.parquet")
    other = build_run(
        tmp_path / "other", Store(runs[0].store), "other", rows, validation=rows[rows["id"] != "u0"]
    )
    with pytest.raises(AffectflowError, match="validated on different rows"):
        write_report([runs[0], other], tmp_path)


def test_the_mean_of_p1_leaves_out_the_complete_condition(report):
    scores = table(report, "films-P1-mae")
    assert list(scores["Mean"]) == pytest.approx(list(scores[["AV", "AT", "VT", "A", "V", "T"]].mean(axis=1)))


def test_a_rate_is_shown_with_its_protocol_and_what_was_realised(report):
    assert "0.7 (0.67)" in table(report, "films-P3-mae")
    figure = (report / "figures" / "films-P3-curves.svg").read_text()
    assert "P3, slot rate" in figure and "(0.67)" in figure
    assert "For poor: Milder here." in (report / "tables" / "films-P3-mae.tex").read_text()


def test_problems_are_counted_by_their_text_before_the_colon(report):
    counts = table(report, "films-problems").set_index("Reason")["Rows"].to_dict()
    assert counts == {"poor fit": 2, "too few words": 1, "two faces": 1}


def test_suspect_transcripts_come_worst_first(report):
    assert list(table(report, "films-suspects")["Transcript"]) == ["worst", "middling", "unjudged"]


def test_coverage_counts_the_rows_that_have_a_modality(report):
    assert list(table(report, "films-coverage")["Rows that have it"]) == [60, 60, 54]


def test_generated_labels_are_summed_up_by_modality(report):
    assert list(table(report, "films-labels-good")["Mean shift"]) == pytest.approx([0.1, -0.5, 1.0])


def test_the_page_has_every_figure_and_note(report):
    page = (report / "index.html").read_text()
    for figure in ("heat-map", "P3-curves", "confusion", "training-good", "labels-good"):
        assert f'id="figure-films-{figure}"' in page
    assert "from a text model in …/bert" in page and "flat" in page and "my_audio" in page


def test_a_second_report_is_the_same_bytes_with_no_path_and_no_stale_table(runs, report, tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables" / "removed-corpus.tex").touch()
    write_report(runs, tmp_path)
    first, second = (
        {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}
        for folder in (report, tmp_path)
    )
    assert first == second
    assert not any(str(runs[0].store.parent).encode() in content for content in first.values())


def test_several_corpora_each_get_what_applies_to_them(tmp_path):
    talk = build_store(tmp_path / "talk", EMOTION, rows=6, modalities=("audio", "vision"), precut=True)
    stars = build_store(tmp_path / "stars", Target("rating"), modalities=("text",))
    guesses = made_up_predictions(talk, 2.0, subsets=("av",))
    runs = [
        build_run(tmp_path / "a", talk, "mine", guesses, generated=True),
        build_run(tmp_path / "b", stars, "mine", made_up_predictions(stars, 1.0, subsets=("t",))),
    ]
    page = write_report(runs, tmp_path).read_text()
    expected = confusion_matrix(guesses["truth"], guesses["prediction"], labels=EMOTION.classes)
    assert (table(tmp_path, "talk-confusion").iloc[:, 2:] == expected).all(axis=None)
    assert page.count("has no test row") == len(set(EMOTION.classes) - set(guesses["truth"])) > 0
    assert page.count("already cut into words") == 1
    changed = 100 * np.mean(np.array(talk.column("label")) != "angry")
    assert list(table(tmp_path, "talk-labels-mine")["Class changed (%)"]) == pytest.approx([0, 0, changed])
    assert "Acc-7 (%)" not in page and "Missing modalities" not in page
    assert table(tmp_path, "stars-confusion").iloc[:, 2:].sum(axis=None) == 30


def test_no_runs_give_a_page_that_says_so(tmp_path):
    assert "No method has been trained" in write_report([], tmp_path).read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[rows["id"] != "u0"], "tested on different rows"),
        (lambda rows: rows.assign(truth=-rows["truth"]), "other rows or labels than the store"),
        (lambda rows: rows.assign(id="x" + rows["id"]), "other rows or labels than the store"),
    ],
)
def test_results_of_other_rows_or_labels_are_refused(runs, tmp_path, change, message):
    stale = change(read_table(runs[0].folder / "predictions.parquet"))
    run = build_run(tmp_path / "stale", build_store(tmp_path / "films"), "stale", stale)
    with pytest.raises(AffectflowError, match=message):
        write_report([runs[0], replace(run, store=runs[0].store)], tmp_path)


@pytest.mark.long
def test_thirteen_methods_are_ranked_at_the_size_of_mosei_under_every_protocol(tmp_path):
    store = build_store(tmp_path / "large", rows=2 * 4659, speakers=2 * 676)
    counts = {"P2-single": 6, "P2-multiple": 6, "P3": 8, "P4": 10}
    rates = {protocol: np.arange(count) / 10 for protocol, count in counts.items()}
    runs = []
    for index in range(13):
        predictions = made_up_predictions(store, 0.5 + index / 20, range(3), rates=rates, rng_seed=index)
        runs.append(build_run(tmp_path / f"m{index}", store, f"m{index}", predictions, phases=["train"]))
    write_report(runs, tmp_path)
    assert table(tmp_path, "large-P4-mae")["Mean"].is_monotonic_increasing
    assert (table(tmp_path, "large-differences")["MAE, complete low"][1:] > 0).all()
