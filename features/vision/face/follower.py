"""Following faces from picture to picture. The detector runs only at cuts, on a loss, and now and then."""

from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import cv2

from affectflow.features.media.picture import Image, Picture
from affectflow.features.vision.face.networks import Detector, Face, Mesh, Square

SEARCH_SECONDS = 2.0  # between looks for other faces, and between close looks for small ones
CUT_CHANGE = 12.0  # the least mean change in brightness at a cut, of 255
CUT_JUMP = 2.5  # and how many times the change before it, since a moving camera changes every frame
LARGER = 1.25  # a face must be this much larger than a followed one to take its place
NEARBY = 3.0  # a lost face is sought in a square of this many times its crop
CLOSE_LOOK = 0.6  # the share of the picture's longer side that one close look covers
SETTLED = 0.12  # a crop that moves by more than this share of its side is measured again


@dataclass
class Trail:
    """One face within one shot."""

    shot: int
    square: Square
    """Where it was last seen."""
    faces: dict[int, Face] = field(default_factory=dict)
    """By the picture's number."""


class Networks:
    def __init__(self, folder: Path) -> None:
        self.detect, self.mesh = Detector(folder), Mesh(folder)


class Follower:
    """Follows up to `limit` of the largest faces through the pictures of one clip."""

    def __init__(self, networks: Networks, limit: int) -> None:
        self._networks, self._limit = networks, limit
        self.trails: list[Trail] = []
        self.shots: list[int] = []
        """Each picture's shot."""
        self.saw_others = False
        """Whether any picture had several faces."""
        self._followed: list[Trail] = []
        self._lost: list[Trail] = []
        self._thumbnail: Image | None = None
        self._change = 0.0
        self._next_search = 0.0

    def add(self, picture: Picture) -> None:
        cut = self._is_cut(picture)
        self.shots.append(self.shots[-1] + cut if self.shots else 0)
        if cut:
            self._followed, self._lost = [], []
        before, self._followed = self._followed, []
        for trail in before:
            if not self._measure(picture, trail, trail.square):
                self._lost.append(trail)
        due = cut or picture.start >= self._next_search
        if due:
            self._next_search = picture.start + SEARCH_SECONDS
        if due or len(self._followed) < max(1, len(before)):
            self._search(picture, closely=due)

    def _is_cut(self, picture: Picture) -> bool:
        previous, self._thumbnail = self._thumbnail, picture.thumbnail()
        if previous is None:
            return False
        before, self._change = self._change, cv2.norm(previous, self._thumbnail, cv2.NORM_L1) / previous.size
        return self._change > max(CUT_CHANGE, CUT_JUMP * before)

    def _measure(self, picture: Picture, trail: Trail, square: Square, rough: bool = False) -> bool:
        face = self._networks.mesh(picture, square)
        if face and (rough or _shift(square, face.square) > SETTLED):
            face = self._networks.mesh(picture, face.square)
        if face is None or any(face.square.is_on(other.square) for other in self._followed):
            return False
        trail.square, trail.faces[len(self.shots) - 1] = face.square, face
        self._followed.append(trail)
        return True

    def _search(self, picture: Picture, closely: bool) -> None:
        side = max(picture.width, picture.height)
        self._take_up(picture, [Square(picture.width / 2, picture.height / 2, side)])
        if self._followed:
            return
        # The detector misses faces under about a twentieth of what it is shown.
        areas = [Square(x, y, NEARBY * crop) for x, y, crop, _ in (trail.square for trail in self._lost[-1:])]
        areas = [area for area in areas if area.side < side]
        if closely:
            tile = CLOSE_LOOK * side
            across, down = (
                (tile / 2, length - tile / 2) if length > tile else (length / 2,)
                for length in (picture.width, picture.height)
            )
            areas += [Square(x, y, tile) for x, y in product(across, down)]
        self._take_up(picture, areas)

    def _take_up(self, picture: Picture, areas: list[Square]) -> None:
        squares = [square for area in areas for square in self._networks.detect(picture, area)]
        for square in sorted(squares, key=lambda square: -square.side):
            if any(square.is_on(trail.square) for trail in self._followed):
                continue
            self.saw_others |= bool(self._followed)
            smallest = min(self._followed, key=lambda trail: trail.square.side, default=None)
            full = len(self._followed) == self._limit
            if smallest and full and square.side < LARGER * smallest.square.side:
                continue
            known = next((trail for trail in reversed(self._lost) if square.is_on(trail.square)), None)
            trail = known or Trail(self.shots[-1], square)
            if not self._measure(picture, trail, square, rough=True):
                continue
            if known:
                self._lost = [other for other in self._lost if other is not known]
            else:
                self.trails.append(trail)
            if smallest and full:
                self._followed = [other for other in self._followed if other is not smallest]
                del smallest.faces[len(self.shots) - 1]


def _shift(before: Square, after: Square) -> float:
    return max(abs(after.x - before.x), abs(after.y - before.y), abs(after.side - before.side)) / before.side
