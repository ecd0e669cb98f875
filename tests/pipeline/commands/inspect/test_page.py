import base64
import io
import re

import numpy as np
from PIL import Image

from affectflow.pipeline.commands.inspect.page import write_page
from affectflow.pipeline.commands.inspect.tracks import feature_tracks, waveform
from affectflow.records import Column, Frames
from tests.builders.corpora import workspace_around
from tests.builders.store import make_rows, write_store
from tests.builders.video import appearing_face


def test_a_waveform_has_one_stroke_per_pixel_whatever_its_length():
    for length in range(16_400, 16_500):
        assert waveform(np.ones(length, np.float32), 1000 / (length / 16_000)).count("M") == 1000


def test_a_voiced_track_breaks_where_there_is_no_voice():
    times, voiced = np.arange(4.0), np.array([True, True, False, True])
    frames = Frames(np.float32([[1], [3], [0], [2]]), times, times + 1, np.ones(4, bool), ("f0",), voiced)
    (track,) = feature_tracks(frames, [Column("f0", "voiced")], 10)
    assert (track.low, track.high, track.path) == (1, 3, "M5 38.0h.1L15 2.0M35 20.0h.1")


def test_the_page_shows_the_whole_picture_until_a_face_appears_and_then_its_crop(tmp_path):
    rows = make_rows()
    row = next(row for row in rows[1:] if len(row.words) == 6)  # 1.8 s, on 1,000 pixels
    clip = appearing_face(tmp_path / "clip.mp4", appears=0.9, seconds=1.8)
    workspace = workspace_around(write_store(tmp_path / "data" / "own", rows), clip)
    page = write_page(workspace, "own", row.id).read_text(encoding="utf-8")
    found = re.findall(r'class="face".*?left: ([\d.]+)px.*?base64,([\w+/=]+)', page)
    sizes = {float(left): Image.open(io.BytesIO(base64.b64decode(jpeg))).size for left, jpeg in found}
    assert {size for left, size in sizes.items() if left < 480} == {(128, 96)}
    assert {size for left, size in sizes.items() if left > 700} == {(128, 128)}
    assert f"{row.steps['audio', 'frames'].values[:, 0].max():.3g}</small>" in page
