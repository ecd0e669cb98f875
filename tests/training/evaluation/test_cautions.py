"""Labels and predictions that make a score meaningless stop the run, or are said wherever it is shown."""

from dataclasses import replace

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from affectflow.errors import AffectflowError
from affectflow.records import Target
from affectflow.training.methods.late_fusion import LateFusion
from affectflow.training.report import Result, write_report
from affectflow.training.report.comparison import Comparison
from tests.builders.store import CLASSES, SCORE, make_rows, train_into, write_store

QUICK = {"epochs": 2}


def relabelled(folder, labels, target=SCORE):
    """Rows 0 to 23 train, and 32 to 39 test. `labels` is by position."""
    rows = [replace(row, label=labels.get(n, row.label)) for n, row in enumerate(make_rows(target=target))]
    return write_store(folder / "store", rows, target)


@pytest.mark.parametrize(
    ("labels", "target", "message"),
    [
        (dict.fromkeys(range(40), 1.0), SCORE, "Every training row has the label 1.0"),
        (dict.fromkeys(range(24), "neutral"), CLASSES, "Every training row has the label 'neutral'"),
        (
            {n: "neutral" if n > 37 else ("negative", "positive")[n % 2] for n in range(40)},
            CLASSES,
            "'neutral' has 2 test rows but no training row",
        ),
    ],
)
def test_labels_that_cannot_be_learnt_are_refused_before_training(tmp_path, labels, target, message):
    with pytest.raises(AffectflowError, match=message):
        train_into(tmp_path, relabelled(tmp_path, labels, target), "late_fusion", QUICK)
    assert not (tmp_path / "state/fits").exists()


@pytest.mark.parametrize(
    ("labels", "target", "message"),
    [
        (dict.fromkeys(range(32, 40), 1.0), SCORE, "Every test row has the same label"),
        ({39: 99.0}, Target("score"), "The label of 'clip_39', 99, lies far"),
        ({39: 1e15}, Target("score"), "The label of 'clip_39', 1e+15, lies far"),
        (
            {n: "neutral" if n == 39 else ("negative", "positive")[n % 2] for n in range(40)},
            CLASSES,
            "The class 'neutral' has no training row",
        ),
    ],
)
def test_doubtful_labels_are_said_in_training(tmp_path, capsys, labels, target, message):
    train_into(tmp_path, relabelled(tmp_path, labels, target), "late_fusion", QUICK)
    assert f"Caution: {message}" in "".join(capsys.readouterr())


def test_clean_data_and_a_model_that_learns_get_no_caution(score_store, tmp_path, capsys):
    train_into(tmp_path, score_store, "late_fusion", QUICK)
    assert "Caution" not in "".join(capsys.readouterr())


def test_predictions_that_are_finite_but_absurd_stop_the_run(score_store, tmp_path):
    with pytest.raises(AffectflowError, match="Training diverged"):
        train_into(tmp_path, score_store, "late_fusion", {**QUICK, "learning_rate": 1e3})
    assert not (tmp_path / "results").exists()


def test_cautions_go_with_every_exported_table_and_into_an_ablation(score_store, tmp_path, monkeypatch):
    def run(name):
        train_into(tmp_path / name, score_store, "late_fusion", QUICK)
        return Result("own", "mine", score_store.layout.folder, tmp_path / name / "results")

    sound, forward = run("sound"), LateFusion.forward
    monkeypatch.setattr(LateFusion, "forward", lambda self, batch: forward(self, batch) * 0 + 50)
    stuck = run("stuck")
    report = write_report([stuck], tmp_path / "report").parent / "tables"
    variants = [({"key": "sound"}, [sound]), ({"key": "stuck"}, [stuck])]
    ablation = Comparison(variants).write(tmp_path / "ablation").parent / "tables"
    for stem, cautions, rows in (
        (report / "own-complete", report / "own-cautions.csv", 1),
        (ablation / "comparison", ablation / "cautions.csv", 2),
    ):
        same, large = pd.read_csv(cautions)["Caution"]
        assert "every test row gets the same prediction" in same and "has an MAE of" in large
        assert len(pd.read_csv(stem.with_suffix(".csv"))) == rows
        page = MarkdownIt("commonmark").enable("table").render(stem.with_suffix(".md").read_text())
        assert same in page and page.count("<tr>") == rows + 1
        assert same in stem.with_suffix(".tex").read_text()
    assert same.endswith("(With key=stuck.)")
