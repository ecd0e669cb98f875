"""A clip's pictures, at no more than a given rate, each at its own time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import MediaError
from affectflow.features.media.container import cut_short, refuse_if_long, stated_length
from affectflow.features.media.picture import Picture, View
from affectflow.features.media.video_decoder import (
    ROUNDING_SECONDS,
    Decoded,
    Decoder,
    open_decoder,
    refuse_if_large,
)
from affectflow.records import WHOLE_FRAME, Media, Problem

# A frame that lasts this share of a sampling period is always kept. Containers round time stamps, which
# would otherwise drop frames of a video that has just the rate asked for.
LONG_ENOUGH = 0.95
NO_PICTURE = "no picture in the clip's span"
# The decoder and its reader take turns in long runs, or each would push the other out of the CPU's cache.
READ_AHEAD_PIXELS = 4_000_000


class Video:
    """Iterating decodes the clip, with a few frames in memory at a time. `problems` is complete after that.

    The pictures are those on screen at each multiple of 1 / `fps`; none is repeated. Iterating raises
    `ClipError` if there is no video track, and `MediaError` if the clip cannot be read.
    """

    def __init__(self, media: Media | None, fps: float) -> None:
        self._media, self._fps = media, fps
        self.problems: tuple[Problem, ...] = ()

    def __iter__(self) -> Iterator[Picture]:
        ready: list[Picture] = []
        for picture in self._pictures():
            ready.append(picture)
            if len(ready) * picture.stored_pixels >= READ_AHEAD_PIXELS:
                yield from ready
                ready = []
        yield from ready

    def _pictures(self) -> Iterator[Picture]:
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
                    refuse_if_large(round(views[size].width), round(views[size].height))
                waiting = Picture(frame, views[size], start, end)
            if waiting is None:
                raise MediaError(NO_PICTURE)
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


@dataclass(frozen=True)
class Timeline:
    """The times of all N frames of a file, for results that another program has numbered by frame."""

    edges: NDArray[np.float64]
    """[N + 1], on a player's clock."""
    size: tuple[float, float]
    """Upright, in stored pixels."""
    stated_end: float | None

    @classmethod
    def of(cls, path: Path) -> Timeline:
        with open_decoder(Media(str(path))) as decoder:
            first = next(decoder.frames(0, None), None)
        if first is None:
            raise MediaError(NO_PICTURE)
        view = View.of(first.frame, 1, WHOLE_FRAME)
        with open_decoder(Media(str(path))) as decoder:
            return cls(np.array(decoder.frame_edges()), (view.width, view.height), decoder.stated_end)

    def span(
        self, media: Media
    ) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64], tuple[Problem, ...]]:
        """The numbers, starts and ends of the frames that show within a clip, and what is amiss."""
        edges = self.edges.clip(media.start, media.end) - media.start
        shown = np.flatnonzero(np.diff(edges) > ROUNDING_SECONDS)
        if not len(shown):
            raise MediaError(NO_PICTURE)
        numbers = np.arange(shown[0], shown[-1] + 1)
        problems = cut_short("vision", media, self.stated_end, self.edges[-1])
        return numbers, edges[numbers], edges[numbers + 1], problems
