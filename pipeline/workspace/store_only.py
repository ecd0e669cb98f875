"""`run --store-only`: whether the store is the one that the params describe, by DVC's record of it."""

from collections.abc import Iterator
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.features.registry import EXTRACTORS
from affectflow.features.timing.chain import TimingOptions
from affectflow.options import parse_options
from affectflow.pipeline.corpora.registry import READERS
from affectflow.pipeline.workspace.params import ComponentEntry, CorpusEntry
from affectflow.pipeline.workspace.paths import STATE, Workspace
from affectflow.store.recipe import StreamRecipe

STORE_STAGES = ("manifest", "timing", "extract", "align")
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
                        changes += _changes(key, entry.hash_info.value.get(key, now), now)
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


def _changes(key: str, then: Any, now: Any) -> Iterator[str]:
    if key.startswith("extractors.") and then:  # A recipe says what an option was before it existed.
        then = StreamRecipe(extractor=key, kind=then["kind"], options=then, columns=()).options
    if then != now:
        then, now = _resolved(key, then), _resolved(key, now)
        for name in then | now:
            if then.get(name) != now.get(name):
                yield f"{key}.{name} is {now.get(name)}, but the store was built with {then.get(name)}."


def _resolved(key: str, values: Any) -> dict[str, Any]:
    """With defaults filled in, and without what decides no value of the store."""
    match key.partition(".")[0]:
        case "corpora":
            corpus = parse_options(CorpusEntry, values, key)
            options = parse_options(READERS.load(corpus.reader).Options, corpus.options, key)
            head = corpus.model_dump(include={"reader", "transcribe"})
            return head | options.model_dump(mode="json", exclude={"root"})
        case "extractors" if values:
            entry = parse_options(ComponentEntry, values, key)
            parsed = parse_options(EXTRACTORS.load(entry.kind).Options, entry.options, key)
            return {"kind": entry.kind} | parsed.model_dump(mode="json")
        case "timing":
            return parse_options(TimingOptions, values, key).model_dump(mode="json")
    return dict(values)
