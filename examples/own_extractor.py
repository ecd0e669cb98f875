"""An extractor of your own: loudness and zero crossings.

Put this file in a workspace, and name it in params.yaml as `loudness: {kind: "own_extractor:Loudness"}`.
"""

import numpy as np

from affectflow import options
from affectflow.features.extractor import Extractor
from affectflow.features.media.audio import SAMPLE_RATE, read_audio
from affectflow.records import Clip, Column, Frames


class Loudness(Extractor):
    modality = "audio"
    columns = (Column("rms"), Column("zero_crossings"))

    class Options(options.Options):
        seconds: float = 0.02

    def extract(self, clip: Clip) -> Frames:
        sound = read_audio(clip.audio)
        size = round(self.options.seconds * SAMPLE_RATE)
        pieces = np.split(sound.samples, range(size, len(sound.samples), size))
        values = [[np.sqrt(np.mean(piece**2)), np.diff(piece > 0).sum()] for piece in pieces]
        edges = np.cumsum([0, *map(len, pieces)]) / SAMPLE_RATE
        return self.frames(values, edges[:-1], edges[1:], problems=sound.problems)
