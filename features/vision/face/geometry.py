"""Head pose, and measures of expression in the head's own frame, from Face Mesh's points.

Left and right are the person's own. Lengths are shares of the distance between the outer eye corners.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float32]
"""[T, 468, 3]"""

# The head's axes: towards its left, down, and towards its back.
ACROSS, DOWN, BACK = range(3)
# Points on bone, which expressions hardly move.
RIGHT_SIDE, LEFT_SIDE = [33, 133, 127, 234, 21], [263, 362, 356, 454, 251]
FOREHEAD, NOSE_BASE, NOSE_RIDGE, EARS = [10, 109, 338], [2, 97, 326], [195, 5], [234, 454]
FOREHEAD_SLOPE = 0.15  # radians by which the line from the forehead to the nose's base leans forward
RIGHT_EYE, LEFT_EYE = [33, 133], [263, 362]
EYES = RIGHT_EYE + LEFT_EYE
LIPS = [0, 13, 14, 17]


class Measure(NamedTuple):
    """How far the mean of some points lies from the mean of others, along one of the head's axes."""

    axis: int
    origin: list[int]
    target: list[int]


MEASURES = {
    "inner_brow_height_left": Measure(DOWN, [336, 285], LEFT_EYE),
    "inner_brow_height_right": Measure(DOWN, [107, 55], RIGHT_EYE),
    "outer_brow_height_left": Measure(DOWN, [293, 283, 334], LEFT_EYE),
    "outer_brow_height_right": Measure(DOWN, [63, 53, 105], RIGHT_EYE),
    "brow_gap": Measure(ACROSS, [107, 55], [336, 285]),
    "eye_opening_left": Measure(DOWN, [385, 386, 387], [380, 374, 373]),
    "eye_opening_right": Measure(DOWN, [158, 159, 160], [153, 145, 144]),
    "cheek_height_left": Measure(DOWN, [280, 425, 330], NOSE_BASE),
    "cheek_height_right": Measure(DOWN, [50, 205, 101], NOSE_BASE),
    "nose_length": Measure(DOWN, EYES, [98, 327]),
    "nose_width": Measure(ACROSS, [129, 64], [358, 294]),
    "smile_left": Measure(DOWN, [291, 308], [0, 13]),
    "smile_right": Measure(DOWN, [61, 78], [0, 13]),
    "mouth_width": Measure(ACROSS, [61], [291]),
    "mouth_opening": Measure(DOWN, [82, 13, 312], [87, 14, 317]),
    "mouth_shift": Measure(ACROSS, NOSE_BASE, LIPS),
    "upper_lip_drop": Measure(DOWN, NOSE_BASE, [37, 0, 267]),
    "upper_lip_thickness": Measure(DOWN, [37, 0, 267], [82, 13, 312]),
    "lower_lip_thickness": Measure(DOWN, [87, 14, 317], [84, 17, 314]),
    "lip_protrusion": Measure(BACK, LIPS, [61, 291]),
    "chin_length": Measure(DOWN, [84, 17, 314], [148, 152, 377]),
    "jaw_drop": Measure(DOWN, NOSE_BASE, [148, 152, 377]),
    "jaw_shift": Measure(ACROSS, NOSE_BASE, [148, 152, 377]),
}
POSE = "head_pitch", "head_yaw", "head_roll"


class HeadShape:
    """One face over T frames."""

    def __init__(self, points: Points) -> None:
        self._points = points
        across = _unit(self._line(RIGHT_SIDE, LEFT_SIDE))
        upright = _unit(np.cross(across, self._line(FOREHEAD, NOSE_BASE)))
        level = _unit(self._line(NOSE_RIDGE, EARS))
        # Two estimates of the direction to the back of the head, averaged.
        back = upright * np.cos(FOREHEAD_SLOPE) - np.cross(upright, across) * np.sin(FOREHEAD_SLOPE) + level
        down = _unit(np.cross(back, across))
        self._axes = np.stack([across, down, np.cross(across, down)], axis=2).astype(np.float32)
        """[T, 3, 3]: each column is one of the head's axes, as the camera sees it."""
        self._unit_length = np.linalg.norm(self._line(RIGHT_EYE[:1], LEFT_EYE[:1]), axis=1)

    def _line(self, origin: list[int], target: list[int]) -> NDArray[np.float32]:
        return self._points[:, target].mean(axis=1) - self._points[:, origin].mean(axis=1)

    def measure(self, name: str) -> NDArray[np.float32]:
        """[T]"""
        axis, origin, target = MEASURES[name]
        along = (self._line(origin, target) * self._axes[:, :, axis]).sum(axis=1)
        return (along / self._unit_length).astype(np.float32)

    def pose(self) -> NDArray[np.float32]:
        """[T, 3] in radians, such that the head's turn is Rx(pitch) Ry(yaw) Rz(roll), as in OpenFace."""
        turn = self._axes
        pitch, roll = np.arctan2(-turn[:, 1, 2], turn[:, 2, 2]), np.arctan2(-turn[:, 0, 1], turn[:, 0, 0])
        return np.column_stack([pitch, np.arcsin(turn[:, 0, 2].clip(-1, 1)), roll])

    def landmarks(self) -> Points:
        """The points along the head's axes, from between the eyes."""
        centred = self._points - self._points[:, EYES].mean(axis=1, keepdims=True)
        return centred @ (self._axes / self._unit_length[:, None, None])


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
