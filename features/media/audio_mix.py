"""Decoded sound of any layout, format and rate to mono at one rate."""

import av
import numpy as np
from numpy.typing import NDArray

BLOCK_SAMPLES = 1 << 15  # per channel: few calls into NumPy, and still within the processor's cache
CHANNEL_WEIGHTS = {"FC": 1.0, "FL": 0.5, "FR": 0.5, "LFE": 0.0, "LFE2": 0.0}
SURROUND_WEIGHT = 0.35  # 3 dB below the front pair
USUAL_LAYOUTS = {6: "5.1", 8: "7.1"}  # what a player takes so many unlabelled channels to be


class MonoStream:
    """Converts one unbroken stretch of frames that all have the form of `first`."""

    def __init__(self, first: av.AudioFrame, rate: int) -> None:
        self._form = _form(first)
        self._weights = _mix_weights(first.layout)
        self._waiting = av.AudioFifo()
        self._resampler = av.AudioResampler(rate=rate)

    def accepts(self, frame: av.AudioFrame) -> bool:
        return _form(frame) == self._form

    def add(self, frame: av.AudioFrame) -> list[NDArray[np.float32]]:
        """The samples that are ready, in pieces."""
        frame.pts = None
        self._waiting.write(frame)
        return self._convert() if self._waiting.samples >= BLOCK_SAMPLES else []

    def finish(self) -> list[NDArray[np.float32]]:
        return self._convert() + self._resample(None)

    def _convert(self) -> list[NDArray[np.float32]]:
        block = self._waiting.read()
        if block is None:
            return []
        # Mixing comes first, so that only one channel is resampled.
        mixed = np.zeros((1, block.samples), np.float32)
        for weight, channel in zip(self._weights, _channels(block), strict=True):
            mixed += weight * channel
        mono = av.AudioFrame.from_ndarray(mixed, "flt", "mono")
        mono.rate = block.rate
        return self._resample(mono)

    def _resample(self, mono: av.AudioFrame | None) -> list[NDArray[np.float32]]:
        return [frame.to_ndarray()[0] for frame in self._resampler.resample(mono)]


def _form(frame: av.AudioFrame) -> tuple[str, av.AudioLayout, int]:
    return frame.format.name, frame.layout, frame.rate


def _channels(block: av.AudioFrame) -> NDArray[np.float32]:
    """[channels, samples], with full scale at 1."""
    raw = block.to_ndarray()
    channels = (raw if block.format.is_planar else raw.reshape(block.samples, -1).T).astype("f4", copy=False)
    if raw.dtype.kind == "f":
        return channels
    return channels / 2 ** (block.format.bits - 1) - (raw.dtype.kind == "u")


def _mix_weights(layout: av.AudioLayout) -> list[float]:
    """Speech in the centre, or equally in left and right, comes out as loud as it would in mono."""
    names = [channel.name for channel in layout.channels]
    if not CHANNEL_WEIGHTS.keys() & names and len(names) in USUAL_LAYOUTS:
        return _mix_weights(av.AudioLayout(USUAL_LAYOUTS[len(names)]))
    if {"FL", "FR"} <= set(names):
        return [CHANNEL_WEIGHTS.get(name, SURROUND_WEIGHT) for name in names]
    return [1 / len(names)] * len(names)
