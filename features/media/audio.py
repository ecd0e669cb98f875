"""A clip's sound, as 16 kHz mono."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from affectflow.errors import ClipError, MediaError
from affectflow.features.media.container import (
    cut_short,
    open_media,
    origin,
    refuse_if_long,
    stated_length,
    stream_end,
)
from affectflow.records import Media, Problem

SAMPLE_RATE = 16_000  # Hz
MAX_FILE_SECONDS = 6 * 3600
GAP_SECONDS = 0.05  # a larger jump in the time stamps is a gap or an overlap, and not rounding
BLOCK_SECONDS = 10  # decoded sound is mixed and resampled in blocks of this length


@dataclass(frozen=True)
class Sound:
    samples: NDArray[np.float32]
    """[N] at `SAMPLE_RATE`, with full scale at 1. Sample 0 is the utterance's start."""
    problems: tuple[Problem, ...] = ()

    @property
    def duration(self) -> float:
        return len(self.samples) / SAMPLE_RATE


@dataclass(frozen=True)
class _Track:
    samples: NDArray[np.float32]
    stated_end: float | None
    damaged_packets: int


def read_audio(media: Media | None) -> Sound:
    """Decode a clip. Raises `ClipError` if it has no sound, and `MediaError` if it cannot be read."""
    with open_media(media) as container:
        assert media is not None
        stated_length(container, media)
    status = Path(media.path).stat()
    track = _decode(media.path, (status.st_size, status.st_mtime_ns))
    last = None if media.end is None else round(media.end * SAMPLE_RATE)
    samples = track.samples[round(media.start * SAMPLE_RATE) : last].copy()
    if not len(samples):
        raise MediaError("no sound in the clip's span")
    refuse_if_long(len(samples) / SAMPLE_RATE)
    problems = cut_short("audio", media, track.stated_end, len(track.samples) / SAMPLE_RATE)
    if track.damaged_packets and not problems:
        problems = (Problem("audio", "suspect", f"file has damaged sound: {track.damaged_packets} packets"),)
    if not samples.any():
        problems += (Problem("audio", "suspect", "sound is digital silence"),)
    return Sound(samples, problems)


@lru_cache(maxsize=1)
def _decode(path: str, _stamp: tuple[int, int]) -> _Track:
    """Decode a whole file, so that its segments are cut to the sample and it is decoded once for all."""
    with open_media(Media(path)) as container:
        if not container.streams.audio:
            raise ClipError("no audio track")
        stream = container.streams.best("audio")
        assert stream is not None
        stated_end = stream_end(container, stream)
        damaged: list[av.Packet] = []
        parts = []
        filled = 0
        for start, samples in _runs(_frames(container, stream, damaged), origin(container)):
            # As in a player, a late start or a gap is silence, and an overlap is played once.
            if start + len(samples) / SAMPLE_RATE > MAX_FILE_SECONDS:
                raise MediaError(f"file is too long: the limit is {MAX_FILE_SECONDS // 3600} hours")
            shift = round(start * SAMPLE_RATE) - filled
            parts += [np.zeros(max(0, shift), np.float32), samples[max(0, -shift) :]]
            filled += len(parts[-2]) + len(parts[-1])
    if not parts:
        raise MediaError("media file is unreadable: no sound could be decoded")
    samples = np.concatenate(parts)
    if not np.isfinite(samples).all():
        raise MediaError("media file is unreadable: its sound holds NaN or infinity")
    return _Track(samples, stated_end, len(damaged))


def _frames(
    container: InputContainer, stream: av.stream.Stream, damaged: list[av.Packet]
) -> Iterator[av.AudioFrame]:
    for packet in container.demux(stream):
        try:
            yield from packet.decode()  # type: ignore[misc]
        except av.InvalidDataError:
            damaged.append(packet)


def _runs(frames: Iterator[av.AudioFrame], zero: float) -> Iterator[tuple[float, NDArray[np.float32]]]:
    """Each unbroken stretch of sound in one format, with its start on a player's clock."""
    run: _Run | None = None
    for frame in frames:
        time = (run.end if run else 0.0) if frame.time is None else frame.time - zero
        if run and not run.continues_with(frame, time):
            yield run.start, run.finish()
            run = None
        run = run or _Run(frame, time)
        run.add(frame)
    if run:
        yield run.start, run.finish()


class _Run:
    def __init__(self, frame: av.AudioFrame, start: float) -> None:
        self.start = self.end = start
        self._form = _form(frame)
        self._weights = _mix_weights(frame.layout)
        self._resampler = av.AudioResampler("fltp", rate=SAMPLE_RATE)
        self._waiting = av.AudioFifo()
        self._done: list[NDArray[np.float32]] = [np.zeros(0, np.float32)]

    def continues_with(self, frame: av.AudioFrame, time: float) -> bool:
        return abs(time - self.end) <= GAP_SECONDS and _form(frame) == self._form

    def add(self, frame: av.AudioFrame) -> None:
        self.end += frame.samples / frame.rate
        frame.pts = None
        self._waiting.write(frame)
        if self._waiting.samples >= BLOCK_SECONDS * frame.rate:
            self._convert(self._waiting.read())

    def finish(self) -> NDArray[np.float32]:
        if self._waiting.samples:
            self._convert(self._waiting.read())
        self._convert(None)
        return np.concatenate(self._done)

    def _convert(self, block: av.AudioFrame | None) -> None:
        for frame in self._resampler.resample(block):
            planes = frame.to_ndarray()
            self._done.append((self._weights[:, None] * planes).sum(axis=0, dtype=np.float32))


def _form(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.rate


def _mix_weights(layout: av.AudioLayout) -> NDArray[np.float32]:
    """Speech in the centre, or equally in left and right, comes out as loud as it would in mono."""
    names = [channel.name for channel in layout.channels]
    if "FC" not in names:
        heard = [name != "LFE" for name in names]
        return np.array(heard, np.float32) / sum(heard)
    return np.array([{"FC": 1, "FL": 0.5, "FR": 0.5, "LFE": 0}.get(name, 0.35) for name in names], np.float32)
