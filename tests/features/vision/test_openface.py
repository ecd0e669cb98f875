import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import platformdirs
import psutil
import pytest

from affectflow.errors import AffectflowError, MediaError, PassingError
from affectflow.features.vision.face.weights import find_weights
from affectflow.features.vision.openface import OpenFace
from affectflow.features.vision.openface_program import LOG, run_program
from affectflow.features.vision.openface_table import read_table
from affectflow.pipeline.commands.predict import _job
from affectflow.pipeline.demo.face import draw_face
from affectflow.pipeline.execution.job import Job
from affectflow.store.recipe import CorpusRecipe, Recipe
from affectflow.training.predict import _check_features
from tests.builders.openface import HELD, row, stand_in, write_table
from tests.builders.store import SCORE
from tests.builders.video import clip_of, write_video

MOSI_CLIP = "mosi/Raw/Video/Segmented/03bSnISJMiM_3.mp4"
MELD_CLIP = "meld/dev_splits_complete/dia65_utt3.mp4"
MIDDLE, WIDE = (0.5, 0.5), (640, 240)


def openface(**options):
    return OpenFace(OpenFace.Options(**{k: str(v) if isinstance(v, Path) else v for k, v in options.items()}))


def column(frames, name):
    return frames.values[:, frames.names.index(name)]


def reasons(frames):
    return [problem.reason for problem in frames.problems]


def test_the_program_gets_the_span_and_failed_rows_are_masked(tmp_path, late_face):
    frames = openface(binary=stand_in(tmp_path)).extract(clip_of(late_face, start=0.8, end=1.4))
    assert frames.start == pytest.approx(np.arange(15) / 25)
    assert frames.valid.tolist() == [False] * 7 + [True] * 8
    assert column(frames, "AU12_r").tolist() == [0] * 7 + list(range(7, 15))
    assert frames.problems == ()


@pytest.mark.parametrize(
    ("settings", "side"), [({}, -1), ({"face": "speaker"}, 1), ({"crop": (0.5, 0, 1, 1)}, 0)]
)
def test_the_program_sees_only_the_chosen_face(tmp_path, dialog, settings, side):
    frames = openface(binary=stand_in(tmp_path)).extract(clip_of(dialog, end=1.0, **settings))
    assert frames.valid.all()
    assert column(frames, "pose_Tx") == pytest.approx(side * 160 * 500 / 375, abs=15)


@pytest.mark.parametrize(("options", "measured"), [({}, HELD), ({"au_static": False}, 0)])
def test_an_expression_held_through_a_clip_is_not_taken_for_neutral(tmp_path, late_face, options, measured):
    frames = openface(binary=stand_in(tmp_path), **options).extract(clip_of(late_face, start=1.2, end=1.4))
    assert set(column(frames, "AU06_r")) == {measured}


def test_a_model_keeps_the_calibration_that_its_features_were_made_with(tmp_path):
    def recipe(stream):
        return Recipe(
            corpus=CorpusRecipe(reader="table", target=SCORE), streams={"vision": stream}, grid_step=1
        )

    now = Job.create("openface", "openface", {"binary": str(stand_in(tmp_path))})
    assert now.digest != Job.create("openface", "openface", now.options | {"au_static": False}).digest
    new = recipe(now.stream_recipe(()))
    card = new.model_dump(mode="json")
    del card["streams"]["vision"]["options"]["au_static"]
    old = Recipe.model_validate(card)
    for trained, static in ((new, True), (old, False)):
        assert OpenFace.Options(**_job(trained.streams["vision"], {}).options).au_static is static
    with pytest.raises(AffectflowError, match="au_static: True, but the model's with au_static: False"):
        _check_features(old, new)


def test_rows_that_the_program_leaves_out_shift_nothing(tmp_path, late_face):
    frames = openface(binary=stand_in(tmp_path, rows_lost=10)).extract(clip_of(late_face))
    assert np.flatnonzero(frames.valid).tolist() == list(range(27, 40))
    assert reasons(frames) == ["OpenFace's CSV ends early: 10 frames have no row"]


@pytest.mark.parametrize(("fault", "reason"), [("no_csv", "wrote no CSV"), ("crash", "exit status 134")])
def test_a_failure_of_the_program_is_named_without_a_path_and_not_cached(tmp_path, late_face, fault, reason):
    with pytest.raises(PassingError, match=reason) as caught:
        openface(binary=stand_in(tmp_path, fault=fault)).extract(clip_of(late_face, start=1.8))
    assert "/" not in str(caught.value)


def test_a_hanging_program_is_ended_with_its_children(tmp_path):
    with pytest.raises(MediaError, match="time limit: 3 s"):
        run_program(stand_in(tmp_path, fault="hang"), tmp_path, False, 3)
    child = int((tmp_path / LOG).read_text().split()[-1])
    _, left = psutil.wait_procs([process for process in psutil.process_iter() if process.pid == child], 3)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)


def test_a_missing_program_is_reported_and_another_build_changes_the_key(tmp_path):
    options = OpenFace.Options(binary=str(tmp_path / "FeatureExtraction"))
    with pytest.raises(AffectflowError, match=r"not found.*\nBuild it from"):
        OpenFace.prepare(options)
    stand_in(tmp_path)
    before = OpenFace.prepare(options)
    stand_in(tmp_path, rows_lost=1)
    assert OpenFace.prepare(options) != before


def test_a_real_csv_is_replayed_at_true_times(tmp_path, real_data):
    table = real_data / "openface" / "03bSnISJMiM_3.csv"
    extractor = openface(binary=stand_in(tmp_path, replay=table), fps=30, landmarks=True)
    frames = extractor.extract(clip_of(real_data / MOSI_CLIP))
    rows = pd.read_csv(table)
    assert frames.values.shape == (61, 49 + 5 * 68)
    assert frames.values == pytest.approx(rows[list(frames.names)].to_numpy(), rel=1e-6)
    assert frames.start == pytest.approx(rows["timestamp"], abs=1e-3)


def test_a_users_real_csvs_are_read(real_data):
    extractor = openface(csv_dir=real_data / "openface")
    frames = extractor.extract(clip_of(real_data / "openface" / "face_noface.mov"))
    assert np.flatnonzero(frames.valid).tolist() == [*range(72), 163, 164, 165]
    assert len(frames.valid) == 169 and not frames.values[72:163].any()
    assert reasons(extractor.extract(clip_of(real_data / "openface" / "no_face.mp4"))) == ["no face found"]


def test_a_real_csv_that_follows_the_listener_is_not_used(real_data):
    frames = openface(csv_dir=real_data / "openface").extract(clip_of(real_data / MELD_CLIP, face="speaker"))
    on_the_left = pd.read_csv(real_data / "openface" / "dia65_utt3.csv")["x_30"] < 640
    assert not frames.valid[:69].any() and not frames.valid[~on_the_left].any()
    assert frames.valid[75:124].all()
    assert reasons(frames)[-1].startswith("OpenFace followed another face")


def test_gaze_angles_are_worked_out_for_the_older_format(real_data, tmp_path):
    names = ("gaze_angle_x", "gaze_angle_y", "pose_Tx", "pose_Ty", "pose_Tz")
    names += tuple(f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz")
    assert np.isfinite(read_table(real_data / "openface" / "older_format.csv", names).values).sum() == 1100
    newer = real_data / "openface" / "03bSnISJMiM_3.csv"
    pd.read_csv(newer).drop(columns=list(names[:2])).to_csv(tmp_path / "a.csv", index=False)
    expected = read_table(newer, names).values
    assert read_table(tmp_path / "a.csv", names).values == pytest.approx(expected, abs=1e-3)


def test_a_csv_of_a_whole_file_is_cut_by_true_times(tmp_path):
    path = write_video(tmp_path / "a.mkv", [draw_face()] * 5, times=[0, 0.1, 1.0, 1.2, 2.0])
    write_table(tmp_path / "a.csv", [row(number, MIDDLE) for number in range(5)], separator=",")
    frames = openface(csv_dir=tmp_path).extract(clip_of(path, start=0.5, end=1.5))
    assert column(frames, "AU12_r").tolist() == [1, 2, 3]
    assert frames.start == pytest.approx([0, 0.5, 0.7])


@pytest.mark.parametrize(
    ("settings", "face"), [({}, 1), ({"crop": (0.5, 0, 1, 1)}, 2), ({"face": "speaker"}, 2)]
)
def test_the_right_face_is_taken_from_a_csv_of_several(tmp_path, dialog, settings, face):
    far = [row(number, (0.75, 0.5), WIDE, AU01_r=2, pose_Tz=510) for number in range(75)]
    write_table(
        tmp_path / "dialog.csv", far + [row(number, (0.25, 0.5), WIDE, AU01_r=1) for number in range(75)]
    )
    frames = openface(csv_dir=tmp_path).extract(clip_of(dialog, end=1.0, **settings))
    assert column(frames, "AU01_r").tolist() == [face] * 25


def test_videos_of_one_name_get_their_own_csvs(tmp_path, late_face):
    for value, split in enumerate(["train", "dev", "test"]):
        (tmp_path / split).mkdir()
        shutil.copy(late_face, tmp_path / split / "1.mp4")
        if split != "test":
            write_table(tmp_path / "csv" / split / "1.csv", [row(n, MIDDLE, AU01_r=value) for n in range(50)])
    extractor = openface(csv_dir=tmp_path / "csv")
    assert column(extractor.extract(clip_of(tmp_path / "dev" / "1.mp4")), "AU01_r").tolist() == [1] * 50
    with pytest.raises(MediaError, match="CSV is absent"):
        extractor.extract(clip_of(tmp_path / "test" / "1.mp4"))


def test_numbers_that_are_none_are_masked(tmp_path, late_face):
    rows = [row(number, MIDDLE, AU01_r="-nan(ind)" if number == 3 else 1) for number in range(50)]
    table = write_table(tmp_path / "late.csv", rows)
    table.write_text(table.read_text()[:-60])
    assert np.flatnonzero(~openface(csv_dir=tmp_path).extract(clip_of(late_face)).valid).tolist() == [3, 49]


@pytest.mark.parametrize(
    ("content", "reason"),
    [("", "unreadable"), ("frame,success\n1,1\n", "lacks columns"), (None, "another video")],
)
def test_a_csv_that_does_not_fit_is_refused(tmp_path, late_face, content, reason):
    table = write_table(tmp_path / "late.csv", [row(number, MIDDLE) for number in range(80)])
    if content is not None:
        table.write_text(content)
    with pytest.raises(MediaError, match=reason):
        openface(csv_dir=tmp_path).extract(clip_of(late_face))


def test_the_key_follows_the_csvs_content_and_names(tmp_path, monkeypatch):
    options = OpenFace.Options(csv_dir=str(tmp_path), model_dir=str(find_weights()))
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    table = write_table(tmp_path / "deep" / "a.csv", [row(0, MIDDLE, AU01_r=1)])
    keys = [OpenFace.prepare(options)]
    table.touch()
    assert OpenFace.prepare(options) == keys[0]
    status = table.stat()
    write_table(table, [row(0, MIDDLE, AU01_r=2)])
    os.utime(table, ns=(status.st_atime_ns, status.st_mtime_ns))
    keys.append(OpenFace.prepare(options))
    shutil.copy(table, tmp_path / "b.csv")
    keys.append(OpenFace.prepare(options))
    table.rename(tmp_path / "c.csv")
    keys.append(OpenFace.prepare(options))
    assert len({key["tables"] for key in keys}) == 4


@pytest.mark.skipif("OPENFACE_BIN" not in os.environ, reason="needs OpenFace: set OPENFACE_BIN")
def test_the_real_program_agrees_with_its_run_on_the_file(real_data):
    frames = openface(binary=os.environ["OPENFACE_BIN"], fps=30).extract(clip_of(real_data / MOSI_CLIP))
    rows = pd.read_csv(real_data / "openface" / "03bSnISJMiM_3.csv")
    assert frames.valid.mean() > 0.9
    assert np.abs(column(frames, "pose_Ry") - rows["pose_Ry"])[frames.valid].mean() < 0.1
