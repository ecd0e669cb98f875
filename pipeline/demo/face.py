"""A face drawn from flat shapes. It is nobody's likeness, yet face models find and follow it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Colour = tuple[int, int, int]
SUBPIXEL_BITS = 4  # OpenCV draws at a sixteenth of a pixel, so that slow movement is smooth
WHITE: Colour = (245, 245, 240)
BLACK: Colour = (20, 15, 15)
MOUTH: Colour = (60, 18, 24)


@dataclass(frozen=True)
class Look:
    """What stays the same about one speaker. Colours are RGB."""

    skin: Colour = (228, 180, 150)
    hair: Colour = (70, 45, 30)
    eyes: Colour = (70, 100, 130)
    shirt: Colour = (60, 90, 140)
    background: Colour = (200, 210, 215)
    width: float = 0.74
    """The head's width as a share of its height."""
    long_hair: bool = False


def draw_face(
    size: tuple[int, int] = (320, 240),
    *,
    centre: tuple[float, float] = (0.5, 0.5),
    height: float = 0.6,
    look: Look = Look(),
    smile: float = 0.0,
    jaw: float = 0.0,
    blink: float = 0.0,
    roll: float = 0.0,
    onto: NDArray[np.uint8] | None = None,
) -> NDArray[np.uint8]:
    """An RGB picture [height, width, 3] of `size` (width, height), or a copy of `onto` with a face added.

    `centre` and the head's `height` are shares of the picture. `smile` is from -1 (a frown) to 1, `jaw`
    and `blink` from 0 to 1 (mouth wide open, eyes shut), and `roll` is in degrees, clockwise.
    """
    picture = np.full((size[1], size[0], 3), look.background, np.uint8) if onto is None else onto.copy()
    pen = _Pen(picture, centre, height, roll)
    _draw_head(pen, look, jaw)
    for side in (-1, 1):
        _draw_eye(pen, look, side, smile, blink)
    _draw_nose(pen, look)
    _draw_mouth(pen, look, smile, jaw)
    return picture


class _Pen:
    """Draws in the head's own frame: its centre is (0, 0), its crown (0, -1) and its chin (0, 1)."""

    def __init__(
        self, picture: NDArray[np.uint8], centre: tuple[float, float], height: float, roll: float
    ) -> None:
        self._picture = picture
        rows, columns = picture.shape[:2]
        cos, sin = np.cos(np.radians(roll)), np.sin(np.radians(roll))
        self._matrix = height * rows / 2 * np.array([[cos, sin], [-sin, cos]])
        self._origin = np.array([centre[0] * columns, centre[1] * rows])

    def fill(self, x: ArrayLike, y: ArrayLike, colour: Colour) -> None:
        pixels = np.column_stack([np.asarray(x), np.asarray(y)]) @ self._matrix + self._origin
        points = np.round(pixels * 2**SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(self._picture, [points], colour, cv2.LINE_AA, SUBPIXEL_BITS)

    def ellipse(self, x: float, y: float, half_width: float, half_height: float, colour: Colour) -> None:
        angle = np.linspace(0, 2 * np.pi, 48)
        self.fill(x + half_width * np.cos(angle), y + half_height * np.sin(angle), colour)

    def band(self, x: NDArray, top: NDArray, bottom: NDArray, colour: Colour) -> None:
        """The area between two curves."""
        self.fill(np.r_[x, x[::-1]], np.r_[top, bottom[::-1]], colour)


_ACROSS = np.linspace(-1, 1, 25)
_ARCH = 1 - _ACROSS**2


def _shade(colour: Colour, red: float, green: float, blue: float) -> Colour:
    return round(colour[0] * red), round(colour[1] * green), round(colour[2] * blue)


def _draw_head(pen: _Pen, look: Look, jaw: float) -> None:
    shadow = _shade(look.skin, 0.82, 0.78, 0.76)
    if look.long_hair:
        pen.ellipse(0, 0.15, look.width + 0.2, 1.2, look.hair)
    pen.ellipse(0, 2.05, 1.45, 0.85, look.shirt)
    pen.ellipse(0, 0.95, 0.38, 0.48, shadow)
    pen.ellipse(0, -0.3, look.width + 0.06, 0.8, look.hair)
    for side in (-1, 1):
        pen.ellipse(side * look.width, 0.05, 0.09, 0.18, shadow)
    outline = np.sqrt(_ARCH)
    pen.ellipse(0, 0, look.width, 0.78, look.skin)
    angle = np.linspace(0, np.pi, 32)
    pen.fill(look.width * np.cos(angle), (1 + 0.14 * jaw) * np.sin(angle), look.skin)
    pen.band(0.8 * look.width * _ACROSS, -0.5 - 0.45 * outline, -0.5 - 0.18 * outline, look.hair)


def _draw_eye(pen: _Pen, look: Look, side: int, smile: float, blink: float) -> None:
    x, y = side * 0.31, -0.1
    opening = (1 - blink) * (1 - 0.15 * max(smile, 0))
    across = x + 0.15 * _ACROSS
    lid = y - 0.07 * opening * _ARCH
    pen.ellipse(x, y - 0.02, 0.19, 0.11, _shade(look.skin, 0.92, 0.89, 0.88))
    pen.band(across, lid, y + 0.05 * opening * _ARCH, WHITE)
    pen.ellipse(x, y - 0.008, 0.06, 0.058 * opening, look.eyes)
    pen.ellipse(x, y - 0.008, 0.028, 0.028 * opening, BLACK)
    pen.band(across, lid - 0.014, lid, BLACK)
    # A frown draws the brows' inner ends down, and a smile lifts them whole.
    brow = y - 0.17 - 0.04 * _ARCH - 0.025 * smile + 0.03 * min(smile, 0) * side * _ACROSS
    pen.band(x + 0.19 * _ACROSS, brow - 0.015 - 0.025 * _ARCH, brow, look.hair)


def _draw_nose(pen: _Pen, look: Look) -> None:
    pen.fill([-0.04, 0.04, 0.13, -0.13], [-0.08, -0.08, 0.29, 0.29], _shade(look.skin, 0.93, 0.9, 0.89))
    pen.ellipse(0, 0.28, 0.145, 0.055, _shade(look.skin, 0.85, 0.8, 0.78))
    pen.ellipse(0, 0.23, 0.06, 0.055, look.skin)
    for side in (-1, 1):
        pen.ellipse(side * 0.07, 0.3, 0.033, 0.018, _shade(look.skin, 0.45, 0.38, 0.36))


def _draw_mouth(pen: _Pen, look: Look, smile: float, jaw: float) -> None:
    across = (0.26 + 0.06 * smile) * _ACROSS
    fullness = _ARCH**0.7
    top = 0.55 + 0.02 * smile - 0.1 * smile * _ACROSS**2 - 0.02 * jaw * fullness
    bottom = top + 0.2 * jaw * fullness
    pen.band(across, top - 0.05 * fullness, bottom + 0.07 * fullness, _shade(look.skin, 0.8, 0.5, 0.58))
    pen.band(across, top, bottom + 0.006, MOUTH)
    if jaw > 0:
        teeth = slice(4, -4)
        pen.band(across[teeth], top[teeth], (top + np.minimum(0.045, 0.4 * (bottom - top)))[teeth], WHITE)
