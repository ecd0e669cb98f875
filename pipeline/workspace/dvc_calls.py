"""Every call into DVC's own code, which is no stable interface. DVC is imported only when one is made."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CHATTER = re.compile(
    r"\s*(> affectflow stage |(Updating|Generating) lock file|To track the changes|To enable auto staging"
    # An experiment says this of each output that it has yet to make.
    r"|No file hash info found|$)"
)
# A stage that ends so has already said why. One that was killed has not.
EXPLAINED_FAILURE = re.compile(r"failed to run: affectflow stage .*, exited with 1")


@dataclass(frozen=True)
class StageRecord:
    """What `dvc.lock` says of a stage, beside what is there now."""

    name: str
    built: bool
    params: dict[str, tuple[Any, Any]]
    """By key of `params.yaml`, its value then and now."""
    changed_files: list[str]


def run_dvc(arguments: Sequence[str] | None = None) -> int:
    """Gives the exit status. Only which stages run is shown, and what went wrong, as `--quiet` cannot do."""
    from dvc.cli import main
    from dvc.ui import ui

    # All that `repro` and `exp run` write this way is advice, and of a scratch clone it is untrue.
    ui.enable = lambda: None
    logger = logging.getLogger("dvc")
    logger.propagate = False  # Prefect adds a root handler, which would repeat each line.
    for handler in logger.handlers:
        handler.addFilter(_matters)
    return main(arguments)


def _matters(record: logging.LogRecord) -> bool:
    if record.exc_info and (error := record.exc_info[1]):
        return not EXPLAINED_FAILURE.fullmatch(str(error.__cause__))
    return not CHATTER.match(record.getMessage())


def mend_lock_record(folder: Path) -> None:
    """DVC rewrites its record of locked files in place. Killed just then, it refuses to run ever after."""
    from dvc.lock import make_lock
    from dvc.rwlock import RWLOCK_FILE, RWLOCK_LOCK

    if (record := folder / ".dvc" / "tmp" / RWLOCK_FILE).exists():
        with make_lock(str(record.with_name(RWLOCK_LOCK)), tmp_dir=str(record.parent)):
            if not record.stat().st_size:
                record.unlink()


def add_to_cache(folder: Path, file: Path) -> None:
    from dvc_data.hashfile.hash import file_md5

    with _repo(folder) as repo:
        repo.cache.local.add(str(file), repo.fs, file_md5(str(file), repo.fs), hardlink=False)


def cached_paths(folder: Path, hashes: Sequence[str]) -> list[Path]:
    """Where DVC's cache would hold the files with these hashes."""
    with _repo(folder) as repo:
        return [Path(repo.cache.local.oid_to_path(md5)) for md5 in hashes]


def share_cache(folder: Path, clone: Path) -> None:
    with _repo(folder) as original, _repo(clone) as copy, copy.config.edit("local") as config:
        config["cache"]["dir"] = original.cache.local_cache_dir
        config["core"]["site_cache_dir"] = str(clone.parent / "site")


def stage_outputs(folder: Path) -> list[str]:
    with _repo(folder) as repo:
        return [out.def_path for out in repo.index.outs if out.stage.cmd]


def stage_records(folder: Path, kinds: Sequence[str]) -> Iterator[StageRecord]:
    """Of the stages with these names before the `@`."""
    from dvc.dependency import ParamsDependency

    with _repo(folder) as repo:
        for stage in repo.index.stages:
            if stage.addressing.partition("@")[0] not in kinds:
                continue
            record = StageRecord(stage.addressing, all(out.hash_info for out in stage.outs), {}, [])
            for entry in [*stage.deps, *stage.outs] * record.built:
                if not isinstance(entry, ParamsDependency):
                    if entry.exists and entry.changed_checksum():
                        record.changed_files.append(entry.def_path)
                elif Path(entry.def_path).name == "params.yaml":
                    for key, now in entry.read_params().items():
                        record.params[key] = entry.hash_info.value.get(key, now), now
            yield record


def _repo(folder: Path) -> Any:
    from dvc.repo import Repo

    return Repo(str(folder))
