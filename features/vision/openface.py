"""Action units, head pose and gaze from OpenFace 2 (Baltrušaitis et al., 2018), which the user installs."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from affectflow.errors import MediaError
from affectflow.features.extractor import Extractor
from affectflow.features.vision.face.options import FACE_LIBRARIES, NO_FACE, FaceOptions, RgbImage
from affectflow.features.vision.face.weights import find_weights
from affectflow.features.vision.openface_program import find_program, run_program, write_video
from affectflow.features.vision.openface_table import (
    OpenFaceTable,
    columns,
    find_table,
    read_table,
    tables_digest,
)
from affectflow.files import file_digest, file_stamp
from affectflow.records import Clip, Frames, Problem

if TYPE_CHECKING:
    from affectflow.features.vision.face.tracking import FaceTrack

MIN_TIMED_SECONDS = 4  # a shorter clip gets the time of one this long, since the program loads its models
USUAL_SHORTFALL = 3  # frames; OpenFace often leaves the last few out
MAX_SURPLUS = 3  # rows; decoders differ about frames that a file marks as hidden
SHOWN_SHARE = 0.7  # of the face crop's side: how far from its centre the picture is left visible


class OpenFace(Extractor):
    modality = "vision"
    version = 1
    libraries = FACE_LIBRARIES
    memory_gb = 1.5
    batch_size = 4

    class Options(FaceOptions):
        binary: str = "FeatureExtraction"
        """The program's name or path."""
        csv_dir: str | None = None
        """Read the CSVs that OpenFace has written for the video files from here, and run no program."""
        landmarks: bool = False
        """Add the 68 points, in pixels and in millimetres."""
        au_static: bool = True
        """Measure each frame alone. Otherwise OpenFace takes a clip's commonest expression for neutral."""
        time_limit: float = Field(default=60, gt=0)
        """How many seconds the program may take per second of video."""

    def __init__(self, options: Options) -> None:
        from affectflow.features.media.video import Timeline
        from affectflow.features.vision.face.tracking import FaceTracker

        super().__init__(options)
        self.columns = columns(options.landmarks)
        self._tracker = FaceTracker(options)
        # The segments of one file come in a row, and share its CSV and its frame times.
        self._whole_file = lru_cache(maxsize=1)(
            lambda video, table, _stamps: (Timeline.of(video), read_table(table, self.names))
        )

    @classmethod
    def reads_path(cls, options: Options) -> bool:
        return options.csv_dir is not None

    @classmethod
    def prepare(cls, options: Options) -> dict[str, str]:
        if options.csv_dir is None:
            found = {"binary": file_digest(find_program(options.binary))}
        else:
            found = {"tables": tables_digest(Path(options.csv_dir).expanduser())}
        find_weights(options.model_dir)
        return found

    def extract(self, clip: Clip) -> Frames:
        return self._run(clip) if self.options.csv_dir is None else self._read(clip)

    def _run(self, clip: Clip) -> Frames:
        track = self._tracker.track(clip)
        length = track.end[-1] - track.start[0]
        with TemporaryDirectory(prefix="affectflow-") as scratch:
            write_video(Path(scratch), self._images(clip, track), len(track.start) / length)
            seconds = self.options.time_limit * max(length, MIN_TIMED_SECONDS)
            program = find_program(self.options.binary)
            written = run_program(
                program, Path(scratch), self.options.landmarks, seconds, au_static=self.options.au_static
            )
            table = read_table(written, self.names)
        _refuse_surplus(table, len(track.start))
        usable = track.holds(table.frame, table.centres(track.size)) if track.has_others else None
        return self._frames(
            table, usable, np.arange(len(track.start)), track.start, track.end, track.problems
        )

    def _images(self, clip: Clip, track: FaceTrack) -> Iterator[RgbImage]:
        """OpenFace follows whichever face it meets first, so all but the chosen one are blacked out.

        The face is not cut out or levelled, which would lose the head's position and roll.
        """
        for picture, face in self._tracker.pictures(clip, track):
            image = picture.rgb()
            if track.has_others:
                x, y, side, _ = face.square if face else (0, 0, 0, 0)
                down, across = np.ogrid[: image.shape[0], : image.shape[1]]
                image[abs(down[:, 0] - y) >= SHOWN_SHARE * side] = 0
                image[:, abs(across[0] - x) >= SHOWN_SHARE * side] = 0
            yield image

    def _read(self, clip: Clip) -> Frames:
        from affectflow.features.media.container import clip_length

        media = clip.video
        clip_length(media)  # Refuses a video that is absent or too long.
        assert media is not None
        paths = Path(media.path), find_table(Path(self.options.csv_dir).expanduser(), Path(media.path))
        timeline, table = self._whole_file(*paths, tuple(map(file_stamp, paths)))
        _refuse_surplus(table, len(timeline.edges) - 1)
        numbers, start, end, problems = timeline.span(media)
        corner, other_corner = np.reshape(media.crop, (2, 2))
        centres = (table.centres(timeline.size) - corner) / (other_corner - corner)
        usable = ((centres >= 0) & (centres <= 1)).all(axis=1)
        if media.face == "speaker":
            track = self._tracker.track(clip)
            middles = (timeline.edges[:-1] + timeline.edges[1:]) / 2 - media.start
            sampled = np.searchsorted(track.start, middles.take(table.frame, mode="clip")) - 1
            usable &= track.holds(sampled.clip(0), centres)
            problems = track.problems
        return self._frames(table, usable, numbers, start, end, problems)

    def _frames(
        self,
        table: OpenFaceTable,
        usable: NDArray[np.bool_] | None,
        numbers: NDArray[np.int64],
        start: NDArray[np.float64],
        end: NDArray[np.float64],
        problems: tuple[Problem, ...],
    ) -> Frames:
        """Put the `usable` rows at the times of the clip's frames, whose `numbers` are consecutive."""
        inside = np.isin(table.frame, numbers)
        rows = np.flatnonzero(inside if usable is None else inside & usable)
        places, nearest = np.unique(table.frame[rows] - numbers[0], return_index=True)
        values = np.zeros((len(numbers), len(self.columns)), np.float32)
        values[places] = table.values[rows[nearest]]
        valid = np.isin(np.arange(len(numbers)), places)

        said = [problem for problem in problems if problem.kind != "absent" or not valid.any()]
        if not valid.any() and all(problem.kind != "absent" for problem in said):
            said.append(NO_FACE)
        if others := len(np.unique(table.frame[inside])) - len(places):
            said.append(self.problem("suspect", f"OpenFace followed another face: {others} frames"))
        if (lacking := (numbers >= table.length).sum()) > USUAL_SHORTFALL:
            said.append(self.problem("suspect", f"OpenFace's CSV ends early: {lacking} frames have no row"))
        return self.frames(values, start, end, valid=valid, problems=said)


def _refuse_surplus(table: OpenFaceTable, frames: int) -> None:
    if table.length > frames + MAX_SURPLUS:
        raise MediaError(f"OpenFace's CSV is of another video: {table.length} rows for {frames} frames")
