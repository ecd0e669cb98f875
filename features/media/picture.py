"""One video frame as a player would show it. Only the regions that are asked for are converted."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import av
import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[Any]
"""Of uint8, which OpenCV's annotations do not promise."""
Affine = NDArray[np.float64]
"""[2, 3]. In all coordinates here, a pixel's corner and not its centre lies at whole numbers."""

PLANAR_FORMATS = {f"yuv{full}{kind}p" for full in ("", "j") for kind in (411, 420, 422, 440, 444)}
BLACK = 16, 128, 128  # in Y, U and V
FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
# The shares of red and blue in brightness, by FFmpeg's AVColorSpace. All others are read as BT.601.
LUMA_WEIGHTS = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
BT601 = 0.299, 0.114
# The squared difference of adjacent rows, over that of rows two apart, is about 0.4 in a progressive
# picture. Past these values, for frames marked as interlaced or not, two moments are woven together.
COMBED_RATIO = {True: 0.7, False: 1.1}
COMB_STRIDE = 3  # rows; odd, so that both fields are looked at
THUMBNAIL = 32, 24  # pixels


@dataclass(frozen=True)
class View:
    """How stored frames are turned, stretched and cropped for showing."""

    width: float
    height: float
    """Of the shown part, in square pixels."""
    to_stored: tuple[float, ...]
    """The affine map, row by row, from shown coordinates to those inside `window`."""
    window: tuple[int, int, int, int]
    """Left, top, right and bottom of the shown part in the stored frame."""

    @classmethod
    def of(cls, frame: av.VideoFrame, pixel_aspect: float, crop: tuple[float, ...]) -> View:
        stored = np.array([frame.width, frame.height])
        stretch = np.diag([max(pixel_aspect, 1), max(1 / pixel_aspect, 1)])
        to_shown = _orientation(frame) @ stretch
        shown = np.abs(to_shown @ stored)
        back = np.linalg.inv(to_shown)
        corners = (np.reshape(crop, (2, 2)) - 0.5) * shown @ back.T + stored / 2
        # Multiples of 2 keep colour planes and fields in step with the brightness plane.
        low = np.minimum(np.round(corners.min(axis=0) / 2) * 2, (stored - 1) // 2 * 2)
        high = np.minimum(np.maximum(np.ceil(np.round(corners.max(axis=0)) / 2) * 2, low + 2), stored)
        size = np.abs(to_shown @ (high - low))
        to_stored = np.column_stack([back, (high - low) / 2 - back @ size / 2])
        left, top, right, bottom = map(int, (*low, *high))
        return cls(
            float(size[0]), float(size[1]), tuple(to_stored.ravel().tolist()), (left, top, right, bottom)
        )


def _orientation(frame: av.VideoFrame) -> NDArray[np.float64]:
    """The file's quarter turns and mirroring. `frame.rotation` would read a mirror as a half turn."""
    data = frame.side_data.get("DISPLAYMATRIX")
    if data is not None:
        matrix = np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2].T.astype(float)
        straight = abs(matrix[0, 0]) >= abs(matrix[0, 1])
        turn = np.sign(matrix) * (np.eye(2) if straight else 1 - np.eye(2))
        if np.linalg.det(turn):
            return turn
    return np.eye(2)


class Picture:
    """The part of a frame inside the clip's crop, upright and with square pixels."""

    def __init__(self, frame: av.VideoFrame, view: View, start: float, end: float) -> None:
        self.start, self.end = start, end
        """The span that the picture stands for, from the clip's start."""
        self.width, self.height = view.width, view.height
        self.stored_pixels = frame.width * frame.height
        self._to_stored = view.to_stored
        self._interlaced = frame.interlaced_frame
        if frame.format.name not in PLANAR_FORMATS:
            frame = frame.reformat(
                format="yuv444p", dst_colorspace="ITU601", dst_color_range="MPEG", threads=1
            )
        self._colours = LUMA_WEIGHTS.get(frame.colorspace, BT601), frame.color_range == FULL_RANGE
        left, top, right, bottom = view.window
        self._planes: list[tuple[Image, int, int]] = []
        for plane in frame.planes:
            rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)
            rows = rows[::-1] if plane.line_size < 0 else rows
            across, down = round(frame.width / plane.width), round(frame.height / plane.height)
            part = rows[top // down : -(-bottom // down), left // across : -(-right // across)]
            self._planes.append((part, across, down))

    def thumbnail(self) -> Image:
        """A coarse sample of the brightness, for comparing frames."""
        return cv2.resize(self._planes[0][0], THUMBNAIL)

    def rgb(self) -> Image:
        """[height, width, 3]: the whole picture."""
        return self.region(np.eye(2, 3), round(self.width), round(self.height))

    def region(self, to_picture: Affine, width: int, height: int) -> Image:
        """[height, width, 3] in RGB, black outside the picture. `to_picture` places the result in it."""
        # Plain floats, because NumPy's overhead on six numbers would show in every frame.
        (p, q, r), (s, t, u) = to_picture.tolist()
        xx, xy, x0, yx, yy, y0 = self._to_stored
        a, b, c = xx * p + xy * s, xx * q + xy * t, xx * r + xy * u + x0
        d, e, f = yx * p + yy * s, yx * q + yy * t, yx * r + yy * u + y0
        fields = (
            2 if self._is_combed(_extent(c, a * width, b * height), _extent(f, d * width, e * height)) else 1
        )

        planes = []
        for (plane, across, down), black in zip(self._planes, BLACK, strict=True):
            # Colour that is stored at half size is also warped at half size.
            step = 2 if across > 1 and width % 2 == height % 2 == 0 else 1
            x, y = step / across, step / down / fields
            matrix = np.array(
                [
                    [a * x, b * x, (a + b) * x / 2 + c / across - 0.5],
                    [d * y, e * y, (d + e) * y / 2 + (f / down - 0.5) / fields],
                ]
            )
            warped = cv2.warpAffine(
                plane[::fields],
                matrix,
                (width // step, height // step),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderValue=(black,),
            )
            planes.append(warped)
        if step == 2 and self._colours == (BT601, False):
            # OpenCV's own conversion takes a fifth of the time, but knows only this commonest kind of colour.
            packed = np.concatenate(planes, axis=None).reshape(-1, width)
            return cv2.cvtColor(packed, cv2.COLOR_YUV2RGB_I420)
        full_size = [planes[0], *(cv2.resize(plane, (width, height)) for plane in planes[1:])]
        return cv2.transform(cv2.merge(full_size), _colour_matrix(*self._colours))

    def _is_combed(self, columns: slice, rows: slice) -> bool:
        """Whether a region must be read from one field. Still regions keep both, and so their detail."""
        part = self._planes[0][0][rows, columns]
        if len(part) < 3 or not part.size:
            return False
        first, second, third = part[:-2:COMB_STRIDE], part[1:-1:COMB_STRIDE], part[2::COMB_STRIDE]
        limit = COMBED_RATIO[self._interlaced] * cv2.norm(first, third, cv2.NORM_L2SQR)
        return all(cv2.norm(second, neighbour, cv2.NORM_L2SQR) > limit for neighbour in (first, third))


def _extent(corner: float, side: float, other_side: float) -> slice:
    low = corner + min(side, 0) + min(other_side, 0)
    return slice(max(0, int(low)), max(0, int(low + abs(side) + abs(other_side))))


@cache
def _colour_matrix(weights: tuple[float, float], full_range: bool) -> NDArray[np.float64]:
    """[3, 4]: from Y, U, V and 1 to R, G, B (ITU-T H.273, section 8.3)."""
    red, blue = weights
    green = 1 - red - blue
    matrix = np.array(
        [
            [1, 0, 2 * (1 - red)],
            [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
            [1, 2 * (1 - blue), 0],
        ]
    ) * ((1, 1, 1) if full_range else (255 / 219, 255 / 224, 255 / 224))
    return np.column_stack([matrix, -matrix @ (0 if full_range else BLACK[0], *BLACK[1:])])
