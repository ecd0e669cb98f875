"""Measures of expression, and head pose, from Google's Face Mesh (Kartynnik et al., 2019)."""

import numpy as np

from affectflow.features.extractor import Extractor
from affectflow.features.vision.face.geometry import MEASURES, POSE, HeadShape
from affectflow.features.vision.face.options import FACE_LIBRARIES, FaceOptions
from affectflow.features.vision.face.weights import RELEASE, find_weights
from affectflow.records import Clip, Column, Frames


class FaceMesh(Extractor):
    modality = "vision"
    version = 1
    libraries = FACE_LIBRARIES
    batch_size = 32

    class Options(FaceOptions):
        landmarks: bool = False
        """Add the 468 points in the head's frame. They also tell who the person is."""

    def __init__(self, options: Options) -> None:
        from affectflow.features.vision.face.networks import POINTS
        from affectflow.features.vision.face.tracking import FaceTracker

        super().__init__(options)
        self._tracker = FaceTracker(options)
        self.columns = (*map(Column, MEASURES), *(Column(name, "angle") for name in POSE))
        if options.landmarks:
            self.columns += tuple(Column(f"point_{n}_{axis}") for n in range(POINTS) for axis in "xyz")

    @classmethod
    def prepare(cls, options: Options) -> dict[str, str]:
        find_weights(options.model_dir)
        return {"model": "face_landmark", "revision": RELEASE}

    def extract(self, clip: Clip) -> Frames:
        track = self._tracker.track(clip)
        values = np.zeros((len(track.start), len(self.columns)), np.float32)
        valid = track.valid
        if valid.any():
            head = HeadShape(track.points)
            parts = [*map(head.measure, MEASURES), head.pose()]
            if self.options.landmarks:
                parts.append(head.landmarks().reshape(valid.sum(), -1))
            values[valid] = np.column_stack(parts)
        return self.frames(values, track.start, track.end, valid=valid, problems=track.problems)
