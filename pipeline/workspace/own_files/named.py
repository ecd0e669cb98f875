"""The files and folders that a class's options name as its inputs. Native code may open them unheard."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from affectflow.pipeline.workspace.own_files.ledger import stamp_of

OUTPUT_KEY = re.compile(r"(^|_)(out|output|save|dump|log|cache|tmp|temp|scratch)s?(_|$)")
FOLDER_KEY = re.compile(r"dir|folder|path|root|model|weights")
RUNS_WRITE = ("data", "models", "results", "report")


def named_paths(options: Any, home: Path, key: str = "") -> Iterator[Path]:
    if isinstance(options, Mapping):
        for name, value in options.items():
            if not OUTPUT_KEY.search(str(name)):
                yield from named_paths(value, home, str(name))
    elif isinstance(options, list | tuple):
        for value in options:
            yield from named_paths(value, home, key)
    elif isinstance(options, str) and options:
        path = home / os.path.expanduser(options)  # noqa: PTH111  This one does not raise on `~word`.
        # A word such as the `raw` of `mode: raw` may be a folder's name by chance.
        may_be_folder = "/" in options or FOLDER_KEY.search(key)
        if stamp_of(path) or (may_be_folder and _holds_inputs(path, home)):
            yield path


def _holds_inputs(folder: Path, home: Path) -> bool:
    shared = [home, Path.home(), Path(tempfile.gettempdir()), *(home / name for name in RUNS_WRITE)]
    return os.path.isdir(folder) and not any(  # noqa: PTH112  It does not raise on a long name.
        each.resolve().is_relative_to(folder.resolve()) for each in shared
    )
