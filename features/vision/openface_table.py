"""OpenFace's CSV files: their columns, and finding those that a user already has."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError, MediaError
from affectflow.files import file_digest, file_stamp, value_digest, write_whole
from affectflow.records import Column

UNITS = 1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17, 20, 23, 25, 26, 45
PRESENCE_ONLY_UNIT = 28
LANDMARKS = 68
# The camera that OpenFace assumes: this focal length, in pixels, for a picture of this size.
FOCAL_LENGTH, FOCAL_SIZE = 500, (640, 480)


def columns(landmarks: bool) -> tuple[Column, ...]:
    return (
        *(Column(f"AU{unit:02}_r") for unit in UNITS),
        *(Column(f"AU{unit:02}_c") for unit in sorted([*UNITS, PRESENCE_ONLY_UNIT])),
        *(Column(f"pose_T{axis}") for axis in "xyz"),
        *(Column(f"pose_R{axis}", "angle") for axis in "xyz"),
        *(Column(f"gaze_{eye}_{axis}") for eye in (0, 1) for axis in "xyz"),
        *(Column(f"gaze_angle_{axis}", "angle") for axis in "xy"),
        *(Column(f"{axis}_{point}") for axis in ("xyXYZ" if landmarks else "") for point in range(LANDMARKS)),
    )


@dataclass(frozen=True)
class OpenFaceTable:
    """The N rows in which OpenFace found a face, the nearest faces first."""

    frame: NDArray[np.int64]
    """[N], counted from 0."""
    values: NDArray[np.float32]
    position: NDArray[np.float32]
    """[N, 3]: of the head from the camera, in millimetres."""
    length: int
    """How many frames the file covers."""

    def centres(self, size: tuple[float, float]) -> NDArray[np.float64]:
        """[N, 2]: where the heads are, as shares of a picture of `size` pixels."""
        focal = FOCAL_LENGTH * np.mean(np.divide(size, FOCAL_SIZE))
        return 0.5 + focal * self.position[:, :2] / self.position[:, 2:] / np.array(size)


def read_table(path: Path, names: tuple[str, ...]) -> OpenFaceTable:
    import pandas as pd

    wanted = {"frame", "success", *names}
    try:
        # Some releases write a space after each comma.
        rows = pd.read_csv(path, skipinitialspace=True, index_col=False, usecols=wanted.__contains__)
    except ValueError:
        raise MediaError("OpenFace's CSV is unreadable") from None
    # A C++ NaN, which Windows writes as `-nan(ind)`, and the end of a cut-off row, are masked later.
    rows = rows.apply(pd.to_numeric, errors="coerce")
    if "gaze_angle_x" not in rows and "gaze_0_x" in rows:
        # Releases before 2.0 lack the angles of the eyes' mean direction.
        x, y, z = (rows[f"gaze_0_{axis}"] + rows[f"gaze_1_{axis}"] for axis in "xyz")
        rows = rows.assign(gaze_angle_x=np.arctan2(x, -z), gaze_angle_y=np.arctan2(y, -z))
    if lacking := sorted(wanted - set(rows)):
        raise MediaError(f"OpenFace's CSV lacks columns: {len(lacking)}, such as {lacking[0]}")
    if not (rows["frame"].ge(1) & rows["frame"].mod(1).eq(0)).all():
        raise MediaError("OpenFace's CSV is unreadable: its frames are not numbered from 1")
    # A row without success still holds numbers, which are left over from the failed search.
    found = rows[rows["success"] == 1].sort_values("pose_Tz", kind="stable")
    return OpenFaceTable(
        found["frame"].to_numpy(np.int64) - 1,
        found[list(names)].to_numpy(np.float32),
        found[["pose_Tx", "pose_Ty", "pose_Tz"]].to_numpy(np.float32),
        int(rows["frame"].max()) if len(rows) else 0,
    )


def find_table(folder: Path, video: Path) -> Path:
    """The CSV whose path below `folder` repeats the most of the video's own."""
    parents = video.absolute().parent.parts[1:]
    nested = [folder.joinpath(*parents[first:], f"{video.stem}.csv") for first in range(len(parents))]
    for path in [*nested, folder / f"{video.parent.name}_{video.stem}.csv", folder / f"{video.stem}.csv"]:
        if path.is_file():
            return path
    raise MediaError(f"OpenFace's CSV is absent: {video.stem}.csv")


def tables_digest(folder: Path) -> str:
    """A hash of the names and content of all CSVs. A file is read again only after it has changed."""
    from platformdirs import user_cache_path

    # A set, because `**` does not enter linked folders, and `*` does.
    paths = sorted({*folder.glob("**/*.csv"), *folder.glob("*/**/*.csv")})
    if not paths:
        raise AffectflowError(f"csv_dir '{folder}' is not a folder with CSV files.")
    note = user_cache_path("affectflow") / "openface" / f"{value_digest(str(folder.resolve()))}.json"
    known = json.loads(note.read_text()) if note.exists() else {}
    stamps = {path: f"{path} {file_stamp(path)}" for path in paths}
    digests = {stamp: known.get(stamp) or file_digest(path) for path, stamp in stamps.items()}
    if digests != known:
        write_whole(note, json.dumps(digests))
    return value_digest({path.relative_to(folder).as_posix(): digests[stamps[path]] for path in paths})
