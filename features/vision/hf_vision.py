"""Embeddings of the levelled face from any Hugging Face image model."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from affectflow.errors import AffectflowError
from affectflow.features.model_extractor import ModelExtractor, ModelOptions
from affectflow.features.vision.face.options import FACE_LIBRARIES, FaceOptions, RgbImage
from affectflow.features.vision.face.weights import find_weights
from affectflow.records import Clip, Column, Frames

if TYPE_CHECKING:
    from affectflow.features.vision.face.tracking import FaceTrack

CROPS_AT_ONCE = 16


class HfVision(ModelExtractor):
    modality = "vision"
    version = 1
    libraries = (*FACE_LIBRARIES, "transformers")
    memory_gb = 2.0
    batch_size = 4

    class Options(ModelOptions, FaceOptions):
        model: str = "facebook/dinov2-small"
        fps: float = Field(default=5, gt=0, le=240)
        """How many faces a second are embedded. The face is followed at 25 a second or more."""
        pooling: Literal["model", "mean"] = "model"
        """The model's own summary of an image, or the mean of its last layer."""

    @classmethod
    def check(cls, options: Options) -> None:
        files = "config", "preprocessor_config", "processor_config"
        if not any(key.startswith("image_") for file in files for key in options.pretrained.config(file)):
            raise AffectflowError(f"The model '{options.model}' is not an image model.")
        find_weights(options.model_dir)

    def __init__(self, options: Options) -> None:
        from affectflow.features.vision.face.tracking import FaceTracker
        from affectflow.features.vision.image_model import ImageModel

        super().__init__(options)
        self._model = ImageModel(options.pretrained, options.pooling)
        self._tracker = FaceTracker(
            FaceOptions(fps=max(options.fps, FaceOptions().fps), model_dir=options.model_dir)
        )
        self.columns = tuple(Column(f"face_{index}") for index in range(self._model.width))

    def extract(self, clip: Clip) -> Frames:
        track = self._tracker.track(clip)
        first, last = _periods(track, self.options.fps).T
        valid = track.valid[first]
        values = np.zeros((len(first), len(self.columns)), np.float32)
        if valid.any():
            crops = self._crops(clip, track, set((first + last)[valid] // 2))
            batches = iter(lambda: list(islice(crops, CROPS_AT_ONCE)), [])
            values[valid] = np.concatenate([self._model.embed(batch) for batch in batches])
        return self.frames(values, track.start[first], track.end[last], valid=valid, problems=track.problems)

    def _crops(self, clip: Clip, track: FaceTrack, wanted: set[int]) -> Iterator[RgbImage]:
        from affectflow.features.vision.face.tracking import levelled

        for index, (picture, face) in enumerate(self._tracker.pictures(clip, track)):
            if face and index in wanted:
                yield levelled(picture, face.square, self._model.size)


def _periods(track: FaceTrack, fps: float) -> NDArray[np.int64]:
    """[P, 2]: the first and last frame of each period, which also ends where the face comes or goes."""
    slots = np.floor((track.start + track.end) / 2 * fps)
    keys = list(zip(slots.tolist(), track.valid.tolist(), strict=True))
    runs = (list(run) for _, run in groupby(range(len(keys)), keys.__getitem__))
    return np.array([(run[0], run[-1]) for run in runs])
