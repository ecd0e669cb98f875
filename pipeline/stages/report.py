"""Write the report of every corpus and method."""

from affectflow.pipeline.commands.metrics import show_cautions
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.training.report import Result, write_report


def run(workspace: Workspace) -> None:
    results = [
        Result(corpus, method, workspace.store(corpus).folder, workspace.results(corpus, method))
        for corpus, method in workspace.pairs()
    ]
    write_report(results, workspace.report)
    show_cautions(workspace)
