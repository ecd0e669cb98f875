"""`run --store-only`: whether the store is the one that the params describe, by DVC's record of it."""

from collections.abc import Iterator
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.pipeline.workspace.defaults import with_defaults
from affectflow.pipeline.workspace.params import NO_STREAM
from affectflow.pipeline.workspace.paths import STATE, Workspace
from affectflow.store.frames import read_stream_info

STORE_STAGES = ("manifest", "timing", "extract", "align")
HARMLESS = ("root", "max_missing")  # These options of a corpus decide no value of its store.
REBUILD = "rebuild the store from the raw files with `affectflow run`."


def require_store_as_named(workspace: Workspace) -> None:
    from dvc.dependency import ParamsDependency
    from dvc.repo import Repo

    changes: list[str] = []
    unbuilt, mixed = [], []
    with Repo(str(workspace.folder)) as repo:
        for stage in repo.index.stages:
            if stage.addressing.partition("@")[0] not in STORE_STAGES:
                continue
            if not all(out.hash_info for out in stage.outs):
                unbuilt.append(stage.addressing)
                continue
            for entry in [*stage.deps, *stage.outs]:
                if isinstance(entry, ParamsDependency):
                    for key, now in entry.read_params().items():
                        then = entry.hash_info.value.get(key, now)
                        changes += _changes(key, _as_extracted(workspace, stage.addressing, key) or then, now)
                elif not entry.def_path.startswith(STATE) and entry.exists and entry.changed_checksum():
                    mixed.append(entry.def_path)
    if changes:
        lines = [*dict.fromkeys(changes), f"--store-only cannot apply that. Set it back, or {REBUILD}"]
        raise AffectflowError("\n".join(lines))
    if unbuilt:
        raise AffectflowError(
            f"dvc.lock has no record of {unbuilt[0]}, so no store is known to match params.yaml.\n"
            f"Get the dvc.lock that came with the store, set params.yaml back, or {REBUILD}"
        )
    if mixed:
        raise AffectflowError(
            f"{mixed[0]} is not from the same run as the rest of the store.\n"
            f"Restore dvc.lock and run `dvc checkout`, or {REBUILD}"
        )


def _as_extracted(workspace: Workspace, stage: str, key: str) -> dict[str, Any] | None:
    """dvc.lock has only the options that were written. The recipe also has the defaults of its day."""
    section, _, name = key.partition(".")
    path = workspace.store(stage.partition("@")[2].removesuffix(f"-{name}")).features(name)
    if section != "extractors" or name == NO_STREAM or not path.exists():
        return None
    recipe = read_stream_info(path)
    # A user's class may need libraries that this machine lacks, so it is loaded only for a written change.
    return None if ":" in recipe.kind else {"kind": recipe.kind, **recipe.options}


def _changes(key: str, then: Any, now: Any) -> Iterator[str]:
    if then != now:
        if key != "streams":
            then, now = with_defaults(key, then), with_defaults(key, now)
        for name in then | now:
            if then.get(name) != now.get(name) and not (key.startswith("corpora.") and name in HARMLESS):
                yield f"{key}.{name} is {now.get(name)}, but the store was built with {then.get(name)}."
