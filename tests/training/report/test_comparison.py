import shutil

import pandas as pd
import pytest

from affectflow.errors import AffectflowError
from affectflow.training.report import comparison_rows, write_comparison
from tests.builders.results import EMOTION, SENTIMENT, build_run, build_store, made_up_predictions


def variant(folder, audio, error, target=SENTIMENT):
    """Two methods, the second twice as wrong, and seed 1 worse by 0.2. The store is gone afterwards."""
    store, runs = build_store(folder / audio / "films", target), []
    for factor, method in enumerate(["one", "two"], 1):
        predictions = made_up_predictions(store, 0, (0, 1), ("at", "a", "t"))
        if not target.classes:
            predictions["prediction"] += factor * error + 0.2 * predictions["seed"]
        runs.append(build_run(folder / audio / method, store, method, predictions))
    shutil.rmtree(store.layout.folder)
    return {"streams.audio": audio}, runs


def test_there_is_a_row_for_each_variant_and_method_and_no_store_is_read(tmp_path):
    variants = [variant(tmp_path, "egemaps", 0.1), variant(tmp_path, "covarep", 0.3)]
    assert [row[:5] for row in comparison_rows(variants)] == [
        ["streams.audio", "Corpus", "Method", "Fits", "MAE ↓"],
        ["egemaps", "films", "one", "2", "0.200 ± 0.141"],
        ["covarep", "films", "one", "2", "0.400 ± 0.141"],
        ["egemaps", "films", "two", "2", "0.300 ± 0.141"],
        ["covarep", "films", "two", "2", "0.700 ± 0.141"],
    ]
    folder = write_comparison(variants, tmp_path / "ablation").parent
    suffixes = {path.suffix for path in folder.rglob("comparison.*")}
    assert suffixes == {".csv", ".md", ".tex", ".svg", ".pdf"}
    assert list(pd.read_csv(folder / "tables/comparison.csv")["MAE"]) == pytest.approx([0.2, 0.4, 0.3, 0.7])
    assert "films · two · covarep" in (folder / "figures/comparison.svg").read_text()


def test_variants_with_scores_and_with_classes_share_one_table(tmp_path):
    variants = [variant(tmp_path, "a", 0.1), variant(tmp_path, "b", 0, EMOTION)]
    scores = pd.read_csv(write_comparison(variants, tmp_path).parent / "tables/comparison.csv")
    assert list(scores["MAE"].isna()) == list(scores["UA (%)"].notna()) == [False, True, False, True]


def test_variants_with_no_runs_are_refused(tmp_path):
    with pytest.raises(AffectflowError, match="nothing to compare"):
        write_comparison([({"a": "b"}, [])], tmp_path)
