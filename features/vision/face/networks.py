"""The two networks: BlazeFace finds faces (Bazarevsky et al., 2019), and Face Mesh places 468 points on one
(Kartynnik et al., 2019)."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from affectflow.features.media.picture import Affine, Picture
from affectflow.features.vision.face.weights import DETECTOR, MESH

INPUT_PIXELS = 192  # of both networks' square input
POINTS = 468
GRID = 48  # the detector has one anchor in each cell of this many by this many
MIN_DETECTION_LOGIT = 0.0  # a probability of one half
MIN_PRESENCE_LOGIT = 0.0
SAME_FACE_OVERLAP = 0.3  # intersection over union
CROP_SCALE = 1.5  # the mesh was trained on crops this much larger than the face
OUTER_EYE_CORNERS = 33, 263


class Square(NamedTuple):
    """A square in a picture: its centre and side in pixels, and its clockwise turn in radians."""

    x: float
    y: float
    side: float
    angle: float = 0.0

    def to_picture(self, pixels: int) -> Affine:
        """Places an image of `pixels` by `pixels` on this square."""
        cos, sin = self.side * math.cos(self.angle), self.side * math.sin(self.angle)
        return np.array(
            [
                [cos / pixels, -sin / pixels, self.x - (cos - sin) / 2],
                [sin / pixels, cos / pixels, self.y - (sin + cos) / 2],
            ]
        )

    def is_on(self, other: Square) -> bool:
        """Whether two face crops hold the same face."""
        return math.hypot(self.x - other.x, self.y - other.y) < max(self.side, other.side) / CROP_SCALE / 2


class Face(NamedTuple):
    points: NDArray[np.float32]
    """[468, 3] in the picture's pixels: right, down and away from the camera."""
    square: Square
    """The levelled crop around these points."""


class _Network:
    def __init__(self, content: bytes) -> None:
        with _silenced():
            self._interpreter = Interpreter(model_content=content, num_threads=1)
            self._interpreter.allocate_tensors()
        self._input = self._interpreter.tensor(self._interpreter.get_input_details()[0]["index"])
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    def _run(self) -> list[NDArray[np.float32]]:
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index) for index in self._outputs]


@contextmanager
def _silenced() -> Iterator[None]:
    """LiteRT announces its back end on standard error, from C++, and has no setting against that."""
    saved = os.dup(2)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


class Detector(_Network):
    def __init__(self, folder: Path) -> None:
        super().__init__((folder / DETECTOR).read_bytes())

    def __call__(self, picture: Picture, area: Square) -> list[Square]:
        """The crops of the faces in an upright `area`."""
        to_picture = area.to_picture(INPUT_PIXELS)
        self._input()[0] = picture.region(to_picture, INPUT_PIXELS, INPUT_PIXELS) * np.float32(2 / 255) - 1
        pairs, logits = self._run()
        logits = logits.ravel()
        cells = np.flatnonzero(logits > MIN_DETECTION_LOGIT)
        cells = cells[np.argsort(-logits[cells], kind="stable")]
        weights = 1 / (1 + np.exp(-logits[cells]))
        anchors = (np.column_stack([cells % GRID, cells // GRID]) + 0.5) * INPUT_PIXELS / GRID
        # [N, 4, 2]: the centre, the size and the two eyes.
        found = pairs.reshape(-1, 8, 2)[cells, :4].astype(float)
        found[:, [0, 2, 3]] += anchors[:, None]
        squares = []
        while len(found):
            same = _overlap(found[:, 0], found[:, 1]) > SAME_FACE_OVERLAP
            same[0] = True
            centre, size, eye, other_eye = np.average(found[same], axis=0, weights=weights[same])
            x, y = to_picture @ (*centre, 1)
            across, down = other_eye - eye
            side = CROP_SCALE * size.max() * area.side / INPUT_PIXELS
            squares.append(Square(float(x), float(y), float(side), math.atan2(down, across)))
            found, weights = found[~same], weights[~same]
        return squares


def _overlap(centres: NDArray[np.float64], sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each box's intersection over union with the first."""
    low, high = centres - sizes / 2, centres + sizes / 2
    shared = (np.minimum(high, high[0]) - np.maximum(low, low[0])).clip(0).prod(axis=1)
    return shared / (sizes.prod(axis=1) + sizes[0].prod() - shared)


class Mesh(_Network):
    def __init__(self, folder: Path) -> None:
        super().__init__((folder / MESH).read_bytes())

    def __call__(self, picture: Picture, square: Square) -> Face | None:
        """The face in a crop, if there is one."""
        to_picture = square.to_picture(INPUT_PIXELS)
        crop = picture.region(to_picture, INPUT_PIXELS, INPUT_PIXELS)
        np.multiply(crop, np.float32(1 / 255), out=self._input()[0])
        found, presence = self._run()
        if not presence.item() > MIN_PRESENCE_LOGIT:
            return None
        (a, b, x), (c, d, y) = to_picture.tolist()
        # [3, 468], since NumPy is several times faster along the last axis.
        points = np.array([[a, b, 0], [c, d, 0], [0, 0, square.side / INPUT_PIXELS]], np.float32) @ (
            found.reshape(POINTS, 3).T
        )
        points[0] += x
        points[1] += y
        (left, top), (right, bottom) = points[:2].min(axis=1).tolist(), points[:2].max(axis=1).tolist()
        across, down, _ = (points[:, OUTER_EYE_CORNERS[1]] - points[:, OUTER_EYE_CORNERS[0]]).tolist()
        side = CROP_SCALE * max(right - left, bottom - top)
        return Face(points.T, Square((left + right) / 2, (top + bottom) / 2, side, math.atan2(down, across)))
