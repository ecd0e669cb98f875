"""A row's length, without decoding it."""

from affectflow.errors import ClipError
from affectflow.records import Clip


def known_length(clip: Clip) -> float | None:
    """By its span or its file's header. None if it has no recording that can be read."""
    for media in filter(None, (clip.audio, clip.video)):
        if media.end is not None:
            return media.end - media.start
        if media.entry:
            return None
        from affectflow.features.media.container import clip_length

        try:
            return clip_length(media)
        except ClipError:
            continue
    return None
