import shutil

import pandas as pd
import pytest

from affectflow.errors import AffectflowError
from affectflow.training.report.comparison import Comparison
from tests.builders.results import EMOTION, SENTIMENT, build_run, build_store, made_up_predictions


def variant(folder, audio, error, target=SENTIMENT, valid_error=1.0, seeds=(0, 1), **store_options):
    """Two methods, the second twice as wrong, and seed 1 worse by 0.2. The store is gone afterwards."""
    store, results = build_store(folder / audio / "films", target, **store_options), []
    for factor, method in enumerate(["one", "two"], 1):
        test, valid = (
            made_up_predictions(store, 0, seeds, ("at", "a", "t"), part=p) for p in ("test", "valid")
        )
        if not target.classes:
            test["prediction"] += factor * error + 0.2 * test["seed"]
            valid["prediction"] += factor * valid_error
        results.append(build_run(folder / audio / method, store, method, test, validation=valid))
    shutil.rmtree(store.layout.folder)
    return {"streams.audio": audio}, results


def marked(variants, folder):
    table = pd.read_csv(Comparison(variants).write(folder).parent / "tables/comparison.csv")
    return list(table.query("`Best by validation` == 'yes' and Method == 'one'")["streams.audio"])


def test_there_is_a_row_for_each_variant_and_method_and_no_store_is_read(tmp_path):
    variants = [variant(tmp_path, "egemaps", 0.1), variant(tmp_path, "covarep", 0.3, valid_error=0.9)]
    assert [row[:6] for row in Comparison(variants).lines()[:7]] == [
        ["streams.audio", "Corpus", "Method", "Fits", "Rows", "MAE ↓"],
        ["egemaps", "films", "one", "2", "validation", "1.000 ± 0.000"],
        ["", "", "", "", "test", "0.200 ± 0.141"],
        ["covarep", "films", "one", "2", "validation *", "0.900 ± 0.000"],
        ["", "", "", "", "test", "0.400 ± 0.141"],
        ["egemaps", "films", "two", "2", "validation", "2.000 ± 0.000"],
        ["", "", "", "", "test", "0.300 ± 0.141"],
    ]
    folder = Comparison(variants).write(tmp_path / "ablation").parent
    suffixes = {path.suffix for path in folder.rglob("comparison.*")}
    assert suffixes == {".csv", ".md", ".tex", ".svg", ".pdf"}
    table = pd.read_csv(folder / "tables/comparison.csv")
    assert list(table["MAE"]) == pytest.approx([0.2, 0.4, 0.3, 0.7])
    assert list(table["MAE validation"]) == pytest.approx([1, 0.9, 2, 1.8])
    assert "**0.400 ± 0.141** (val. 0.900)" in (folder / "tables/comparison.md").read_text()
    assert "* films · two · covarep" in (folder / "figures/comparison.svg").read_text()


@pytest.mark.parametrize("errors", [(0.1, 0.5, 0.9), (0.9, 0.5, 0.1)])
def test_the_best_variant_is_that_of_the_validation_rows_whatever_the_test_rows_say(tmp_path, errors):
    variants = [
        variant(tmp_path, name, error, valid_error=valid_error)
        for name, error, valid_error in zip("abc", errors, (0.7, 0.6, 0.8), strict=True)
    ]
    assert marked(variants, tmp_path) == ["b"]


@pytest.mark.parametrize("other", [{"rows": 80}, {"folds": 2}, {"seeds": (2, 3)}, {"target": EMOTION}])
def test_a_variant_with_other_rows_seeds_or_labels_is_no_rival(tmp_path, other):
    alike = [variant(tmp_path, "a", 0.1, valid_error=0.7), variant(tmp_path, "b", 0.1, valid_error=0.6)]
    assert marked([*alike, variant(tmp_path, "c", 0.1, valid_error=0.1, **other)], tmp_path) == ["b"]


def test_variants_that_all_tie_have_no_best(tmp_path):
    variants = [variant(tmp_path, "a", 0.1), variant(tmp_path, "b", 0.2)]
    assert marked(variants, tmp_path) == []
    assert "no variant has a rival that it beats" in Comparison(variants).legend


def test_variants_with_scores_and_with_classes_share_one_table(tmp_path):
    variants = [variant(tmp_path, "a", 0.1), variant(tmp_path, "b", 0, EMOTION)]
    scores = pd.read_csv(Comparison(variants).write(tmp_path).parent / "tables/comparison.csv")
    assert list(scores["MAE"].isna()) == list(scores["UA (%)"].notna()) == [False, True, False, True]


def test_variants_with_no_results_are_refused(tmp_path):
    with pytest.raises(AffectflowError, match="nothing to compare"):
        Comparison([({"a": "b"}, [])])


def test_variants_with_the_very_same_metrics_are_named_with_the_table(tmp_path):
    variants = [variant(tmp_path, name, error) for name, error in (("a", 0.1), ("b", 0.3), ("c", 0.1))]
    caption = (Comparison(variants).write(tmp_path / "ablation").parent / "tables/comparison.md").read_text()
    assert caption.count("gave exactly") == 1
    assert "streams.audio=c gave exactly the metrics of streams.audio=a" in caption
