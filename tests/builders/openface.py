"""A stand-in for OpenFace's `FeatureExtraction`, with the real one's arguments, output and faults.

It reads the video that it is given, and takes the leftmost patch of skin colour for the face. It reports
that patch's place as the head's, and the frame's number as the smile. Or it replays a real CSV.
"""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

UNITS = ["01", "02", "04", "05", "06", "07", "09", "10", "12", "14", "15", "17", "20", "23", "25", "26", "45"]
MEASURED = [
    *(f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz"),
    *("gaze_angle_x", "gaze_angle_y", "pose_Tx", "pose_Ty", "pose_Tz", "pose_Rx", "pose_Ry", "pose_Rz"),
    *(f"AU{unit}_r" for unit in UNITS),
    *(f"AU{unit}_c" for unit in [*UNITS, "28"]),
]
DISTANCE = 500  # mm
HELD = 2.5  # raised cheeks in every frame, which the program takes for neutral without `-au_static`


def stand_in(folder, *, replay=None, fault=None, rows_lost=0) -> Path:
    """Make the program. `fault` is `no_csv`, `crash` or `hang`."""
    program = Path(folder) / "FeatureExtraction"
    settings = json.dumps({"replay": replay and str(replay), "fault": fault, "rows_lost": rows_lost})
    program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-P", __file__, settings])} "$@"\n')
    program.chmod(0o755)
    return program


def row(number, place=None, size=(320, 240), **values):
    """Frame `number`, from 0, with a head at `place`, as shares of the picture, or with none."""
    focal = (500 * size[0] / 640 + 500 * size[1] / 480) / 2
    x, y = place or (0.5, 0.5)
    return {
        "frame": number + 1,
        "face_id": 0,
        "timestamp": number / 30,
        "confidence": 0.98 if place else 0.0,
        "success": int(place is not None),
        **dict.fromkeys(MEASURED, 0.5),
        "pose_Tx": (x - 0.5) * size[0] * DISTANCE / focal,
        "pose_Ty": (y - 0.5) * size[1] * DISTANCE / focal,
        "pose_Tz": DISTANCE,
        "AU12_r": number,
        **values,
    }


def write_table(path, rows, separator=", "):
    lines = [row(0).keys(), *(map(str, each.values()) for each in rows)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(separator.join(line) + "\n" for line in lines))
    return path


def _look(video):
    import av
    import numpy as np

    with av.open(str(video)) as container:
        for number, frame in enumerate(container.decode(video=0)):
            image = frame.to_ndarray(format="rgb24", threads=1)[::4, ::4].astype(int)
            skin = (image[..., 0] > image[..., 2] + 40) & (image[..., 1] > 110)
            across = np.flatnonzero(skin.sum(axis=0) > 2)
            place = None
            if len(across):
                across = np.split(across, np.flatnonzero(np.diff(across) > 4) + 1)[0]
                place = across.mean() / skin.shape[1], np.nonzero(skin[:, across])[0].mean() / skin.shape[0]
            yield row(number, place, (frame.width, frame.height))


def _main(settings, arguments):
    parser = argparse.ArgumentParser()
    for option in ("-f", "-out_dir"):
        parser.add_argument(option, type=Path, required=True)
    for flag in ("-pose", "-aus", "-gaze", "-2Dfp", "-3Dfp"):
        parser.add_argument(flag, action="store_true", required="fp" not in flag)
    parser.add_argument("-au_static", action="store_true")
    given = parser.parse_args(arguments)
    table = given.out_dir / f"{given.f.stem}.csv"
    print(f"Attempting to read from file: {given.f}", flush=True)
    if settings["fault"] == "crash":
        sys.exit(134)
    elif settings["fault"] == "hang":
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
        print(child.pid, flush=True)
        time.sleep(60)
    elif settings["replay"]:
        shutil.copyfile(settings["replay"], table)
    elif settings["fault"] != "no_csv":
        rows = [{**each, "AU06_r": HELD if given.au_static else 0} for each in _look(given.f)]
        write_table(table, rows[: len(rows) - settings["rows_lost"]])


if __name__ == "__main__":
    _main(json.loads(sys.argv[1]), sys.argv[2:])
