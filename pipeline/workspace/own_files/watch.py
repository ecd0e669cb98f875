"""Hearing which files a user's code opens, through Python's audit hook."""

import os
import sys
import tempfile
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from types import FrameType
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.files import file_digest
from affectflow.pipeline.workspace.meanwhile import changed_meanwhile
from affectflow.pipeline.workspace.own_files.ledger import (
    ABSENT,
    Ledger,
    Places,
    Reading,
    Stamp,
    files_under,
    listing_digest,
    stamp_of,
)
from affectflow.pipeline.workspace.sources import INSTALLED, is_own, own_modules

SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/run/")
CODE = (".py", ".pyc")  # Source that is imported counts by its syntax tree instead.


class Watch:
    """Collects the files that a class, and the user's modules that it imports, open in this process."""

    def __init__(self, kind: str, places: Places) -> None:
        self._places, self._began = places, time.time_ns()
        self._stamps: dict[Path, Stamp] = {}
        self._listings: list[Reading] = []
        self._taken: set[Path] = set()
        self._ignored: set[Path] = set()
        self._written: set[Path] = set()
        self._forgotten: set[Path] = set()
        self._loaded: set[str] = set()
        self.opened: set[Path] = set()
        """What has been opened for reading since the caller last emptied this."""
        self.active = is_own(kind)
        """Python never removes an audit hook, so this turns it off."""
        if self.active:
            modules = own_modules(kind.partition(":")[0])
            self._packages = {name.partition(".")[0] for name in modules}
            self._hashed = {path.resolve() for path in modules.values()}
            sys.addaudithook(self._heard)

    def expect(self, paths: Iterable[Path]) -> None:
        """Count these files, and those in these folders, though they are not heard."""
        for path in (Path(os.path.normpath(self._places.home / each.expanduser())) for each in paths):
            if path.is_dir():
                self._listings.append(Reading(self._places.name(path), listing_digest(path), of="listing"))
            for file in files_under(path) if path.is_dir() else [path]:
                self._note(file)

    def take(self, besides: Collection[str] = ()) -> list[Reading]:
        """What has been read for the first time since the last call."""
        readings, self._listings = self._listings, []
        for path, stamp in list(self._stamps.items()):
            if path in self._taken:
                continue
            self._taken.add(path)
            if str(path) in besides or path in self._written or self._is_scratch(path):
                self._ignored.add(path)
            else:
                digest = file_digest(path) if stamp and stamp_of(path) else ABSENT
                readings.append(Reading(self._places.name(path), digest, stamp))
        return readings

    def inputs(self, paths: Iterable[Path]) -> set[Path]:
        """Those of these files that count."""
        return self._taken.intersection(paths) - self._ignored - self._written

    def unwritten(self, readings: Iterable[Reading]) -> list[Reading]:
        written = set(map(self._places.name, self._written))
        return [reading for reading in readings if reading.name not in written]

    def forget_written(self, ledger: Ledger) -> None:
        """A file that the class writes, such as a log or a cache of its own, may have been noted before."""
        if written := set(self._written) - self._forgotten:
            self._forgotten |= written
            names = set(map(self._places.name, written & self._taken))
            if names:
                ledger.forget(lambda reading: reading.name in names)

    def require_unchanged(self) -> None:
        for path in self.inputs(self._taken):
            if stamp_of(path) != self._stamps[path]:
                advice = "If your class writes that file, name its option with `out`, as in `out_path`."
                raise AffectflowError(f"{changed_meanwhile(str(path))}\n{advice}")

    def _is_scratch(self, path: Path) -> bool:
        """Whether it was the passing output of a program that the class ran."""
        then, now = self._stamps[path], stamp_of(path)
        is_new = bool(then) and then[-1] >= self._began
        return bool(then and not now) or (
            is_new and (now != then or path.is_relative_to(tempfile.gettempdir()))
        )

    def _heard(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not self.active or isinstance(arguments[0], int):
            return
        if not (own := self._caller(sys._getframe().f_back)):
            return
        path = Path(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100  A link may be pointed anew.
        if arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._written.add(path)
        elif path.suffix in CODE:
            self._note_code(path, own)
        elif INSTALLED.isdisjoint(path.parts) or path.is_relative_to(own.parent):
            self.opened.add(path)
            self._note(path)

    def _caller(self, frame: FrameType | None) -> Path | None:
        """The user's file that is opening something. What a library opens on being imported is its own."""
        while frame:
            file = frame.f_code.co_filename
            if str(frame.f_globals.get("__name__", "")).partition(".")[0] in self._packages or (
                file in self._loaded
            ):
                return Path(file)
            if frame.f_code.co_name == "<module>" and not INSTALLED.isdisjoint(Path(file).parts):
                break
            frame = frame.f_back
        return None

    def _note_code(self, path: Path, own: Path) -> None:
        """Code that no import statement leads to, as with `import_module`, counts like any other file."""
        source = (
            path.parent.with_name(f"{path.name.partition('.')[0]}.py")
            if path.parent.name == "__pycache__"
            else path
        )
        tops = (self._places.home, self._places.copy, own.parent)
        is_users = INSTALLED.isdisjoint(source.parts) and any(map(source.is_relative_to, tops))
        if is_users and source.resolve() not in self._hashed:
            self._loaded.add(str(source))
            self._stamps.setdefault(source, stamp_of(source))

    def _note(self, path: Path) -> None:
        is_code = path.suffix in CODE or "__pycache__" in path.parts
        if path not in self._stamps and not is_code and not str(path).startswith(SYSTEM):
            self._stamps[path] = stamp_of(path)
