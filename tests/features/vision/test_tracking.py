from dataclasses import replace

import numpy as np
import pytest

from affectflow.pipeline.demo.face import draw_face
from affectflow.records import Clip
from tests.builders.video import OTHER_LOOK, backdrop, clip_of, syllables, voice, write_video

MELD = "meld/dev_splits_complete"


def across(track):
    """Where the chosen face is in each valid frame, as a share of the width."""
    return np.array([face.square.x / track.size[0] for face in track.faces if face])


def reasons(track):
    return [problem.reason for problem in track.problems]


def test_the_largest_face_is_followed_by_default(tracker, dialog):
    track = tracker.track(clip_of(dialog))
    assert track.valid.all() and track.has_others
    assert across(track) == pytest.approx(0.25, abs=0.02)


def test_the_crop_hides_the_other_half(tracker, dialog):
    track = tracker.track(clip_of(dialog, crop=(0.5, 0, 1, 1), end=0.4))
    assert track.valid.all() and not track.has_others
    assert across(track) == pytest.approx(0.5, abs=0.03)
    assert track.faces[0].square.side < 0.8 * tracker.track(clip_of(dialog, end=0.1)).faces[0].square.side


def test_a_small_face_is_found(tracker, tmp_path):
    small = draw_face((1280, 720), centre=(0.8, 0.3), height=0.09)
    track = tracker.track(clip_of(write_video(tmp_path / "a.mp4", [small] * 3)))
    assert across(track) == pytest.approx([0.8] * 3, abs=0.01)


def test_the_speaker_is_the_face_whose_lips_move_during_speech(tracker, dialog):
    track = tracker.track(clip_of(dialog, face="speaker"))
    assert track.valid.all() and reasons(track) == []
    assert across(track) == pytest.approx(0.75, abs=0.02)


def test_without_sound_the_lips_alone_decide(tracker, dialog):
    track = tracker.track(Clip(video=clip_of(dialog, face="speaker", end=1.0).video))
    assert across(track) == pytest.approx(0.75, abs=0.02)
    assert reasons(track) == ["speaker's face chosen without sound"]


def test_a_listeners_shot_is_invalid_and_reported(tracker, tmp_path):
    talking = [draw_face(jaw=syllables(index)) for index in range(20)]
    listening = [draw_face(look=replace(OTHER_LOOK, background=(90, 120, 90)))] * 20
    path = write_video(tmp_path / "a.mp4", talking + listening + talking, sound=voice(2.4))
    track = tracker.track(clip_of(path, face="speaker"))
    assert track.valid.tolist() == [True] * 20 + [False] * 20 + [True] * 20
    assert reasons(track) == ["only a listener's face is shown: 20 of 60 frames"]
    alone = tracker.track(clip_of(path, face="speaker", start=0.8, end=1.6))
    assert not alone.valid.any()
    assert reasons(alone) == ["no speaking face found"]


def test_a_clip_too_short_to_judge_says_so(tracker, dialog):
    track = tracker.track(clip_of(dialog, face="speaker", end=0.08))
    assert track.valid.tolist() == [True, True]
    assert reasons(track)[0].startswith("too little speech")


def test_crops_are_level_and_have_their_frames_times(tracker, tmp_path):
    images = [draw_face(), draw_face(roll=25, centre=(0.4, 0.5), height=0.5), backdrop()]
    _, tilted, empty = tracker.crops(clip_of(write_video(tmp_path / "a.mp4", images, rate=5)), 128)
    assert (tilted.start, tilted.end, tilted.valid, empty.valid) == (0.2, 0.4, True, False)
    (face,) = tracker.track(clip_of(write_video(tmp_path / "b.mp4", [tilted.image]))).faces
    assert face.square[:3] == pytest.approx((64, 64, 128), rel=0.1)
    assert abs(np.degrees(face.square.angle)) < 3


def test_melds_listener_is_not_used(tracker, real_data):
    # The first shot shows the listener's face. The speaker is on the left in the two that follow.
    track = tracker.track(clip_of(real_data / MELD / "dia65_utt3.mp4", face="speaker"))
    assert not track.valid[:69].any()
    assert track.valid[69:124].all()
    assert across(track).max() < 0.5
    assert reasons(track)[0].startswith("only a listener's face is shown")


@pytest.mark.parametrize(
    ("name", "listener"),
    [("dia29_utt0", slice(51, 96)), ("dia29_utt2", slice(33)), ("dia65_utt10", slice(32, 90))],
)
def test_other_listeners_in_meld_are_not_used(tracker, real_data, name, listener):
    """The frames are model-labelled."""
    valid = tracker.track(clip_of(real_data / MELD / f"{name}.mp4", face="speaker")).valid
    assert not valid[listener].any()
    assert np.delete(valid, listener).mean() > 0.7
