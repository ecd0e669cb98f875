"""Running one stage so that what DVC records of it is true."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from affectflow.pipeline.workspace import fingerprints
from affectflow.pipeline.workspace.dvc_calls import add_to_cache
from affectflow.pipeline.workspace.fingerprints import KEPT, OWN_FILES, Fingerprint
from affectflow.pipeline.workspace.meanwhile import changed_meanwhile, edited_during_run
from affectflow.pipeline.workspace.outdated import set_aside
from affectflow.pipeline.workspace.own_files.named import named_paths
from affectflow.pipeline.workspace.own_files.watch import Watch
from affectflow.pipeline.workspace.paths import Workspace

FINGERPRINT_OF = {
    "manifest": "corpora/{0}",
    "timing": "timing",
    "extract": "extractors/{1}",
    "align": "align",
    "train": "methods/{1}",
    "report": "report",
}


def run_stage(workspace: Workspace, stage: str, arguments: Sequence[str]) -> None:
    """Fails if the stage's params or code change meanwhile, since DVC records nothing of a failed stage."""
    run = import_module(f"{fingerprints.STAGES}.{stage}").run
    if stage not in FINGERPRINT_OF:
        run(workspace, *arguments)
        return
    set_aside(workspace, "report")
    name = FINGERPRINT_OF[stage].format(*arguments)
    if name not in fingerprints.names(workspace.params):
        raise changed_meanwhile("params.yaml")
    with _noting_own_files(workspace, name):
        # Taken anew: the fingerprint stage may be hours ago, and `dvc repro --single-item` skips it.
        before = fingerprints.take(workspace, name)
        _renew(workspace, name, before)
        if stage == "report":
            _require_no_edit(workspace)
        run(workspace, *arguments)
    after = _taken_again(workspace, name, before)
    _renew(workspace, name, before | {key: after[key] for key in (KEPT, OWN_FILES) if key in after})


def _require_no_edit(workspace: Workspace) -> None:
    """An edit made after a stage has had its turn leaves that stage's old result in place."""
    for name in fingerprints.names(workspace.params):
        if fingerprints.read(workspace, name).get("params") != fingerprints.params_digest(
            workspace.params, name
        ):
            raise edited_during_run()


def _taken_again(workspace: Workspace, name: str, before: Fingerprint) -> Fingerprint:
    now = Workspace(workspace.folder, workspace.home)
    if name not in fingerprints.names(now.params) or (
        fingerprints.params_digest(now.params, name) != before["params"]
    ):
        raise changed_meanwhile("params.yaml")
    after = fingerprints.take(now, name)
    if name == "report":
        _require_no_edit(now)
    # A corpus may grow while it is read. Its old file times stay in the fingerprint, so it is read again.
    compared = ["source"] if name.startswith("corpora/") else before.keys() - {OWN_FILES, "retry"}
    if any(after.get(key) != before[key] for key in compared):
        raise changed_meanwhile(f"The code, a library or a file behind {name.replace('/', '.')}")
    if name.startswith("extractors/") and OWN_FILES in after:
        after[OWN_FILES] = fingerprints.own_files_digest(now, name, as_read=True)
    return after


def _renew(workspace: Workspace, name: str, content: Fingerprint) -> None:
    if fingerprints.read(workspace, name) != content:
        fingerprints.write(workspace, name, content)
        # `dvc checkout` and `dvc pull` refuse to replace an output whose content is not in DVC's cache.
        add_to_cache(workspace.folder, fingerprints.file(workspace, name))


@contextmanager
def _noting_own_files(workspace: Workspace, name: str) -> Iterator[None]:
    """For what a user's reader or method reads in the stage's own process. Workers see to theirs."""
    kind, options = fingerprints.own_class(workspace.params, name)
    if not (ledger := fingerprints.own_ledger(workspace, name)):
        yield
        return
    watch = Watch(kind, workspace.places)
    if name.startswith("corpora/"):  # Only a method's workers can hear which of these files it writes.
        watch.expect(named_paths(options, workspace.home))
    try:
        yield
    finally:
        watch.active = False
        ledger.add(watch.take())
        watch.forget_written(ledger)
        watch.require_unchanged()
