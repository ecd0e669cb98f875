"""Moving a report or results that no longer match the params out of the way, so that nobody cites them."""

import shutil
from contextlib import suppress
from itertools import count

from affectflow.pipeline.execution.console import say
from affectflow.pipeline.workspace.paths import STATE, Workspace

OUTDATED = f"{STATE}/outdated"
RESULT_FILES = ("metrics.json", "predictions.parquet")


def set_aside(workspace: Workspace, name: str) -> None:
    """A folder that can be made again, such as `report`, takes the place of the one set aside before."""
    if (folder := workspace.folder / name).exists():
        shutil.rmtree(place := workspace.folder / OUTDATED / name, ignore_errors=True)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder, place)
        if workspace.folder == workspace.home:
            say(f"The last {name} is out of date, and was moved to {OUTDATED}/{name}.")


def set_aside_removed_results(workspace: Workspace) -> None:
    """Those of a corpus or method that the params no longer list. Nothing is deleted."""
    current = {workspace.results(*pair) for pair in workspace.pairs()}
    for folder in sorted(set((workspace.folder / "results").glob("*/*")) - current):
        if not all((folder / name).is_file() for name in RESULT_FILES):
            continue
        name = folder.relative_to(workspace.folder).as_posix()
        places = (f"{OUTDATED}/{name}" + f"~{number}" * bool(number) for number in count())
        place = next(place for place in places if not (workspace.folder / place).exists())
        (workspace.folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder, workspace.folder / place)
        say(f"params.yaml no longer lists {name}, which was moved to {place}.")
        with suppress(OSError):
            folder.parent.rmdir()  # Only if nothing is left in it.
