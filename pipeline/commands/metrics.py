"""The metrics that a run shows in the terminal."""

from affectflow.pipeline.execution.console import say, show_table
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.training.evaluation.summary import CAUTION, headline, read_summary


def metric_table(workspace: Workspace) -> tuple[list[str], list[list[str]]]:
    """A header, and for each corpus and method a line of validation metrics over one of test metrics."""
    lines: list[tuple[list[str], dict[str, str]]] = []
    for corpus, method in workspace.pairs():
        folder = workspace.results(corpus, method)
        lines.append(([corpus, method, "validation"], headline(folder, "validation")))
        lines.append((["", "", "test"], headline(folder, "test")))
    names = list(dict.fromkeys(name for _, found in lines for name in found))
    rows = [[*start, *(found.get(name, "") for name in names)] for start, found in lines]
    return ["corpus", "method", "rows", *names], rows


def show_cautions(workspace: Workspace) -> None:
    found = (read_summary(workspace.results(*pair)).named_cautions(*pair) for pair in workspace.pairs())
    for caution in dict.fromkeys(caution for cautions in found for caution in cautions):
        say(f"{CAUTION} {caution}")


def show_results(workspace: Workspace) -> None:
    show_table(*metric_table(workspace))
    show_cautions(workspace)
    say(f"Report: {workspace.report / 'index.html'}")
