"""MFCCs, log-mel bands, pitch and energy, with their deltas, every 10 ms."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from affectflow.features.audio.frame_times import frame_spans
from affectflow.features.extractor import Extractor
from affectflow.features.media.audio import SAMPLE_RATE, read_audio
from affectflow.records import Clip, Column, Frames

HOP = SAMPLE_RATE // 100  # samples
WINDOW = SAMPLE_RATE // 40  # samples: 25 ms
FFT_SIZE = 512
MARGIN = (FFT_SIZE - WINDOW) // 2  # samples of a transform on each side of its window
BLOCK_FRAMES = 2000  # transformed at once, which bounds memory
DELTA_WIDTH = 5  # frames
DELTA_SUFFIXES = ("", "_delta", "_delta2")
SEMITONE_ZERO = 27.5  # Hz, as in eGeMAPS

Feature = Literal["mfcc", "log_mel", "pitch", "energy"]


class Librosa(Extractor):
    modality = "audio"
    version = 1
    libraries = ("librosa", "av")
    memory_gb = 1.2  # for a clip of the greatest length

    class Options(Extractor.Options):
        features: tuple[Feature, ...] = Field(("mfcc", "pitch", "energy"), min_length=1)
        n_mfcc: int = Field(20, ge=1)
        n_mels: int = Field(40, ge=1, le=128)
        deltas: int = Field(2, ge=0, le=2)
        """1 adds each column's slope, and 2 its curvature too."""
        min_pitch: float = Field(65, ge=30)
        max_pitch: float = Field(600, le=2000)
        """Hz."""

        @model_validator(mode="after")
        def _is_consistent(self) -> Self:
            if len(set(self.features)) < len(self.features):
                raise ValueError("features names one feature twice.")
            if "mfcc" in self.features and self.n_mfcc > self.n_mels:
                raise ValueError("n_mfcc cannot be above n_mels.")
            if self.min_pitch >= self.max_pitch:
                raise ValueError("min_pitch must be below max_pitch.")
            return self

    @classmethod
    def pools_spread(cls, options: Options) -> bool:
        return True

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        names = {
            "mfcc": [f"mfcc_{index}" for index in range(options.n_mfcc)],
            "log_mel": [f"log_mel_{index}" for index in range(options.n_mels)],
            "pitch": ["pitch_semitones"],
            "energy": ["energy_db"],
        }
        self.columns = tuple(
            Column(name + suffix, "voiced" if feature == "pitch" else "mean")
            for suffix in DELTA_SUFFIXES[: options.deltas + 1]
            for feature in options.features
            for name in names[feature]
        )

    def extract(self, clip: Clip) -> Frames:
        import librosa

        sound = read_audio(clip.audio)
        tracks = self._spectral(sound.samples)
        voiced = None
        if "pitch" in self.options.features:
            tracks["pitch"], voiced = self._pitch(sound.samples)
        plain = np.vstack([tracks[feature] for feature in self.options.features])
        deltas = [
            librosa.feature.delta(plain, width=DELTA_WIDTH, order=order, mode="nearest")
            for order in range(1, self.options.deltas + 1)
        ]
        values = np.vstack([plain, *deltas]).T
        if voiced is not None:
            values[np.outer(~voiced, [column.pooling == "voiced" for column in self.columns])] = 0
        start, end = frame_spans(len(values), 0, HOP, len(sound.samples))
        return self.frames(values, start, end, voiced=voiced, problems=sound.problems)

    def _spectral(self, samples: NDArray[np.float32]) -> dict[str, NDArray]:
        """Tracks [D, T]. Decibels have a fixed floor, where librosa's default follows the clip's peak."""
        import librosa

        padded = np.pad(samples, FFT_SIZE // 2)
        power, rms = [], []
        for first in range(0, len(samples) + 1, BLOCK_FRAMES * HOP):
            block = padded[first : first + (BLOCK_FRAMES - 1) * HOP + FFT_SIZE]
            framing: dict[str, Any] = {"hop_length": HOP, "center": False}
            power.append(
                librosa.feature.melspectrogram(
                    y=block,
                    sr=SAMPLE_RATE,
                    n_fft=FFT_SIZE,
                    win_length=WINDOW,
                    n_mels=self.options.n_mels,
                    **framing,
                )
            )
            rms.append(librosa.feature.rms(y=block[MARGIN:-MARGIN], frame_length=WINDOW, **framing))
        log_mel = librosa.power_to_db(np.hstack(power), top_db=None)
        return {
            "log_mel": log_mel,
            "mfcc": librosa.feature.mfcc(S=log_mel, n_mfcc=self.options.n_mfcc),
            "energy": librosa.amplitude_to_db(np.hstack(rms), top_db=None),
        }

    def _pitch(self, samples: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Semitones [T] and voicing. Unvoiced frames are bridged, so that deltas see no fall to zero."""
        from affectflow.features.audio.pitch import track_pitch

        hertz = track_pitch(samples, HOP, self.options.min_pitch, self.options.max_pitch)
        voiced = hertz > 0
        if not voiced.any():
            return np.zeros(len(hertz), np.float32), voiced
        semitones = 12 * np.log2(hertz[voiced] / SEMITONE_ZERO)
        return np.interp(np.arange(len(hertz)), np.flatnonzero(voiced), semitones).astype(np.float32), voiced
