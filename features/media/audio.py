"""A clip's sound, as 16 kHz mono."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard
from numpy.typing import NDArray

from affectflow.errors import ClipError, MediaError
from affectflow.features.media.audio_mix import MonoStream
from affectflow.features.media.container import (
    cut_short,
    open_media,
    origin,
    refuse_if_long,
    stated_length,
    stream_end,
)
from affectflow.files import file_stamp
from affectflow.records import Media, Problem

SAMPLE_RATE = 16_000  # Hz
MAX_FILE_SECONDS = 6 * 3600
GAP_SECONDS = 0.05  # a larger jump in the time stamps is a gap or an overlap, and not rounding

DAMAGED = Problem("audio", "suspect", "sound is damaged or incomplete")
GAP = Problem("audio", "repaired", "gap in the sound filled with silence")
OVERLAP = Problem("audio", "repaired", "sound whose time stamps go back was left out")
SILENT = Problem("audio", "suspect", "sound is digital silence")


@dataclass(frozen=True)
class Sound:
    samples: NDArray[np.float32]
    """[N] at `SAMPLE_RATE`, with full scale at 1. Sample 0 is the clip's start."""
    problems: tuple[Problem, ...] = ()

    @property
    def duration(self) -> float:
        return len(self.samples) / SAMPLE_RATE


def read_audio(media: Media | None) -> Sound:
    """Decode a clip. Raises `ClipError` if it has no sound, and `MediaError` if it cannot be read."""
    with open_media(media) as container:
        assert media is not None
        stated_length(container, media)
        track = _track(media.path, file_stamp(Path(media.path)))
        if not track.is_read:
            track.read(container, media)
    last = None if media.end is None else round(media.end * SAMPLE_RATE)
    samples = track.samples[max(0, round(media.start * SAMPLE_RATE)) : last]
    if not len(samples):
        raise MediaError("no sound in the clip's span")
    seconds = len(samples) / SAMPLE_RATE
    refuse_if_long(seconds)
    if not np.isfinite(samples).all():
        raise MediaError("media file is unreadable: its sound holds NaN or infinity")
    problems = cut_short("audio", media, track.stated_end, len(track.samples) / SAMPLE_RATE)
    problems += track.faults_within(media.start, media.start + seconds)
    return Sound(samples.copy(), problems if samples.any() else (*problems, SILENT))


@lru_cache(maxsize=1)
def _track(_path: str, _stamp: tuple[int, ...]) -> _Track:
    """The last file is kept whole, so that it is decoded once for all its spans, and cut to the sample."""
    return _Track()


class _Track:
    """A file's sound on a player's clock: a late start or a gap is silence, and no moment is heard twice."""

    is_read = False

    def read(self, container: InputContainer, media: Media) -> None:
        stream = container.streams.best("audio") if container.streams.audio else None
        if stream is None:
            if container.streams.audio:
                raise MediaError("media file is unreadable: its sound has an unknown format")
            raise ClipError("no audio track")
        self.stated_end = stream_end(container, stream)
        _refuse_long_file(self.stated_end or 0)
        for other in container.streams:
            if other.index != stream.index:
                other.discard = Discard.all
        timeline = _Timeline(origin(container), media)
        # After the last packet, PyAV trips over any stream that appeared in mid-file, as in MPEG-TS.
        with suppress(IndexError):
            for packet in container.demux(stream):
                timeline.add(packet)
        self.samples, self._faults = timeline.finish(), timeline.faults
        self.is_read = True

    def faults_within(self, start: float, end: float) -> tuple[Problem, ...]:
        found = (problem for first, last, problem in self._faults if first <= end and last >= start)
        return tuple(dict.fromkeys(found))


class _Timeline:
    """Lays decoded packets end to end, and follows their time stamps where those jump."""

    def __init__(self, zero: float, media: Media) -> None:
        self.faults: list[tuple[float, float, Problem]] = []
        self._zero, self._media = zero, media
        self._buffer = bytearray()  # grows in place, so a long file is never held twice
        self._mono: MonoStream | None = None
        self._clock = 0.0  # where the next frame is due
        self._to_skip = 0  # samples that belong before the buffer's end

    def add(self, packet: av.Packet) -> None:
        if packet.is_corrupt:
            self._note_damage()
        try:
            frames = packet.decode()
        except av.FFmpegError as error:
            if isinstance(error, MemoryError):
                raise
            self._note_damage()
            return
        for frame in frames:
            assert isinstance(frame, av.AudioFrame)
            self._add_frame(frame)

    def finish(self) -> NDArray[np.float32]:
        if self._mono:
            self._write(self._mono.finish())
        if not self._buffer:
            raise MediaError("media file is unreadable: no sound could be decoded")
        return np.frombuffer(self._buffer, np.float32)

    def _add_frame(self, frame: av.AudioFrame) -> None:
        stamp = frame.time
        time = self._clock if stamp is None else stamp - self._zero
        length = frame.samples / frame.rate
        # A header may state no length, or a false one.
        _refuse_long_file(time + length)
        if self._media.end is None:
            refuse_if_long(time - self._media.start)
        jump = time - self._clock
        if self._mono is None or abs(jump) > GAP_SECONDS or not self._mono.accepts(frame):
            if self._mono:
                self._write(self._mono.finish())
                if abs(jump) > GAP_SECONDS:
                    first, last = sorted((self._clock, time))
                    self.faults.append((first, last, GAP if jump > 0 else OVERLAP))
            self._mono = MonoStream(frame, SAMPLE_RATE)
            self._move_to(time)
        self._clock += length
        self._write(self._mono.add(frame))

    def _move_to(self, time: float) -> None:
        size = np.dtype(np.float32).itemsize
        shift = round(time * SAMPLE_RATE) - len(self._buffer) // size
        self._buffer += bytes(size * max(0, shift))
        self._clock, self._to_skip = time, max(0, -shift)

    def _write(self, pieces: Iterable[NDArray[np.float32]]) -> None:
        for piece in pieces:
            self._buffer += piece[self._to_skip :].data
            self._to_skip = max(0, self._to_skip - len(piece))

    def _note_damage(self) -> None:
        self.faults.append((self._clock - GAP_SECONDS, self._clock + GAP_SECONDS, DAMAGED))


def _refuse_long_file(seconds: float) -> None:
    if seconds > MAX_FILE_SECONDS:
        raise MediaError(f"file is too long: the limit is {MAX_FILE_SECONDS // 3600} hours")
