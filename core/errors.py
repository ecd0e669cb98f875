"""The two kinds of failure that a user can act on."""

from collections.abc import Sequence

MEDIA_ABSENT = "media file is absent"
NOT_IN_TABLE = "the feature table has no such id"
UNKNOWN_TEXT = "the text model does not know this script"


def first_few(names: Sequence[str], shown: int, separator: str = ", ") -> str:
    """For a message, as in `a, b and 12 more`."""
    return separator.join(names[:shown]) + f" and {len(names) - shown:,} more" * (len(names) > shown)


class AffectflowError(Exception):
    """Stops the run. The message names the cause and is shown with no traceback."""


class ClipError(AffectflowError):
    """One clip has no such stream, as when it has no audio track. Its row is kept and marked.

    The message is the stored reason. Reasons are counted by their text before the first colon, so
    details go after one, and no reason holds an absolute path.
    """


class MediaError(ClipError):
    """One clip's media is absent, unreadable or past a limit. This counts towards `max_missing`."""


class PassingError(MediaError):
    """One clip failed for a cause that may pass, such as a time limit. This is not cached."""
