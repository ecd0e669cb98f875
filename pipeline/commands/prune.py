"""`affectflow prune`: deleting cached rows and fits that the present params and stores do not use."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

from filelock import FileLock, Timeout

from affectflow.errors import AffectflowError
from affectflow.features.speech.recogniser import Whisper
from affectflow.features.timing.chain import left_over
from affectflow.files import DIGEST_LENGTH, PARTIAL_SUFFIX
from affectflow.pipeline.execution.cache import OWN_FILE, RowCache
from affectflow.pipeline.execution.console import say
from affectflow.pipeline.execution.fits.unpacked import clear_unpacked
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.stages.clips import as_clip, located_rows
from affectflow.pipeline.workspace.own_files import ledger
from affectflow.pipeline.workspace.paths import FITS, SCRATCH_PREFIX, Workspace
from affectflow.records import Clip
from affectflow.training.fitting.entry import lineage

OWN_FOLDER = re.compile(f"[0-9a-f]{{{DIGEST_LENGTH}}}")
OWN_LEDGER = re.compile(OWN_FOLDER.pattern + re.escape(ledger.SUFFIX))
OWN_PARTIAL = re.compile(rf"\.[0-9a-f]{{32}}{re.escape(PARTIAL_SUFFIX)}")


def prune(workspace: Workspace) -> int:
    """Gives the bytes freed."""
    with FileLock(workspace.gate):
        _refuse_while_at_work(workspace)
        return _delete_unused(workspace)


def _delete_unused(workspace: Workspace) -> int:
    """What to keep is worked out in full before anything is deleted."""
    keys: dict[str, set[str]] = defaultdict(set)
    for corpus in workspace.params.corpora:
        clips = [as_clip(utterance) for utterance in located_rows(workspace, corpus)]
        for job, asked in _jobs(workspace, corpus, clips):
            keys[job.digest].update(job.keys(asked))
    fits = _used_by_fits(workspace)

    before = _size(workspace.state)
    for folder in _own_folders(workspace.row_cache):
        if folder.name in keys:
            RowCache(folder).keep_only(keys[folder.name])
        for file in folder.iterdir():
            if OWN_PARTIAL.fullmatch(file.name) or (
                (OWN_FILE.fullmatch(file.name) or OWN_LEDGER.fullmatch(file.name)) and folder.name not in keys
            ):
                file.unlink()
        with suppress(OSError):
            folder.rmdir()  # Only if nothing is left in it.
    if fits is not None:
        _keep_only(workspace.state / FITS, fits)
    clear_unpacked(workspace.state)
    for folder in workspace.state.glob(f"{SCRATCH_PREFIX}*"):
        shutil.rmtree(folder)  # A killed ablation left it.
    return before - _size(workspace.state)


def _keep_only(cache: Path, used: set[Path]) -> None:
    for folder in _own_folders(cache):
        if used.isdisjoint(files := set(folder.iterdir())):
            shutil.rmtree(folder)
            continue
        for file in files - used:
            if not OWN_LEDGER.fullmatch(file.name):
                file.unlink()


def _used_by_fits(workspace: Workspace) -> set[Path] | None:
    """None if that cannot be known."""
    params, used = workspace.params, set()
    if not _own_folders(workspace.state / FITS):
        return None
    if unbuilt := [name for name in params.corpora if not workspace.store(name).aligned.exists()]:
        say(f"Every fit is kept, since {unbuilt[0]} has no store that would show which it needs.")
        return None
    from affectflow.pipeline.execution.fits.plan import Plan, advance
    from affectflow.training.data.store_data import StoreData

    # A cluster may have bfloat16 where this machine has none.
    precisions = [False, True] if params.train.precision == "auto" else [False]
    for corpus in params.corpora:
        data = StoreData(workspace.open_store(corpus), params.train.streams)
        for method, bfloat16 in product(params.methods, precisions):
            entries = lineage(params.methods, method)
            plan = Plan(data, entries, params.train, bfloat16, workspace.state / FITS, workspace.places)
            for fold in range(len(plan.folds)):
                advance(plan.steps(fold))
            if not all(fold.fits for fold in plan.folds) and any(
                each.folder.exists() for each in plan.met.values()
            ):
                say(f"Every fit is kept, since the search of {method} on {corpus} has yet to choose.")
                return None
            used |= plan.used
    return used


def _refuse_while_at_work(workspace: Workspace) -> None:
    """A running stage or experiment needs rows and fits that the params and manifests do not show."""
    for lock in workspace.locks.glob("*"):
        try:
            with FileLock(lock, timeout=0):
                pass
        except Timeout:
            raise AffectflowError("A run is at work in this workspace. Prune when it has ended.") from None
        lock.unlink(missing_ok=True)


def _jobs(workspace: Workspace, corpus: str, clips: Sequence[Clip]) -> Iterator[tuple[Job, Sequence[Clip]]]:
    params = workspace.params
    yield from ((job, clips) for name in params.used.values() for job in workspace.job(name).cached)
    if recogniser := params.recogniser(corpus):
        yield Job.of(Whisper, recogniser), clips
    for aligner, options in params.timing.chain():
        job = Job.of(aligner, options)
        yield job, clips
        # Naming the next aligner's job would download its model, so that is left unless a clip needs it.
        cache = RowCache(workspace.row_cache / job.digest)
        known = [(clip, key) for clip, key in zip(clips, job.keys(clips), strict=True) if key in cache]
        if not (clips := [part for clip, key in known for part in left_over(clip, cache.frames(key))]):
            break


def _own_folders(root: Path) -> list[Path]:
    folders = root.glob("*")
    return [
        path
        for path in folders
        if OWN_FOLDER.fullmatch(path.name) and path.is_dir() and not path.is_symlink()
    ]


def _size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())
