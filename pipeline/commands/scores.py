"""The scores that a run shows in the terminal."""

from affectflow.pipeline.execution.console import say, show_table
from affectflow.pipeline.workspace.paths import Workspace


def score_table(workspace: Workspace) -> tuple[list[str], list[list[str]]]:
    """A header, and a row of headline scores for each corpus and method."""
    from affectflow.training.evaluation.summary import headline

    scores = {run: headline(workspace.results(*run)) for run in workspace.runs()}
    names = list(dict.fromkeys(name for found in scores.values() for name in found))
    rows = [[*run, *(found.get(name, "") for name in names)] for run, found in scores.items()]
    return ["corpus", "method", *names], rows


def show_cautions(workspace: Workspace) -> None:
    from affectflow.training.evaluation.summary import CAUTION, read_summary

    found = (read_summary(workspace.results(*run)).named_cautions(*run) for run in workspace.runs())
    for caution in dict.fromkeys(caution for cautions in found for caution in cautions):
        say(f"{CAUTION} {caution}")


def show_results(workspace: Workspace) -> None:
    show_table(*score_table(workspace))
    show_cautions(workspace)
    say(f"Report: {workspace.report / 'index.html'}")
