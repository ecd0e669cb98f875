import numpy as np

from affectflow.pipeline.inspect.tracks import feature_tracks, waveform
from affectflow.records import Column, Frames


def test_a_waveform_has_one_stroke_per_pixel_whatever_its_length():
    for length in range(16_400, 16_500):
        assert waveform(np.ones(length, np.float32), 1000 / (length / 16_000)).count("M") == 1000


def test_a_voiced_track_breaks_where_there_is_no_voice():
    times, voiced = np.arange(4.0), np.array([True, True, False, True])
    frames = Frames(np.float32([[1], [3], [0], [2]]), times, times + 1, np.ones(4, bool), ("f0",), voiced)
    (track,) = feature_tracks(frames, [Column("f0", "voiced")], 10)
    assert (track.low, track.high, track.path) == (1, 3, "M5 38.0h.1L15 2.0M35 20.0h.1")
