"""Fit one method on one corpus, for every seed and fold."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from affectflow.errors import AffectflowError
from affectflow.files import file_digest, value_digest
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.store.tables import write_nothing
from affectflow.training.evaluation.results import GENERATED_LABELS_FILE, TRIALS_FILE, VALIDATION_FILE


def run(workspace: Workspace, corpus: str, method: str) -> Callable[[], None]:
    """Gives what deletes the fits that were kept for resuming, to be called once the stage has succeeded."""
    from affectflow.training.fitting.run import train

    store = workspace.open_store(corpus)
    built = {modality: stream.extractor for modality, stream in store.info.streams.items()}
    if built != workspace.params.used:
        raise AffectflowError(
            f"The store of {corpus} holds {', '.join(built.values())}, which is not what `streams` names. "
            "Set it back, or rebuild the store with `affectflow run`."
        )
    entry, results = workspace.params.methods[method], workspace.results(corpus, method)
    resume = resume_folder(workspace, corpus, method)
    resume.mkdir(parents=True, exist_ok=True)
    train(
        store,
        entry.kind,
        entry.options,
        workspace.params.train,
        model_dir=workspace.models(corpus, method),
        results_dir=results,
        resume_dir=resume,
    )
    for name in (GENERATED_LABELS_FILE, VALIDATION_FILE, TRIALS_FILE):
        if not (results / name).exists():
            write_nothing(results / name)  # DVC needs every stage's outputs.

    def tidy_up() -> None:
        # An experiment with other seeds may be at work in the same folder.
        for model in workspace.models(corpus, method).iterdir():
            shutil.rmtree(resume / model.name)
        with suppress(OSError):
            resume.rmdir()

    return tidy_up


def resume_folder(workspace: Workspace, corpus: str, method: str) -> Path:
    """Finished seeds and folds are taken up again only if all that they came from is the same."""
    params, layout = workspace.params, workspace.store(corpus)
    files = [layout.aligned, layout.folds]
    fingerprint = json.loads((workspace.fingerprints / "methods" / f"{method}.json").read_text())
    fingerprint.pop("params", None)  # It includes the seeds.
    if params.train.streams == "frames":
        files += map(layout.features, params.used.values())
    settings = [params.methods[method].model_dump(), params.train.model_dump(mode="json", exclude={"seeds"})]
    return workspace.resume / value_digest([*settings, fingerprint, *map(file_digest, files)])
