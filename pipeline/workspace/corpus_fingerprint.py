"""What decides whether a corpus is read again."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.features.speech.recogniser import Whisper
from affectflow.files import file_digest, file_stamp, value_digest
from affectflow.pipeline.execution.job import code_versions
from affectflow.pipeline.execution.rows import retry_mark
from affectflow.pipeline.workspace.kept_splits import KeptSplits
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.pipeline.workspace.sources import source_digest
from affectflow.pipeline.workspace.stage_versions import stage_version


def corpus_fingerprint(workspace: Workspace, name: str) -> dict[str, Any]:
    """Sizes and times only decide whether the corpus is read again. The manifest holds content hashes."""
    try:
        reader = workspace.reader(name)
    except AffectflowError as error:
        built = workspace.store(name).aligned.exists()
        hint = "\nTo train on the store as it is, without the raw files: affectflow run --store-only"
        raise AffectflowError(f"{error}{hint * built}") from None
    kept = KeptSplits(workspace, name)
    kept.adopt()  # DVC deletes the store's folds before the manifest stage starts.
    draws, store = kept.files(reader.options), workspace.store(name)
    written = {*draws, store.manifest, store.folds}  # They lie under a root that is the workspace itself.
    recogniser = workspace.params.recogniser(name)
    return {
        "kept": {path.name: file_digest(path) for path in draws},
        "stage": stage_version("manifest"),
        "source": source_digest(type(reader).__module__),
        "files": value_digest(sorted(_stamps(file for file in reader.inputs() if file not in written))),
        "recogniser": recogniser
        and [recogniser, code_versions(Whisper), retry_mark(workspace.row_cache, Whisper.name)],
    }


def _stamps(files: Iterable[Path]) -> Iterable[tuple[str, int, int, int]]:
    for file in files:
        with suppress(FileNotFoundError, NotADirectoryError):
            yield str(file), *file_stamp(file)
