"""A clip's pictures, at no more than a given rate, each at its own time."""

import math
from collections.abc import Iterator

from affectflow.errors import MediaError
from affectflow.features.media.container import cut_short, refuse_if_long, stated_length
from affectflow.features.media.picture import Picture, View
from affectflow.features.media.video_decoder import ROUNDING_SECONDS, Decoded, Decoder, open_decoder
from affectflow.records import Media, Problem

# A frame that lasts this share of a sampling period is always kept. Containers round time stamps, which
# would otherwise drop frames of a video that has just the rate asked for.
LONG_ENOUGH = 0.95


class Video:
    """Iterating decodes the clip, with a few frames in memory at a time. `problems` is complete after that.

    The pictures are those on screen at each multiple of 1 / `fps`; none is repeated. Iterating raises
    `ClipError` if there is no video track, and `MediaError` if the clip cannot be read.
    """

    def __init__(self, media: Media | None, fps: float) -> None:
        self._media, self._fps = media, fps
        self.problems: tuple[Problem, ...] = ()

    def __iter__(self) -> Iterator[Picture]:
        with open_decoder(self._media) as decoder:
            media = self._media
            assert media is not None
            stated_length(decoder.container, media)
            views: dict[tuple[int, int], View] = {}
            waiting: Picture | None = None
            for decoded, start, end in self._on_screen(decoder, media):
                if waiting and not self._is_sampled(start, end):
                    waiting.end = end
                    continue
                if waiting:
                    yield waiting
                frame = decoded.frame
                size = frame.width, frame.height
                if size not in views:
                    views[size] = View.of(frame, decoder.pixel_aspect, media.crop)
                waiting = Picture(frame, views[size], start, end)
            if waiting is None:
                raise MediaError("no picture in the clip's span")
            yield waiting

    def _is_sampled(self, start: float, end: float) -> bool:
        tick = math.ceil((start - ROUNDING_SECONDS) * self._fps) / self._fps
        return tick < end - ROUNDING_SECONDS or (end - start) * self._fps >= LONG_ENOUGH

    def _on_screen(self, decoder: Decoder, media: Media) -> Iterator[tuple[Decoded, float, float]]:
        """Every frame that shows within the span, and from when to when."""
        length = math.inf if media.end is None else media.end - media.start
        frames = decoder.frames(media.start, media.end)
        shown = next(frames, None)
        until = 0.0
        count = damaged = 0
        while shown and shown.time - media.start < length - ROUNDING_SECONDS:
            following = next(frames, None)
            until = following.time if following else shown.time + shown.duration
            start, end = max(0.0, shown.time - media.start), min(length, until - media.start)
            refuse_if_long(start)
            if end > ROUNDING_SECONDS:
                count += 1
                damaged += shown.damaged
                yield shown, start, end
            shown = following
        self.problems = cut_short("vision", media, decoder.stated_end, until)
        if damaged and not self.problems:
            self.problems = (
                Problem("vision", "suspect", f"file has damaged video: {damaged} of {count} frames"),
            )
