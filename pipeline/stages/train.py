"""Fit one method on one corpus, for every seed and fold."""

import shutil
from pathlib import Path

from affectflow.files import file_digest, value_digest
from affectflow.pipeline.workspace import Workspace
from affectflow.store.tables import write_nothing
from affectflow.training.results import GENERATED_LABELS_FILE


def run(workspace: Workspace, corpus: str, method: str) -> None:
    from affectflow.training.run import train

    entry, results = workspace.params.methods[method], workspace.results(corpus, method)
    resume = resume_folder(workspace, corpus, method)
    resume.mkdir(parents=True, exist_ok=True)
    train(
        workspace.open_store(corpus),
        entry.kind,
        entry.options,
        workspace.params.train,
        model_dir=workspace.models(corpus, method),
        results_dir=results,
        resume_dir=resume,
    )
    if not (results / GENERATED_LABELS_FILE).exists():
        write_nothing(results / GENERATED_LABELS_FILE)  # DVC needs every stage's outputs.
    shutil.rmtree(resume)


def resume_folder(workspace: Workspace, corpus: str, method: str) -> Path:
    """Finished seeds and folds are taken up again only if all that they came from is the same."""
    params, layout = workspace.params, workspace.store(corpus)
    files = [layout.aligned, layout.folds, workspace.fingerprints / "methods" / f"{method}.json"]
    if params.train.streams == "frames":
        files += map(layout.features, params.used.values())
    settings = [params.methods[method].model_dump(), params.train.model_dump(mode="json", exclude={"seeds"})]
    return workspace.resume / value_digest([*settings, *map(file_digest, files)])
