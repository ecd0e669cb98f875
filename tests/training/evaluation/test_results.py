import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from affectflow.errors import AffectflowError
from affectflow.store.tables import write_table
from affectflow.training.evaluation.summary import headline, write_metrics
from tests.builders.results import EMOTION, SENTIMENT, build_run, build_store, made_up_predictions


def off_by(errors):
    """Three rows for each (seed, fold, condition), all wrong by the same amount."""
    return pd.DataFrame(
        {
            "id": f"{fold}-{truth}",
            "seed": seed,
            "fold": fold,
            "condition": condition,
            "truth": truth,
            "prediction": truth + error,
            "protocol": condition.partition("@")[0] if "@" in condition else "P1",
            "rate": float(condition.partition("@")[2]) if "@" in condition else None,
            "realised_rate": 0.0,
        }
        for (seed, fold, condition), error in errors.items()
        for truth in (-2.0, 1.0, 2.0)
    )


def metrics_of(folder, predictions, target=SENTIMENT, validation=None):
    write_table(folder / "validation.parquet", predictions if validation is None else validation)
    write_table(folder / "predictions.parquet", predictions)
    return json.loads(write_metrics(folder, target).read_text())


def test_mean_and_spread_are_over_fits_and_the_incomplete_mean_is_over_p1(tmp_path):
    errors = {
        (seed, fold, condition): base + extra
        for (seed, fold), base in {(7, 0): 0.1, (7, 1): 0.2, (9, 0): 0.3, (9, 1): 0.4}.items()
        for condition, extra in {"P3@0.3": 5, "t": 1, "at": 0, "a": 2}.items()
    }
    metrics = metrics_of(tmp_path, off_by(errors).sample(frac=1, random_state=0))
    spread = np.sqrt(0.05 / 3)
    assert metrics["complete"]["mae"] == pytest.approx({"mean": 0.25, "std": spread})
    assert metrics["incomplete"]["mae"] == pytest.approx({"mean": 1.75, "std": spread})
    assert metrics["mae"] == pytest.approx({"at": 0.25, "a": 2.25, "t": 1.25, "P3@0.3": 5.25})
    assert list(metrics["mae"]) == ["at", "a", "t", "P3@0.3"]
    assert metrics["fits"] == 4
    assert headline(tmp_path) == {
        "MAE": "0.250 ± 0.129",
        "Corr": "1.000 ± 0.000",
        "Non-0 F1": "100.0 ± 0.0",
        "MAE, incomplete": "1.750 ± 0.129",
    }


def test_validation_has_the_shape_of_the_test_part_and_its_own_values(tmp_path):
    test, valid = (off_by({(0, 0, "at"): e, (0, 0, "a"): 2 * e, (0, 0, "t"): 4 * e}) for e in (0.5, 0.25))
    metrics = metrics_of(tmp_path, test, validation=valid)
    assert metrics["mae"] == {"at": 0.5, "a": 1, "t": 2}
    assert metrics["validation"]["mae"] == {"at": 0.25, "a": 0.5, "t": 1}
    assert metrics["validation"]["incomplete"]["mae"] == {"mean": 0.75}
    assert metrics["validation"]["complete"].keys() == metrics["complete"].keys()
    assert (headline(tmp_path)["MAE"], headline(tmp_path, "validation")["MAE"]) == ("0.500", "0.250")


def test_one_fit_on_one_modality_has_no_spread_and_no_incomplete_mean(tmp_path):
    metrics = metrics_of(tmp_path, off_by({(0, 0, "t"): 0.5}))
    assert metrics["complete"]["mae"] == {"mean": 0.5}
    assert "incomplete" not in metrics


def test_a_collapsed_fit_makes_the_correlation_null_and_is_not_averaged_away(tmp_path):
    predictions = off_by({(0, 0, "t"): 0.1, (1, 0, "t"): 0.1})
    predictions.loc[predictions["seed"] == 1, "prediction"] = 0.3
    assert metrics_of(tmp_path, predictions)["complete"]["corr"] == {"mean": None}
    assert "Corr" not in headline(tmp_path)


def test_classes_are_scored_by_name(tmp_path):
    store = build_store(tmp_path / "corpus", EMOTION)
    predictions = made_up_predictions(store, 1.0)
    complete = predictions[predictions["condition"] == "avt"]
    accuracy = (complete["truth"] == complete["prediction"]).mean()
    assert metrics_of(tmp_path, predictions, EMOTION)["complete"]["wa"]["mean"] == pytest.approx(accuracy)


@pytest.mark.parametrize(
    ("content", "message"), [(None, "does not exist"), ("[1", "damaged"), ("[]", "damaged")]
)
def test_a_missing_or_damaged_metrics_file_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "metrics.json").write_text(content)
    with pytest.raises(AffectflowError, match=message):
        headline(tmp_path)


def test_the_headline_loads_no_heavy_library_and_the_report_no_torch(tmp_path):
    store = build_store(tmp_path / "corpus")
    build_run(tmp_path, store, "mine", made_up_predictions(store, 1.0))
    script = (
        "import pathlib, sys; from affectflow.training.evaluation.summary import headline;"
        "assert headline(pathlib.Path(sys.argv[1]));"
        "assert not {'pandas', 'matplotlib', 'sklearn', 'pyarrow'} & set(sys.modules);"
        "import affectflow.training.report; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
