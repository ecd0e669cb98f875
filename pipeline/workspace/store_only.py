"""`run --store-only`: whether the store is the one that the params describe, by DVC's record of it."""

from collections.abc import Iterator
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.features.registry import EXTRACTORS
from affectflow.pipeline.workspace.defaults import with_defaults
from affectflow.pipeline.workspace.dvc_calls import stage_records
from affectflow.pipeline.workspace.params import NO_STREAM
from affectflow.pipeline.workspace.paths import STATE, Workspace
from affectflow.store.frames import read_stream_recipe

STORE_STAGES = ("manifest", "timing", "extract", "align")
HARMLESS = ("root", "max_missing")  # These options of a corpus decide no value of its store.
REBUILD = "rebuild the store from the raw files with `affectflow run`."


def require_store_as_named(workspace: Workspace) -> None:
    records = list(stage_records(workspace.folder, STORE_STAGES))
    changes = [
        change
        for record in records
        for key, (then, now) in record.params.items()
        for change in _changes(key, *_compared(workspace, record.name, key, then, now))
    ]
    if changes:
        lines = [*dict.fromkeys(changes), f"--store-only cannot apply that. Set it back, or {REBUILD}"]
        raise AffectflowError("\n".join(lines))
    if unbuilt := [record.name for record in records if not record.built]:
        raise AffectflowError(
            f"dvc.lock has no record of {unbuilt[0]}, so no store is known to match params.yaml.\n"
            f"Get the dvc.lock that came with the store, set params.yaml back, or {REBUILD}"
        )
    if mixed := [path for record in records for path in record.changed_files if not path.startswith(STATE)]:
        raise AffectflowError(
            f"{mixed[0]} is not from the same run as the rest of the store.\n"
            f"Restore dvc.lock and run `dvc checkout`, or {REBUILD}"
        )


def _compared(workspace: Workspace, stage: str, key: str, then: Any, now: Any) -> tuple[Any, Any]:
    """A recipe has the entries of a joined stream's parts, where dvc.lock has only their names."""
    extracted = _as_extracted(workspace, stage, key)
    return (extracted, workspace.params.written_out(key.partition(".")[2])) if extracted else (then, now)


def _as_extracted(workspace: Workspace, stage: str, key: str) -> dict[str, Any] | None:
    """dvc.lock has only the options that were written. The recipe also has the defaults of its day."""
    section, _, name = key.partition(".")
    path = workspace.store(stage.partition("@")[2].removesuffix(f"-{name}")).features(name)
    if section != "extractors" or name == NO_STREAM or not path.exists():
        return None
    recipe = read_stream_recipe(path)
    # A user's class may need libraries that this machine lacks, so it is loaded only for a written change.
    # For a part, dvc.lock shows none, so there it is loaded if it can be.
    if ":" in recipe.kind or not all(_loads(part.kind) for part in recipe.parts):
        return None
    return {"kind": recipe.kind, **recipe.options}


def _loads(kind: str) -> bool:
    try:
        return ":" not in kind or bool(EXTRACTORS.load(kind))
    except AffectflowError:
        return False


def _changes(key: str, then: Any, now: Any) -> Iterator[str]:
    if then != now:
        if key != "streams":
            then, now = with_defaults(key, then), with_defaults(key, now)
        for name in then | now:
            if then.get(name) != now.get(name) and not (key.startswith("corpora.") and name in HARMLESS):
                yield f"{key}.{name} is {now.get(name)}, but the store was built with {then.get(name)}."
