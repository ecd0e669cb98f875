"""Finding a corpus's files by name, however deep the unpacking put them."""

import filecmp
from collections.abc import Callable, Sequence
from pathlib import Path

from affectflow.errors import AffectflowError, MediaError
from affectflow.files import walk
from affectflow.records import Media

VIDEO_SUFFIXES = (".mp4", ".avi", ".mkv", ".mov", ".webm", ".m4v", ".mpg", ".mpeg", ".flv", ".wmv")
AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus", ".aac")


class Tree:
    """The files under a root, in a fixed order. Links are followed; hidden files and folders are skipped."""

    def __init__(self, root: Path) -> None:
        self.root = root if root.is_dir() else root.parent
        self.files = list(walk(root)) if root.is_dir() else [root]

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.name.lower().endswith(suffixes)]

    def named(self, *names: str) -> Path | None:
        """The shallowest file that has one of these names, in any case. Two that differ are an error."""
        wanted = {name.lower() for name in names}
        found = sorted((p for p in self.files if p.name.lower() in wanted), key=lambda p: len(p.parts))
        if rival := first_different(found):
            raise AffectflowError(
                f"{self.root} holds both {self.relative(found[0])} and {self.relative(rival)}, which differ. "
                "Point the root at a folder that holds only the one to read, or rename the other."
            )
        return found[0] if found else None


class Shelf:
    """Files of one kind by a key; of two with one key, the first. It remembers those that no row got."""

    def __init__(
        self, tree: Tree, suffixes: Sequence[str], key: Callable[[Path], str] = lambda path: path.stem
    ) -> None:
        self._tree = tree
        self._paths: dict[str, list[Path]] = {}
        self._asked: set[str] = set()
        for path in sorted(tree.with_suffix(*suffixes), key=lambda p: suffixes.index(p.suffix.lower())):
            self._paths.setdefault(key(path), []).append(path)

    def __contains__(self, key: str) -> bool:
        return key in self._paths

    def path(self, key: str) -> Path | None:
        self._asked.add(key)
        return self._paths[key][0] if key in self._paths else None

    def media(self, key: str, start: float = 0.0, end: float | None = None) -> Media | None:
        path = self.path(key)
        return Media(str(path), start, end) if path else None

    def unmatched(self) -> list[str]:
        unused = (paths[1:] if key in self._asked else paths for key, paths in self._paths.items())
        return [self._tree.relative(path) for paths in unused for path in paths]


def first_different(paths: Sequence[Path]) -> Path | None:
    """The first of these files that is no copy of the first."""
    return next((path for path in paths[1:] if not filecmp.cmp(paths[0], path, shallow=False)), None)


def seconds(media: Media | None) -> float | None:
    """A clip's length by its header. None if it is absent or unreadable, which extraction reports."""
    from affectflow.features.media.container import clip_length

    try:
        return clip_length(media)
    except MediaError:
        return None
