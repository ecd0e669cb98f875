import shutil

from affectflow.pipeline.commands.metrics import metric_table, show_results
from affectflow.pipeline.stages import report
from affectflow.pipeline.workspace.paths import Workspace
from tests.builders.results import build_run, build_store, made_up_predictions
from tests.builders.store import make_rows, train_into, write_store
from tests.builders.workspace import set_params
from tests.conftest import REPOSITORY


def test_the_report_stage_and_the_table_of_scores_each_say_a_caution_once(tmp_path, capsys):
    shutil.copy(REPOSITORY / "params.yaml", tmp_path)
    set_params(tmp_path, {"methods": {name: {"kind": "lmf"} for name in ("one", "two")}})
    workspace = Workspace(tmp_path, tmp_path)
    rows = [row.without("text") if n in (32, 33, 34) else row for n, row in enumerate(make_rows())]
    train_into(tmp_path / "fit", write_store(workspace.store("demo").folder, rows), "lmf", {"epochs": 1})
    (tmp_path / "fit/results/history.parquet").unlink()
    for pair in workspace.pairs():
        shutil.copytree(tmp_path / "fit/results", workspace.results(*pair))
    capsys.readouterr()
    for show in (report.run, show_results):
        show(workspace)
        caution = 'Caution: demo: Even in the "complete" condition, text is absent from 3 of 8 test rows.'
        assert capsys.readouterr().out.count(caution) == 1


def test_the_table_has_a_line_of_validation_metrics_over_each_line_of_test_metrics(tmp_path):
    shutil.copy(REPOSITORY / "params.yaml", tmp_path)
    set_params(tmp_path, {"methods": {"mine": {"kind": "lmf"}}})
    workspace, store = Workspace(tmp_path, tmp_path), build_store(tmp_path / "store")
    test, valid = (made_up_predictions(store, 0, part=part) for part in ("test", "valid"))
    valid["prediction"] += 0.25
    build_run(workspace.results("demo", "mine"), store, "mine", test, validation=valid)
    header, rows = metric_table(workspace)
    assert [line[:4] for line in (header, *rows)] == [
        ["corpus", "method", "rows", "MAE"],
        ["demo", "mine", "validation", "0.250"],
        ["", "", "test", "0.000"],
    ]
