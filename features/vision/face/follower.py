"""Following faces from picture to picture. The detector runs only at cuts, on a loss, and now and then."""

from dataclasses import dataclass, field
from itertools import product
from statistics import median

import cv2

from affectflow.features.media.picture import Image, Picture
from affectflow.features.vision.face.networks import Detector, Face, Mesh, Square

MAX_FACES = 6  # that are followed at once
SEARCH_SECONDS = {False: 2.0, True: 0.5}  # between looks for other faces, if one or all are followed
CUT_CHANGE = 12.0  # the least mean change in brightness at a cut, of 255
CUT_JUMP = 2.5  # and how many times the change before it, since a moving camera changes every frame
CUT_JUMP_WITH_LOSS = 1.5  # enough if every face is lost at once
CUT_MEMORY = 0.6  # the share of a change that still counts one frame later
LARGER = 1.25  # a face must be this much larger than a followed one to take its place
NEARBY = 3.0  # a lost face is sought in a square of this many times its crop
CLOSE_LOOK = 0.6  # the share of the picture's longer side that one close look covers
SAME_SIZE = 1.35  # one face stays within this ratio of its size while it is out of sight
BRIEF_LOSS = 10  # pictures; a face that is found again within these may have moved by its own size
SETTLED = 0.12  # a crop that moves by more than this share of its side is measured again


@dataclass(eq=False)
class Trail:
    """One face within one shot."""

    shot: int
    square: Square
    """Where it was last seen."""
    faces: dict[int, Face] = field(default_factory=dict)
    """By the picture's number."""

    @property
    def usual_side(self) -> float:
        return median(face.square.side for face in self.faces.values())


class Follower:
    """Follows the largest face, or `everyone`, through the pictures of one clip."""

    def __init__(self, detect: Detector, mesh: Mesh, everyone: bool) -> None:
        self._detect, self._mesh, self._everyone = detect, mesh, everyone
        self._limit = MAX_FACES if everyone else 1
        self.trails: list[Trail] = []
        self._index, self._shot = -1, 0
        self.saw_others = False
        """Whether any picture had several faces."""
        self._followed: list[Trail] = []
        self._lost: list[Trail] = []
        self._thumbnail: Image | None = None
        self._change = 0.0
        self._next_search = 0.0

    def add(self, picture: Picture) -> None:
        self._index += 1
        jump = self._jump(picture)
        before, self._followed = self._followed, []
        if jump < CUT_JUMP:
            self._lost += [trail for trail in before if not self._measure(picture, trail, trail.square)]
        cut = jump >= (CUT_JUMP_WITH_LOSS if before and not self._followed else CUT_JUMP)
        if cut:
            self._shot += 1
            self._lost = []
        due = cut or picture.start >= self._next_search
        if due:
            self._next_search = picture.start + SEARCH_SECONDS[self._everyone]
        if due or len(self._followed) < max(1, len(before)):
            self._search(picture, due, new_shot=cut or self._index == 0)

    def _jump(self, picture: Picture) -> float:
        """How many times more this picture differs from the last than those before did; 0 if it is little."""
        previous, self._thumbnail = self._thumbnail, picture.thumbnail()
        if previous is None:
            return 0.0
        change = cv2.norm(previous, self._thumbnail, cv2.NORM_L1) / previous.size
        before, self._change = self._change, max(change, CUT_MEMORY * self._change)
        return change / max(before, 1.0) if change > CUT_CHANGE else 0.0

    def _measure(self, picture: Picture, trail: Trail, square: Square, rough: bool = False) -> bool:
        face = self._mesh(picture, square)
        if face and (rough or _shift(square, face.square) > SETTLED):
            face = self._mesh(picture, face.square)
        if face is None or any(face.square.is_on(other.square) for other in self._followed):
            return False
        trail.square, trail.faces[self._index] = face.square, face
        self._followed.append(trail)
        return True

    def _search(self, picture: Picture, due: bool, new_shot: bool) -> None:
        side = max(picture.width, picture.height)
        self._take_up(picture, [Square(picture.width / 2, picture.height / 2, side)])
        if self._followed and not (self._everyone and new_shot):
            return
        # The detector misses faces under about a twentieth of what it is shown.
        areas = [Square(x, y, NEARBY * crop) for x, y, crop, _ in (trail.square for trail in self._lost[-1:])]
        areas = [area for area in areas if area.side < side]
        if due:
            tile = CLOSE_LOOK * side
            across, down = (
                (tile / 2, length - tile / 2) if length > tile else (length / 2,)
                for length in (picture.width, picture.height)
            )
            areas += [Square(x, y, tile) for x, y in product(across, down)]
        self._take_up(picture, areas)

    def _take_up(self, picture: Picture, areas: list[Square]) -> None:
        squares = [square for area in areas for square in self._detect(picture, area)]
        for square in sorted(squares, key=lambda square: -square.side):
            if any(square.is_on(trail.square) for trail in self._followed):
                continue
            self.saw_others |= bool(self._followed)
            smallest = min(self._followed, key=lambda trail: trail.square.side, default=None)
            full = len(self._followed) == self._limit
            if smallest and full and square.side < LARGER * smallest.square.side:
                continue
            known = next((trail for trail in reversed(self._lost) if self._resumes(trail, square)), None)
            trail = known or Trail(self._shot, square)
            if not self._measure(picture, trail, square, rough=True):
                continue
            if known:
                self._lost.remove(known)
            else:
                self.trails.append(trail)
            if smallest and full:
                self._followed.remove(smallest)
                del smallest.faces[self._index]

    def _resumes(self, trail: Trail, square: Square) -> bool:
        brief = self._index - next(reversed(trail.faces)) <= BRIEF_LOSS
        near = _shift(trail.square, square) < 1 if brief else square.is_on(trail.square)
        return near and similar_size(trail.square.side, square.side)


def similar_size(one: float, other: float) -> bool:
    return 1 / SAME_SIZE < one / other < SAME_SIZE


def _shift(before: Square, after: Square) -> float:
    return max(abs(after.x - before.x), abs(after.y - before.y), abs(after.side - before.side)) / before.side
