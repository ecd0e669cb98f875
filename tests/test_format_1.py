"""A store and a checkpoint of format version 1, made from the demo, keep opening.

The files under `tests/fixtures/format_1` are never written again. A later format adds its own: `format_2`
has a checkpoint that was trained on the same store.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from affectflow import open_store
from affectflow.pipeline.stages.align import build_aligned
from affectflow.store.frames import read_frames
from affectflow.store.layout import Layout
from affectflow.store.manifest import read_manifest
from affectflow.store.tables import read_table
from affectflow.training.predict import predict, read_recipe

FOLDER = Path(__file__).parent / "fixtures" / "format_1"


def test_the_store_opens_whole():
    store = open_store(FOLDER / "store")
    table = store.to_pandas()
    assert table.words[0] == ["Some", "of", "the", "scenes", "are", "rather", "slow."]
    assert [row.id for row in read_manifest(store.layout.manifest)[1]] == store.ids
    assert [len(store.rows(split)) for split in ("train", "valid", "test")] == [4, 1, 1]
    assert set(store.problems().id) == {"absent"}
    assert [len(timing.start) for _, timing in read_frames(store.layout.timing)] == list(
        map(len, table.words)
    )
    for modality in ("text", "audio", "vision"):
        for rate in ("words", "frames") if modality == "text" else ("words", "frames", "grid"):
            stream = store.stream(modality, rate)
            assert stream.values.shape == (stream.offsets[-1], len(store.names(modality, rate)))
            assert stream[0].valid.all()
            assert np.abs(stream[0].values).max() > 0


@pytest.mark.parametrize("folder", [FOLDER, FOLDER.with_name("format_2")])
def test_the_checkpoint_gives_the_prediction_that_it_gave_then(folder):
    store = open_store(FOLDER / "store")
    then = read_table(folder / "predictions.parquet").query("condition == 'avt'").iloc[0]
    now = {row.id: row.prediction for row in predict(folder / "model", store)}
    assert read_recipe(folder / "model") == store.info
    assert now[then.id] == pytest.approx(then.prediction, abs=1e-5)


def test_the_checkpoint_predicts_the_same_from_a_store_that_has_spreads_too(tmp_path):
    old = open_store(FOLDER / "store")
    layout = Layout(shutil.copytree(old.layout.folder, tmp_path / "store"))
    audio = old.info.streams["audio"]
    streams = old.info.streams | {"audio": audio.model_copy(update={"spread": audio.frame_names})}
    build_aligned(layout, read_manifest(layout.manifest)[1], old.info.model_copy(update={"streams": streams}))
    new = open_store(layout.folder)
    assert len(new.names("audio")) == len(old.names("audio")) + len(audio.columns)
    expected, found = ([row.prediction for row in predict(FOLDER / "model", store)] for store in (old, new))
    assert found == pytest.approx(expected, abs=1e-5)
