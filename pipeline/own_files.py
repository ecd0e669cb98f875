"""The files that a user's own class reads, noted so that a change to one reruns the class.

A file counts if the class opens it through Python, if an option names it, or if the class declares it.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.files import atomic_path, file_digest, file_stamp, value_digest
from affectflow.pipeline.sources import INSTALLED

SUFFIX = ".read"
SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/run/")
CODE = (".py", ".pyc")  # Source counts by its syntax tree instead.
ABSENT = ""
WRITTEN = ("data", "models", "results", "report")

Stamp = tuple[int, ...]


@dataclass(frozen=True)
class Places:
    """What a relative name means, so that a note holds in a moved or copied workspace too."""

    home: Path
    copy: Path
    """An experiment's copy of the workspace, from which the user's code is imported. Else `home`."""

    def name(self, path: Path) -> str:
        return str(
            next((path.relative_to(top) for top in (self.copy, self.home) if top in path.parents), path)
        )

    def paths(self, name: str) -> list[Path]:
        return list(dict.fromkeys(top / name for top in (self.home, self.copy) if (top / name).is_file()))


@dataclass(frozen=True)
class Reading:
    """A file as it was when it was read."""

    name: str
    digest: str
    stamp: Stamp
    keys: tuple[str, ...] = ()
    """The only rows that it was read for. With none, any row may depend on it."""


class Ledger:
    """Readings in a folder, as immutable files, since workers on several machines add to them."""

    def __init__(self, folder: Path, places: Places) -> None:
        self._folder, self._places = folder, places

    def add(self, readings: Sequence[Reading]) -> None:
        if entries := list(map(asdict, readings)):
            with atomic_path(self._folder / f"{value_digest(entries)}{SUFFIX}") as partial:
                partial.write_text(json.dumps(entries))

    def digest(self, *, as_read: bool = False) -> str:
        """A hash of what the files hold now, or of what they held when they were read."""
        states = {(each.name, each.digest if as_read else self._now(each)) for each in self._readings()}
        return value_digest(sorted(states))

    def changed(self) -> list[Reading]:
        return [each for each in self._readings() if self._now(each) != each.digest]

    def forget(self, readings: Collection[Reading]) -> None:
        unwanted = set(readings)
        for file, part in self._parts().items():
            if unwanted.intersection(part):
                self.add([each for each in part if each not in unwanted])
                file.unlink(missing_ok=True)

    def _readings(self) -> set[Reading]:
        return {each for part in self._parts().values() for each in part}

    def _parts(self) -> dict[Path, list[Reading]]:
        return {
            file: [
                Reading(each["name"], each["digest"], tuple(each["stamp"]), tuple(each["keys"]))
                for each in json.loads(file.read_bytes())
            ]
            for file in sorted(self._folder.glob(f"*{SUFFIX}"))
        }

    def _now(self, reading: Reading) -> str:
        paths = self._places.paths(reading.name)
        digests = {reading.digest if _stamp(path) == reading.stamp else file_digest(path) for path in paths}
        return "+".join(sorted(digests)) or ABSENT


class Watch:
    """Collects the files that one package's code opens in this process."""

    def __init__(self, kind: str, places: Places) -> None:
        self._package, self._places = kind.partition(":")[0].partition(".")[0], places
        self._began = time.time_ns()
        self._opened: dict[Path, Stamp] = {}
        self._taken: set[Path] = set()
        self._ignored: set[Path] = set()
        self.active = is_own(kind)
        if self.active:
            sys.addaudithook(self._heard)

    def expect(self, paths: Iterable[Path]) -> None:
        """Count these files, and those in these folders. Native code opens a file unheard."""
        for path in (Path(os.path.normpath(self._places.home / each.expanduser())) for each in paths):
            for file in path.rglob("*") if path.is_dir() else [path]:
                if not file.is_dir():
                    self._note(file)

    def take(self, besides: Collection[str] = ()) -> list[Reading]:
        """What has been read since the last call."""
        readings = []
        for path, stamp in list(self._opened.items()):
            if path in self._taken:
                continue
            self._taken.add(path)
            if str(path) in besides or self._is_scratch(path):
                self._ignored.add(path)
                continue
            digest = file_digest(path) if stamp else ABSENT
            self._require_unchanged(path)
            readings.append(Reading(self._places.name(path), digest, stamp))
        return readings

    def require_unchanged(self) -> None:
        for path in self._taken - self._ignored:
            self._require_unchanged(path)

    def _require_unchanged(self, path: Path) -> None:
        if _stamp(path) != self._opened[path]:
            raise changed_meanwhile(str(path))

    def _is_scratch(self, path: Path) -> bool:
        """Whether the class wrote the file, or it was the passing output of a program that the class ran."""
        then, now = self._opened[path], _stamp(path)
        if path in self._ignored or (then and not now):
            return True
        is_new = bool(then) and then[-1] >= self._began
        return is_new and (now != then or path.is_relative_to(tempfile.gettempdir()))

    def _heard(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not self.active or isinstance(arguments[0], int):
            return
        if not (own := self._caller(sys._getframe().f_back)):
            return
        path = Path(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100  A link may be pointed anew.
        if arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._ignored.add(path)
        elif INSTALLED.isdisjoint(path.parts) or path.is_relative_to(own.parent):
            self._note(path)

    def _caller(self, frame: FrameType | None) -> Path | None:
        """The user's file that is opening something. What a library opens on being imported is its own."""
        while frame:
            module = str(frame.f_globals.get("__name__", ""))
            if module.partition(".")[0] == self._package:
                return Path(frame.f_code.co_filename)
            if frame.f_code.co_name == "<module>" and not INSTALLED.isdisjoint(
                Path(frame.f_code.co_filename).parts
            ):
                break
            frame = frame.f_back
        return None

    def _note(self, path: Path) -> None:
        is_code = path.suffix in CODE or "__pycache__" in path.parts
        if path not in self._opened and not is_code and not str(path).startswith(SYSTEM):
            self._opened[path] = _stamp(path)


@contextmanager
def watching(kind: str, places: Places) -> Iterator[Watch]:
    watch = Watch(kind, places)
    try:
        yield watch
    finally:
        watch.active = False  # Python never removes an audit hook.


def is_own(kind: str) -> bool:
    return ":" in kind and not kind.startswith("affectflow.")


def named_paths(options: Any, home: Path) -> Iterator[Path]:
    """The files and folders that options name, except folders that all runs write to."""
    if isinstance(options, Mapping | list | tuple):
        for value in options.values() if isinstance(options, Mapping) else options:
            yield from named_paths(value, home)
    elif isinstance(options, str) and options:
        path = home / os.path.expanduser(options)  # noqa: PTH111  This one does not raise on `~word`.
        if _stamp(path) or (os.path.isdir(path) and _holds_inputs(path.resolve(), home.resolve())):  # noqa: PTH112
            yield path


def _holds_inputs(folder: Path, home: Path) -> bool:
    shared = [home, Path.home(), Path(tempfile.gettempdir()), *(home / name for name in WRITTEN)]
    return not any(each.is_relative_to(folder) for each in shared)


def changed_meanwhile(what: str) -> AffectflowError:
    return AffectflowError(f"{what} changed while this stage ran, so its result is not kept. Run again.")


def _stamp(path: Path) -> Stamp:
    return file_stamp(path) if os.path.isfile(path) else ()  # noqa: PTH113  It does not raise on a long name.
