import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from affectflow.features.vision.face.geometry import MEASURES, HeadShape
from affectflow.features.vision.facemesh import FaceMesh
from affectflow.pipeline.demo.face import draw_face
from affectflow.records import Problem
from tests.builders.video import appearing_face, backdrop, clip_of, write_video


def column(frames, name):
    return frames.values[:, frames.names.index(name)]


def test_a_face_that_comes_late_keeps_its_time(facemesh, late_face):
    frames = facemesh.extract(clip_of(late_face))
    assert frames.start == pytest.approx(np.arange(50) / 25)
    assert frames.valid.tolist() == [False] * 27 + [True] * 23
    assert not frames.values[:27].any()
    assert frames.problems == ()


def test_a_face_that_leaves_and_returns_is_invalid_in_between(facemesh, tmp_path):
    images = [draw_face()] * 5 + [backdrop()] * 4 + [draw_face(centre=(0.3, 0.5))] * 5
    frames = facemesh.extract(clip_of(write_video(tmp_path / "a.mp4", images)))
    assert frames.valid.tolist() == [True] * 5 + [False] * 4 + [True] * 5


def test_a_clip_with_no_face_keeps_its_frames_and_says_so(facemesh, tmp_path):
    frames = facemesh.extract(clip_of(appearing_face(tmp_path / "a.mp4", appears=9, seconds=0.4)))
    assert frames.valid.tolist() == [False] * 10
    assert frames.problems == (Problem("vision", "absent", "no face found"),)


@pytest.mark.parametrize(
    ("control", "low", "high", "name", "sign"),
    [
        ("smile", -1, 1, "smile_left", 1),
        ("smile", -1, 1, "smile_right", 1),
        ("jaw", 0, 1, "mouth_opening", 1),
        ("jaw", 0, 1, "jaw_drop", 1),
        ("blink", 0, 1, "eye_opening_left", -1),
    ],
)
def test_measures_follow_the_drawn_expression(facemesh, tmp_path, control, low, high, name, sign):
    truth = np.linspace(low, high, 20)
    path = write_video(tmp_path / "a.mp4", (draw_face(**{control: value}) for value in truth))
    assert sign * np.corrcoef(column(facemesh.extract(clip_of(path)), name), truth)[0, 1] > 0.9


def test_roll_is_the_drawn_angle(facemesh, tmp_path):
    degrees = np.linspace(-30, 30, 20)
    frames = facemesh.extract(clip_of(write_video(tmp_path / "a.mp4", (draw_face(roll=d) for d in degrees))))
    assert np.degrees(column(frames, "head_roll")) == pytest.approx(degrees, abs=3)
    assert [c.name for c in facemesh.columns if c.pooling == "angle"] == [
        "head_pitch",
        "head_yaw",
        "head_roll",
    ]


@pytest.fixture(scope="module")
def frontal(tracker, late_face):
    """[1, 468, 3]"""
    return HeadShape(tracker.track(clip_of(late_face)).points[:1]).landmarks()


@given(angles=st.tuples(*[st.floats(-1, 1)] * 3), scale=st.floats(20, 500), shift=st.floats(0, 1000))
def test_moving_the_head_changes_its_pose_and_no_measure(frontal, angles, scale, shift):
    moved = HeadShape(np.float32(Rotation.from_euler("XYZ", angles).apply(frontal[0]) * scale + shift)[None])
    assert moved.pose()[0] == pytest.approx(angles, abs=1e-3)
    for name in MEASURES:
        assert moved.measure(name) == pytest.approx(HeadShape(frontal).measure(name), abs=1e-3)


def test_landmarks_are_in_the_heads_frame(late_face):
    frames = FaceMesh(FaceMesh.Options(landmarks=True, fps=5)).extract(clip_of(late_face))
    assert frames.values.shape == (10, 26 + 468 * 3)
    assert column(frames, "point_263_x")[frames.valid] == pytest.approx(0.5, abs=0.03)


def test_a_clip_does_not_depend_on_the_one_before(facemesh, late_face, dialog):
    clip = clip_of(dialog, start=0.5, end=1.0)
    first = facemesh.extract(clip).values
    for other in (clip_of(late_face, start=1.5), clip_of(dialog, end=0.6)):
        assert np.array_equal(facemesh.extract_batch([other, clip])[1].values, first)


def test_validating_options_imports_no_heavy_library():
    modules = ", ".join(
        f"affectflow.features.vision.{name}" for name in ("facemesh", "openface", "hf_vision")
    )
    heavy = {"av", "cv2", "ai_edge_litert", "torch", "pandas", "scipy", "numba"}
    code = f"import sys, {modules}; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def beside_openface(real_data, video, count):
    """Our frames and OpenFace's rows, for the first `count` frames, in which both follow the same face."""
    frames = FaceMesh(FaceMesh.Options(fps=60)).extract(clip_of(real_data / video))
    rows = pd.read_csv(real_data / "openface" / f"{Path(video).stem}.csv")[:count]
    return pd.DataFrame(frames.values[:count], columns=frames.names), rows


@pytest.mark.parametrize(
    ("video", "count", "moving"),
    [
        ("mosi/Raw/Video/Segmented/03bSnISJMiM_3.mp4", 61, "head_roll"),
        ("meld/dev_splits_complete/dia65_utt3.mp4", 124, "head_yaw"),
    ],
)
def test_pose_agrees_with_openface(real_data, video, count, moving):
    ours, rows = beside_openface(real_data, video, count)
    # OpenFace's angles are from the camera's axis, and ours from the line of sight to the face.
    theirs = {
        "head_pitch": rows["pose_Rx"] + np.arctan2(rows["pose_Ty"], rows["pose_Tz"]),
        "head_yaw": rows["pose_Ry"] - np.arctan2(rows["pose_Tx"], rows["pose_Tz"]),
        "head_roll": rows["pose_Rz"],
    }
    for name, angles in theirs.items():
        assert np.degrees(np.abs(ours[name] - angles).mean()) < 7
    assert ours[moving].corr(theirs[moving]) > 0.8


def test_measures_agree_with_openfaces_action_units(real_data):
    ours, rows = beside_openface(real_data, "openface/face_noface.mov", 71)
    assert ours["mouth_width"].corr(rows["AU12_r"]) > 0.9
    assert ours["mouth_opening"].corr(rows["AU25_r"]) > 0.9
    assert ours["inner_brow_height_left"].corr(rows["AU01_r"]) > 0.5
    assert ours["eye_opening_left"].corr(rows["AU45_r"]) < -0.5


def test_real_footage_without_a_face_has_none(facemesh, real_data):
    assert not facemesh.extract(clip_of(real_data / "openface" / "no_face.mp4")).valid.any()


@pytest.mark.long
def test_nearly_all_of_mosi_has_a_face(facemesh, real_data):
    clips = sorted(real_data.glob("mosi/Raw/Video/Segmented/*.mp4"))
    assert np.concatenate([facemesh.extract(clip_of(path)).valid for path in clips]).mean() > 0.97


@pytest.mark.long
def test_five_minutes_of_high_definition_take_little_memory(tmp_path):
    face = draw_face((1280, 720))
    path = write_video(tmp_path / "a.mp4", (face for _ in range(7500)), options={"preset": "ultrafast"})
    code = (
        "import psutil, sys; from affectflow.features import extract;"
        "from affectflow.features.media.picture import Picture; peak = []; look = Picture.thumbnail;"
        "Picture.thumbnail = lambda p: peak.append(psutil.Process().memory_info().rss) or look(p);"
        "print(extract('facemesh', sys.argv[1]).valid.sum(), max(peak))"
    )
    valid, peak = map(int, subprocess.check_output([sys.executable, "-c", code, path]).split())
    assert valid == 7500
    assert peak < FaceMesh.memory_gb * 1e9
