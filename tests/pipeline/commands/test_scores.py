import shutil

from affectflow.pipeline.commands.scores import show_results
from affectflow.pipeline.stages import report
from affectflow.pipeline.workspace.paths import Workspace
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
    for run in workspace.runs():
        shutil.copytree(tmp_path / "fit/results", workspace.results(*run))
    capsys.readouterr()
    for show in (report.run, show_results):
        show(workspace)
        caution = 'Caution: demo: Even in the "complete" condition, text is absent from 3 of 8 test rows.'
        assert capsys.readouterr().out.count(caution) == 1
