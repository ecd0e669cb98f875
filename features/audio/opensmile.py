"""openSMILE's low-level descriptors, every 10 ms, or its functionals of a whole clip.

openSMILE joins measures by frame number, though their windows have different centres. Here each
column is moved by whole frames, so that a row describes one moment.
"""

from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from affectflow.features.audio.frame_times import frame_spans
from affectflow.features.extractor import Extractor
from affectflow.features.media.audio import SAMPLE_RATE, read_audio
from affectflow.features.spans import nearest
from affectflow.records import Clip, Column, Frames, Problem

FRAME_SETS = ("eGeMAPSv02", "ComParE_2016")  # those whose windows are known here
HOP = SAMPLE_RATE // 100  # samples
TAIL = 10 * HOP  # samples mirrored past the clip's end, so that its last moments get whole windows
LOUDEST = 32767 / 32768  # the package converts samples to 16 bits, where a louder one would wrap around
NOTED_CLIPPING = 0.001  # of a clip's samples; lossy decoders overshoot in a few

# Columns by the start of their names. Most come from a 20 ms window, whose centre is one hop after its
# start. These come from a 60 ms window, whose centre is two hops later still:
LONG_WINDOW = ("F0", "voicing", "HNR", "logRelF0", "F1amplitude", "F2amplitude", "F3amplitude", "pcm_zcr")
LONG_WINDOW_LEAD = 2  # frames
# These compare the pitch periods around the window's start, and only if the 60 ms window is voiced:
PER_PERIOD = ("jitter", "shimmer", "logHNR")
PER_PERIOD_LAG = 1  # frames
VOICED_ONLY = ("F0", "F1", "F2", "F3", "HNR", "logRelF0", *PER_PERIOD)


class OpenSmile(Extractor):
    modality = "audio"
    version = 1
    libraries = ("opensmile", "av")
    memory_gb = 1.7  # for the longest clip, which the package copies several times
    batch_size = 64

    class Options(Extractor.Options):
        set: Literal["eGeMAPSv02", "ComParE_2016", "IS09", "IS10", "IS13", "emobase"] = "eGeMAPSv02"
        level: Literal["frames", "functionals"] = "frames"
        """`functionals` gives one vector for the whole clip."""

        @model_validator(mode="after")
        def _has_frames(self) -> Self:
            if self.level == "frames" and self.set not in FRAME_SETS:
                raise ValueError(
                    f"{self.set} needs `level: functionals`. For frames, choose {' or '.join(FRAME_SETS)}."
                )
            return self

    @classmethod
    def pools_spread(cls, options: Options) -> bool:
        return options.level == "frames"

    def __init__(self, options: Options) -> None:
        from opensmile import FeatureLevel, FeatureSet, Smile

        super().__init__(options)
        if options.level == "functionals":
            self._smile = Smile(FeatureSet[options.set], FeatureLevel.Functionals)
            self.columns = tuple(map(Column, self._smile.feature_names))
            return
        self._smile = Smile(FeatureSet[options.set], FeatureLevel.LowLevelDescriptors)
        names = self._smile.feature_names
        self.columns = tuple(
            Column(name, "voiced" if name.startswith(VOICED_ONLY) else "mean") for name in names
        )
        self._long_window = [name.startswith(LONG_WINDOW) for name in names]
        self._per_period = [name.startswith(PER_PERIOD) for name in names]
        self._amplitudes = ["amplitude" in name for name in names]
        self._pitch = next(index for index, name in enumerate(names) if name.startswith("F0"))

    def extract(self, clip: Clip) -> Frames:
        sound = read_audio(clip.audio)
        length = len(sound.samples)
        problems = list(sound.problems)
        if (loud := np.mean(abs(sound.samples) > 1)) > NOTED_CLIPPING:
            problems.append(self.problem("repaired", f"samples above full scale were clipped: {loud:.1%}"))
        samples = sound.samples.clip(-1, LOUDEST)
        if self.options.level == "functionals":
            return self._functionals(samples, problems)
        samples = np.pad(samples, (0, TAIL), "symmetric")
        raw = self._smile(samples, SAMPLE_RATE)[0].T  # Row k holds the windows that start at k hops.
        count = max(1, (length - 1) // HOP)
        long_rows = np.maximum(np.arange(count) - LONG_WINDOW_LEAD, 0)
        pitched = raw[:, self._pitch] > 0
        raw[:, self._amplitudes] = raw[:, self._amplitudes][_amplitude_rows(pitched)]
        values = raw[:count].copy()
        values[:, self._long_window] = raw[:, self._long_window][long_rows]
        values[:, self._per_period] = raw[:, self._per_period][_period_rows(pitched, long_rows)]
        start, end = frame_spans(count, HOP, HOP, length)
        return self.frames(values, start, end, voiced=pitched[long_rows], problems=problems)

    def _functionals(self, samples: NDArray[np.float32], problems: list[Problem]) -> Frames:
        if (lacking := TAIL - len(samples)) > 0:
            problems.append(
                self.problem("repaired", "the clip is too short for functionals, and was mirrored")
            )
        values = self._smile(np.pad(samples, (0, max(lacking, 0)), "symmetric"), SAMPLE_RATE)[0].T
        return self.frames(values, [0], [len(samples) / SAMPLE_RATE], problems=problems)


def _period_rows(pitched: NDArray[np.bool_], long_rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each output row, the raw row that has its jitter, shimmer and HNR.

    openSMILE stops measuring them shortly before a voiced stretch ends, and smooths its last measure with
    the unvoiced filler. The rest of the stretch keeps the last clean measure.
    """
    clean = pitched & np.append(pitched[1:], False)
    last_clean = np.maximum.accumulate(np.where(clean, np.arange(len(clean)), -1))
    rows = last_clean[np.arange(len(long_rows)) + PER_PERIOD_LAG]
    return np.where(pitched[long_rows] & (rows >= long_rows - 1) & (rows >= 0), rows, long_rows)


def _amplitude_rows(pitched: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each raw row, the one that has its formant amplitudes.

    Where unvoiced they are -201 dB, and openSMILE smooths that into the ends of each voiced stretch, which
    then read some 60 dB low. Those frames take the nearest measure from inside a stretch.
    """
    rows = np.arange(len(pitched))
    around = np.pad(pitched, 1, "edge")
    inner = np.flatnonzero(pitched & around[:-2] & around[2:])
    if not len(inner):
        return rows
    return np.where(pitched, inner[nearest(inner, rows)], rows)
