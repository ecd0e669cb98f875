"""The record of what a user's class has read, and whether those files still hold the same."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from affectflow.files import file_digest, file_stamp, value_digest, write_whole

SUFFIX = ".read"
ABSENT = ""

Stamp = tuple[int, ...]


@dataclass(frozen=True)
class Places:
    """What a relative name means, so that a note holds in a moved or copied workspace too."""

    home: Path
    copy: Path
    """An experiment's copy of the workspace, from which the user's code is imported. Else `home`."""

    def name(self, path: Path) -> str:
        inside = (path.relative_to(top) for top in (self.copy, self.home) if top in path.parents)
        return str(next(inside, path))

    def paths(self, name: str) -> list[Path]:
        return list(dict.fromkeys(top / name for top in (self.home, self.copy) if (top / name).is_file()))


@dataclass(frozen=True)
class Reading:
    """A file as it was when it was read."""

    name: str
    digest: str = ABSENT
    stamp: Stamp = ()
    keys: tuple[str, ...] = ()
    """The only rows that it was read for. With none, any row may depend on it."""
    of: Literal["content", "listing", "place"] = "content"
    """Or of a folder's list of files, or only of where the rows' clip lay when files were read for it."""


class Ledger:
    """Readings in a folder, as immutable files, since workers on several machines add to them."""

    def __init__(self, folder: Path, places: Places) -> None:
        self._folder, self._places = folder, places

    def add(self, readings: Sequence[Reading]) -> None:
        if entries := list(map(asdict, readings)):
            write_whole(self._folder / f"{value_digest(entries)}{SUFFIX}", json.dumps(entries))

    def readings(self) -> set[Reading]:
        return {each for part in self._parts().values() for each in part}

    def digest(self, *, as_read: bool = False) -> str:
        """A hash of what the files hold now, or of what they held when they were read."""
        states = {(each.name, each.digest if as_read else self.now(each)) for each in self.readings()}
        return value_digest(sorted(states))

    def forget(self, unwanted: Callable[[Reading], bool]) -> None:
        for file, part in self._parts().items():
            if any(map(unwanted, part)):
                self.add([each for each in part if not unwanted(each)])
                file.unlink(missing_ok=True)

    def now(self, reading: Reading) -> str:
        if reading.of != "content":
            return listing_digest(self._places.home / reading.name) if reading.of == "listing" else ABSENT
        paths = self._places.paths(reading.name)
        digests = {reading.digest if stamp_of(path) == reading.stamp else file_digest(path) for path in paths}
        return "+".join(sorted(digests)) or ABSENT

    def _parts(self) -> dict[Path, list[Reading]]:
        return {
            file: [
                Reading(**each | {"stamp": tuple(each["stamp"]), "keys": tuple(each["keys"])})
                for each in json.loads(file.read_bytes())
            ]
            for file in sorted(self._folder.glob(f"*{SUFFIX}"))
        }


def files_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)


def listing_digest(folder: Path) -> str:
    return value_digest([str(path.relative_to(folder)) for path in files_under(folder)])


def stamp_of(path: Path) -> Stamp:
    return file_stamp(path) if os.path.isfile(path) else ()  # noqa: PTH113  It does not raise on a long name.
