"""The face of a clip, frame by frame. Extractors and viewers all get it from `FaceTracker`."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import cv2
import numpy as np
from numpy.typing import NDArray

from affectflow.features.media.picture import Image, Picture
from affectflow.features.media.video import Video
from affectflow.features.vision.face.follower import Follower
from affectflow.features.vision.face.geometry import Points
from affectflow.features.vision.face.networks import CROP_SCALE, POINTS, Detector, Face, Mesh, Square
from affectflow.features.vision.face.options import NO_FACE, FaceOptions
from affectflow.features.vision.face.speaker import choose_speaker
from affectflow.features.vision.face.weights import find_weights
from affectflow.records import Clip, Problem


@dataclass(frozen=True)
class FaceTrack:
    """The chosen face in each of a clip's T sampled frames."""

    start: NDArray[np.float64]
    end: NDArray[np.float64]
    faces: tuple[Face | None, ...]
    size: tuple[float, float]
    """The pictures' width and height."""
    has_others: bool
    """Whether the clip also shows a face that was not chosen."""
    problems: tuple[Problem, ...]

    @property
    def valid(self) -> NDArray[np.bool_]:
        return np.array([face is not None for face in self.faces])

    @property
    def points(self) -> Points:
        """Of the valid frames only."""
        return np.array([face.points for face in self.faces if face], np.float32).reshape(-1, POINTS, 3)

    def holds(self, frames: NDArray[np.int64], places: NDArray[np.float64]) -> NDArray[np.bool_]:
        """[N]: whether, in those frames, `places` [N, 2], as shares of the picture, lie on the face."""
        squares = np.array([face.square[:3] if face else (0, 0, 0) for face in self.faces])
        squares = squares.take(frames, axis=0, mode="clip")
        distance = np.linalg.norm(places * self.size - squares[:, :2], axis=1)
        return distance < squares[:, 2] / CROP_SCALE / 2


@dataclass(frozen=True)
class FaceCrop:
    start: float
    end: float
    image: Image | None
    """[size, size, 3] in RGB, with the eyes level. None where the frame is not valid."""

    @property
    def valid(self) -> bool:
        return self.image is not None


class FaceTracker:
    def __init__(self, options: FaceOptions | None = None) -> None:
        options = options or FaceOptions()
        cv2.setNumThreads(0)  # On images this small, threads cost more than they save.
        self._fps = options.fps
        folder = find_weights(options.model_dir)
        self._networks = Detector(folder), Mesh(folder)

    def track(self, clip: Clip) -> FaceTrack:
        """Follow the face that `clip.video.face` asks for. Raises what `Video` raises."""
        video = Video(clip.video, self._fps)
        by_speech = clip.video is not None and clip.video.face == "speaker"
        follower = Follower(*self._networks, everyone=by_speech)
        spans = []
        for picture in video:
            follower.add(picture)
            spans.append((picture.start, picture.end))
        start, end = np.array(spans).T
        seen = [trail for trail in follower.trails if trail.faces]
        trails, problems = seen, [] if seen else [NO_FACE]
        if seen and by_speech:
            trails, problems = choose_speaker(seen, start, end, clip.audio)
        chosen = {index: face for trail in trails for index, face in trail.faces.items()}
        faces = tuple(chosen.get(index) for index in range(len(start)))
        has_others = follower.saw_others or len(trails) < len(seen)
        size = picture.width, picture.height
        return FaceTrack(start, end, faces, size, has_others, (*video.problems, *problems))

    def pictures(self, clip: Clip, track: FaceTrack) -> Iterator[tuple[Picture, Face | None]]:
        """Decode the clip again: a face can be chosen only after its shot, and no shot is held in memory."""
        return zip(Video(clip.video, self._fps), track.faces, strict=True)

    def crops(self, clip: Clip, size: int, track: FaceTrack | None = None) -> Iterator[FaceCrop]:
        """Each sampled frame's time and levelled face. Pass the clip's `track` if it is at hand."""
        for picture, face in self.pictures(clip, track or self.track(clip)):
            image = levelled(picture, face.square, size) if face else None
            yield FaceCrop(picture.start, picture.end, image)


def levelled(picture: Picture, square: Square, size: int) -> Image:
    """[size, size, 3] in RGB."""
    # Cut out at the face's own resolution and then averaged down, so that a large face is not aliased.
    pixels = size * ceil(square.side / size)
    image = picture.region(square.to_picture(pixels), pixels, pixels)
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
