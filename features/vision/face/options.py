"""What every extractor of faces declares. This imports no decoder and no network."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from affectflow.options import Options
from affectflow.records import Problem

RgbImage = NDArray[np.uint8]
"""[height, width, 3]"""
NO_FACE = Problem("vision", "absent", "no face found")
FACE_LIBRARIES = "av", "opencv-python-headless"


class FaceOptions(Options):
    fps: float = Field(default=25, gt=0, le=240)
    """The most frames a second that are measured."""
    model_dir: str | None = None
    """A folder with Face Mesh's two files. By default they are downloaded once."""
