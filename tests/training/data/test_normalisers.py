"""Standardising by the training rows, or by each speaker's own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from affectflow.errors import AffectflowError
from affectflow.store.aligned import Steps
from affectflow.training.predict import predict
from tests.builders.fits import Watched, digests
from tests.builders.methods import Untrained
from tests.builders.store import make_rows, write_store

BY_SPEAKER = {"standardise": "speaker"}
ROWS = [replace(row, speaker=f"s{number // 8}") for number, row in enumerate(make_rows())]


def recorded_otherwise(row, gain=3.0, offset=10.0):
    audio = {key: each for key, each in row.steps.items() if key[0] == "audio"}
    changed = {key: Steps(np.float32(each.values * gain + offset), each.valid) for key, each in audio.items()}
    return replace(row, steps=row.steps | changed)


def test_a_column_of_rounding_noise_is_not_blown_up(tmp_path):
    scale = np.array([1e-9, 1e-3, 1, 1, 1, 1e4], np.float32)
    rows = [recorded_otherwise(row, scale, -5 * scale) for row in ROWS]
    found = Untrained(write_store(tmp_path, rows), "late_fusion").model.spec.normalisers["audio"].scale
    assert found[0] == 1 and found[1] < 0.01


def test_a_speakers_steps_have_mean_0_and_deviation_1_unless_they_have_few_rows(tmp_path):
    store = write_store(tmp_path, [replace(ROWS[0], speaker="rare"), *ROWS[1:]])
    own, plain = (
        Untrained(store, "late_fusion", each).batch(*["a"] * 24)["audio"] for each in (BY_SPEAKER, {})
    )
    for rows in (slice(1, 8), slice(8, 16)):
        steps = own.values[rows][own.mask[rows]].numpy()
        np.testing.assert_allclose([steps.mean(0), steps.std(0) - 1], 0, atol=1e-4)
    assert own.values[0].equal(plain.values[0])


def test_a_test_speakers_microphone_changes_no_prediction_and_their_rows_no_weight(tmp_path):
    rows = [replace(row, speaker="s0") if row.split == "test" else row for row in ROWS]  # s0 trains too.
    found = []
    for name, change in (("as it is", lambda row: row), ("louder", recorded_otherwise)):
        store = write_store(tmp_path / name / "store", [*rows[:32], *map(change, rows[32:])])
        found.append((Watched(tmp_path / name, store)(**BY_SPEAKER), digests(tmp_path / name, "models/*/*")))
    pd.testing.assert_frame_equal(found[0][0], found[1][0], atol=1e-4)
    assert found[0][1] == found[1][1]
    served = [each.prediction for each in predict(tmp_path / "louder/models", store)[32:]]
    np.testing.assert_allclose(served, found[0][0].query("condition == 'avt'").prediction, atol=1e-4)


def test_a_corrected_speaker_trains_again_and_an_unknown_one_is_refused(tmp_path):
    train = Watched(tmp_path, write_store(tmp_path / "store", ROWS))
    tested = train(**BY_SPEAKER).query("condition == 'avt'")
    served = [each.prediction for each in predict(tmp_path / "models", train.store)[32:]]
    np.testing.assert_allclose(tested.prediction, served, atol=1e-5)
    train.store = write_store(tmp_path / "store", [replace(ROWS[0], speaker="s1"), *ROWS[1:]])
    train(**BY_SPEAKER)
    assert train.trained == ["seed0-fold0"]
    train.store = write_store(tmp_path / "store", [replace(ROWS[0], speaker=None), *ROWS[1:]])
    with pytest.raises(AffectflowError, match="every row names one"):
        predict(tmp_path / "models", train.store)
    with pytest.raises(AffectflowError, match="these have none: clip_0"):
        train(**BY_SPEAKER)


@pytest.mark.parametrize(
    ("reader", "columns", "options", "expected"),
    [
        ("table", 12, {}, [1, 1, 1]),
        ("table", 256, {}, [0.5, 1, 1]),
        ("mosi", 256, {}, [0.5, 0.2, 0.2]),
        ("mosi", 256, {"text_scale": 1, "audio_scale": 3}, [1, 3, 0.2]),
    ],
)
def test_each_stream_s_columns_have_the_deviation_of_its_scale(tmp_path, reader, columns, options, expected):
    def widened(row):
        text = {key: each for key, each in row.steps.items() if key[0] == "text"}
        wide = {key: Steps(each.values[:, np.arange(columns) % 12], each.valid) for key, each in text.items()}
        return replace(row, steps=row.steps | wide)

    store = write_store(tmp_path, list(map(widened, ROWS)), reader=reader)
    batch = Untrained(store, "late_fusion", **options).batch(*["avt"] * 24)
    for stream, deviation in zip(batch.streams.values(), expected, strict=True):
        np.testing.assert_allclose(stream.packed().std(0, correction=0), deviation, rtol=1e-3)
