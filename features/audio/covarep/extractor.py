"""COVAREP's columns every 10 ms, computed without MATLAB."""

import numpy as np

from affectflow.features.extractor import Extractor
from affectflow.records import Clip, Column, Frames

ROW_SECONDS = 0.01
# COVAREP's creak comes from a trained network whose weights cannot be redistributed here.
CREAK_NOTE = {"creak": "not computed: the column holds zeros"}
COLUMNS = (
    Column("F0", "voiced"),
    Column("VUV"),
    *(Column(name, "voiced") for name in ("NAQ", "QOQ", "H1H2", "PSP", "MDQ")),
    Column("peakSlope"),
    Column("Rd", "voiced"),
    Column("Rd_conf", "voiced"),
    Column("creak"),
    *(Column(f"MCEP_{n}") for n in range(25)),
    *(Column(f"HMPDM_{n}", "angle") for n in range(25)),
    *(Column(f"HMPDD_{n}") for n in range(13)),
)


class Covarep(Extractor):
    modality = "audio"
    version = 1
    libraries = ("av",)
    memory_gb = 2.0  # for a clip of the greatest length

    class Options(Extractor.Options):
        quirks: bool = False
        """Give the original's 74 columns: Rd from a conjugated pulse, MCEP stretched in time, zero creak."""

    @classmethod
    def pools_spread(cls, options: Options) -> bool:
        return True

    def __init__(self, options: Options) -> None:
        from threadpoolctl import ThreadpoolController

        from affectflow.features.audio.covarep.analysis import analyse

        super().__init__(options)
        self.columns = tuple(column for column in COLUMNS if options.quirks or column.name != "creak")
        self._analyse = analyse
        self._threads = ThreadpoolController()

    @classmethod
    def remarks(cls, options: Options) -> dict[str, str]:
        if options.quirks:
            return {"Rd": "conjugated pulse, as in COVAREP 1.4.2", "MCEP": "stretched in time", **CREAK_NOTE}
        return {"Rd": "as published, and as in COVAREP 1.4.1", "MCEP": "at true times"}

    def extract(self, clip: Clip) -> Frames:
        from affectflow.features.media.audio import read_audio

        sound = read_audio(clip.audio)
        with self._threads.limit(limits=1):
            result = self._analyse(sound.samples, self.options.quirks)
        edges = np.minimum(np.arange(len(result.values) + 1) * ROW_SECONDS, sound.duration)
        return self.frames(
            result.values,
            edges[:-1],
            edges[1:],
            valid=result.valid,
            voiced=result.voiced,
            problems=[*sound.problems, *(self.problem(*problem) for problem in result.problems)],
            info=dict(CREAK_NOTE) if self.options.quirks else {},
        )
