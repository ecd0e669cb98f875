"""Keeping DVC's output to which stages run, and to what went wrong."""

import logging
import re

CHATTER = re.compile(
    r"\s*(> affectflow stage |(Updating|Generating) lock file|To track the changes|To enable auto staging"
    # An experiment says this of each output that it has yet to make.
    r"|No file hash info found|$)"
)
# A stage that ends so has already said why. One that was killed has not.
EXPLAINED_FAILURE = re.compile(r"failed to run: affectflow stage .*, exited with 1")


def hide_dvc_chatter() -> None:
    """For DVC commands that run in this process. Their `--quiet` would hide DVC's own errors too."""
    from dvc.ui import ui

    # All that `repro` and `exp run` write this way is advice, and of a scratch clone it is untrue.
    ui.enable = lambda: None
    for handler in logging.getLogger("dvc").handlers:
        handler.addFilter(_matters)


def _matters(record: logging.LogRecord) -> bool:
    if record.exc_info and (error := record.exc_info[1]):
        return not EXPLAINED_FAILURE.fullmatch(str(error.__cause__))
    return not CHATTER.match(record.getMessage())
