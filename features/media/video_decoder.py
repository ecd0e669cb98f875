"""A file's video frames in order, each with its time on a player's clock."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from affectflow.errors import MEDIA_ABSENT, ClipError, MediaError
from affectflow.features.media.container import open_media, origin, stream_end
from affectflow.files import file_stamp
from affectflow.records import Media

MAX_PIXELS = 8192 * 4320  # in one frame
STILL_PICTURES = Disposition.attached_pic | Disposition.timed_thumbnails
DEFAULT_RATE = 25  # frames per second, where the file states none
ROUNDING_SECONDS = 1e-4
NEAR_SECONDS = 1.0  # a segment that starts this near to the last one's end needs no seek
FAR_SECONDS = 15.0  # more than the usual distance between key frames
KEPT_PIXELS = 64_000_000  # of the decoded frames that are kept for a next segment that overlaps
SEEK_MARGINS = 0.0, 1.0, FAR_SECONDS, 120.0  # seconds; some containers land after the time asked for


@dataclass(frozen=True)
class Decoded:
    frame: av.VideoFrame
    time: float
    duration: float
    damaged: bool
    """Whether anything was broken between the last key frame and this one."""


class Decoder:
    """An open file that remembers its place, so that segments in time order are decoded once."""

    def __init__(self, media: Media) -> None:
        self._media = media
        self._open()
        self.stamp = _stamp(media.path)

    def _open(self) -> None:
        with ExitStack() as stack:
            self.container = stack.enter_context(open_media(self._media, for_pictures=True))
            self._stream = _video_stream(self.container)
            self.resources = stack.pop_all()
        self._zero = origin(self.container)
        self._tick = float(self._stream.time_base or 1)
        self._period = 1 / float(self._stream.guessed_rate or self._stream.average_rate or DEFAULT_RATE)
        self.stated_end = stream_end(self.container, self._stream)
        self._counted = self.container.format.name == "avi"
        if self._counted and self._stream.frames:
            # FFmpeg shortens a cut-off AVI's duration to fit the file's size, but not its frame count.
            self.stated_end = self._stream.frames * self._tick
        self.pixel_aspect = float(self._stream.sample_aspect_ratio or 1)
        self._frames = self._decode()
        self._kept: deque[Decoded] = deque()

    def frames(self, start: float, end: float | None) -> Iterator[Decoded]:
        """Frames from the one on screen at `start`, or some before it. The caller stops at `end`."""
        if not self._continues_to(start):
            self._seek(start)
        yield from list(self._kept)
        for decoded in self._frames:
            if end is None or decoded.time < end - NEAR_SECONDS:
                self._kept.clear()
            elif len(self._kept) * decoded.frame.width * decoded.frame.height > KEPT_PIXELS:
                self._kept.popleft()
            self._kept.append(decoded)
            yield decoded

    def frame_edges(self) -> list[float]:
        """When each frame of the file starts, and the last one ends. This decodes nothing."""
        packets = (packet for packet in self._packets() if packet.size)
        stamps = [self._packet_stamp(packet) for packet in packets if not packet.is_discard]
        times = sorted(stamp * self._tick - self._zero for stamp in stamps if stamp is not None)
        return [*times, times[-1] + self._period] if times else []

    def _packets(self) -> Iterator[av.Packet]:
        for packet in self.container.demux(self._stream):
            yield packet
            # This one empties the decoder. After it, PyAV fails if damage has made up a stream.
            if not packet.size and packet.dts is None and packet.pos is None:
                return

    def _packet_stamp(self, packet: av.Packet) -> int | None:
        return packet.dts if self._counted else packet.pts

    def _continues_to(self, start: float) -> bool:
        if not self._kept:
            return start <= NEAR_SECONDS
        place = self._kept[-1].time
        if not self._kept[0].time <= start + ROUNDING_SECONDS < place + FAR_SECONDS:
            return False
        index = self._stream.index_entries
        key = index.search_timestamp(round((start + self._zero) / self._tick))
        key_time = index[key].timestamp * self._tick - self._zero if key >= 0 else start
        return key_time <= place + NEAR_SECONDS

    def _seek(self, start: float) -> None:
        for margin in SEEK_MARGINS:
            if start - margin <= NEAR_SECONDS:
                break
            try:
                self.container.seek(int((start - margin + self._zero) / self._tick), stream=self._stream)
            except av.FFmpegError:
                break
            self._frames = self._decode()
            first = next(self._frames, None)
            if first and first.frame.key_frame and first.time <= start + ROUNDING_SECONDS:
                self._kept = deque([first])
                return
        self.resources.close()
        self._open()

    def _decode(self) -> Iterator[Decoded]:
        # AVI has no presentation times. Its frames leave the decoder in the right order, but late by the
        # number that the decoder holds back.
        counted = self._counted
        codec = self._stream.codec_context
        last: Decoded | None = None
        breaks: list[float] = []  # the times of what was broken since the last key frame
        for packet in self._packets():
            try:
                frames, broken = packet.decode(), packet.is_corrupt
            except av.FFmpegError as error:
                if isinstance(error, MemoryError):
                    raise
                frames, broken = [], True
            if broken:
                stamp = self._packet_stamp(packet)
                breaks.append(
                    (last.time if last else 0.0) if stamp is None else stamp * self._tick - self._zero
                )
            for frame in frames:
                refuse_if_large(frame.width, frame.height)
                stamp = frame.dts if counted else frame.pts
                if stamp is None:
                    time = last.time + last.duration if last else 0.0
                else:
                    time = stamp * self._tick - self._zero - counted * codec.reorder_depth * self._period
                if last and time <= last.time:
                    breaks.append(time)
                    continue  # A player shows no frame whose time has passed.
                if frame.key_frame:
                    breaks = [moment for moment in breaks if moment > time - ROUNDING_SECONDS]
                if frame.is_corrupt:
                    breaks.append(time)
                duration = self._period if counted else frame.duration * self._tick or self._period
                damaged = any(moment < time + duration + ROUNDING_SECONDS for moment in breaks)
                last = Decoded(frame, time, duration, damaged)
                yield last


def _video_stream(container: InputContainer) -> av.VideoStream:
    streams = [stream for stream in container.streams.video if not stream.disposition & STILL_PICTURES]
    if not streams:
        raise ClipError("no video track")
    stream = max(streams, key=lambda stream: bool(stream.disposition & Disposition.default))
    if stream.codec_context is None:
        raise MediaError("media file is unreadable: its video codec is unknown")
    refuse_if_large(stream.codec_context.width, stream.codec_context.height)
    stream.codec_context.thread_count = 1  # Workers already use every core.
    return stream


def refuse_if_large(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise MediaError(f"frames are too large: {width} x {height}, and the limit is {MAX_PIXELS:,} pixels")


def _stamp(path: str) -> tuple[object, ...]:
    # A forked process must not use its parent's decoder, with which it would share the place in the file.
    return os.getpid(), path, *file_stamp(Path(path))


_idle: list[Decoder] = []
_idle_lock = threading.Lock()


@contextmanager
def open_decoder(media: Media | None) -> Iterator[Decoder]:
    """Lend a decoder: the last segment's, if that was of the same file. Errors are those of `open_media`."""
    with _idle_lock:
        decoder = _idle.pop() if _idle else None
    if decoder and not (media and Path(media.path).is_file() and decoder.stamp == _stamp(media.path)):
        decoder.resources.close()
        decoder = None
    if media is None:
        raise MediaError(MEDIA_ABSENT)
    decoder = decoder or Decoder(media)
    with ExitStack() as stack:
        stack.push(lambda *error: decoder.resources.__exit__(*error))
        yield decoder
        with _idle_lock:
            if media.end is not None and not _idle:
                _idle.append(decoder)
                stack.pop_all()
