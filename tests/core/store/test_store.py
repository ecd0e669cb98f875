import errno
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from torch.utils.data import DataLoader

from affectflow import open_store
from affectflow.errors import AffectflowError
from affectflow.records import Column, Frames, Media, Problem, Target, Utterance, Word
from affectflow.store import parquet
from affectflow.store import store as reader
from affectflow.store.aligned import AlignedRow, Steps, write_aligned
from affectflow.store.frames import read_frames, write_frames
from affectflow.store.manifest import read_manifest, write_manifest
from affectflow.store.recipe import CorpusRecipe, Recipe, StreamRecipe
from affectflow.store.tables import write_folds
from tests.builders.store import make_rows, write_store

ROWS = 150  # more than two row groups
CORPUS = CorpusRecipe(reader="table", target=Target("mood", ("sad", "glad")))
AUDIO = StreamRecipe(extractor="sound", kind="any", columns=(Column("a"), Column("b")))


def values(row):
    return (np.arange(2 * (row % 4)).reshape(-1, 2) + 100 * row).astype(np.float32)


def frames(row, matrix=None):
    times = np.arange(row % 4, dtype=float)
    return Frames(values(row) if matrix is None else matrix, times, times + 1, times != 1, ("a", "b"))


@pytest.fixture
def folder(tmp_path):
    def aligned(row):
        steps = {"audio": Steps(values(row), frames(row).valid)}
        words = [Word(f"w{n}", n, n + 1, 0.5) for n in range(row % 4)]
        return AlignedRow(Utterance(f"{row:03}", "glad"), "train", 4.0, words, "hmm", 0.5, steps, steps)

    info = Recipe(corpus=CORPUS, streams={"audio": AUDIO}, grid_step=0.3)
    write_aligned(tmp_path / "aligned.parquet", info, map(aligned, range(ROWS)))
    write_frames(tmp_path / "features/sound.parquet", AUDIO, ((f"{n:03}", frames(n)) for n in range(ROWS)))
    write_folds(tmp_path / "folds.parquet", [{f"{n:03}": "test" if n < 4 else "train" for n in range(ROWS)}])
    return tmp_path


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("rate", ["words", "grid", "frames"])
def test_every_row_of_a_stream_comes_back_as_written(folder, rate, mapped, monkeypatch):
    if mapped:
        monkeypatch.setattr(reader, "MAPPED_ABOVE_BYTES", 0)
    stream = open_store(folder).stream("audio", rate)
    assert isinstance(stream.values, np.memmap) == mapped
    for row in range(ROWS):
        np.testing.assert_array_equal(stream[row].values, values(row))
        np.testing.assert_array_equal(stream[row].valid, frames(row).valid)


def test_plain_pandas_and_our_data_frame_agree(folder):
    plain, ours = pd.read_parquet(folder / "aligned.parquet"), open_store(folder).to_pandas()
    np.testing.assert_array_equal(np.stack(plain.audio[131]), values(131))
    np.testing.assert_array_equal(ours.audio[131], values(131))
    assert ours.id[7] == plain.id[7] == "007"


def test_features_are_stored_with_the_byte_stream_split(folder):
    group = pq.ParquetFile(folder / "features/sound.parquet").metadata.row_group(0)
    assert group.num_rows == 64
    assert "BYTE_STREAM_SPLIT" in group.column(1).encodings


def test_a_data_loader_pads_and_marks_the_padding(folder):
    dataset = open_store(folder).dataset("test")
    batch = next(iter(DataLoader(dataset, batch_size=4, collate_fn=dataset.collate)))
    assert batch["id"] == ["000", "001", "002", "003"]
    assert batch["label"].tolist() == [1, 1, 1, 1]
    assert batch["audio"][3].tolist() == values(3).tolist()
    assert batch["audio_valid"].int().tolist() == [[0, 0, 0], [1, 0, 0], [1, 0, 0], [1, 0, 1]]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_refused_and_the_old_file_stays(folder, bad):
    path = folder / "features/sound.parquet"
    with pytest.raises(ValueError, match="NaN or infinity"):
        write_frames(path, AUDIO, [("x", frames(1, np.array([[1, bad]], np.float32)))])
    assert len(list(read_frames(path))) == ROWS
    assert list(path.parent.iterdir()) == [path]


def test_a_manifest_comes_back_whole(tmp_path):
    media = Media("a/b.avi", 1.5, 2.5, (0.5, 0.0, 1.0, 1.0), "speaker", digest="d")
    problems = (Problem("text", "repaired", "why"),)
    rows = [
        Utterance(
            "-1", "sad", "Hi", "HI", audio=media, word_times=((0, 1),), extras={"fear": 1}, problems=problems
        ),
        Utterance("2", "glad"),
    ]
    write_manifest(tmp_path / "m.parquet", CORPUS, rows)
    assert read_manifest(tmp_path / "m.parquet") == (CORPUS, rows)


def test_a_store_from_a_later_release_is_refused(folder, monkeypatch):
    monkeypatch.setattr(parquet, "FORMAT_VERSION", 0)
    with pytest.raises(AffectflowError, match="Upgrade"):
        open_store(folder)


def test_frames_left_from_other_rows_are_refused(folder):
    write_frames(folder / "features/sound.parquet", AUDIO, [("other", frames(1))])
    with pytest.raises(AffectflowError, match="other rows"):
        open_store(folder).stream("audio", "frames")


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda store: store.stream("audio", "frame"), "Did you mean 'frames'"),
        (lambda store: store.dataset("dev"), "Known: test, train, valid"),
        (lambda store: store.column("labels"), "Did you mean 'label'"),
        (lambda store: store.to_pandas(["id", "labels"]), "Did you mean 'label'"),
    ],
)
def test_a_misspelt_name_is_refused(folder, read, message):
    with pytest.raises(AffectflowError, match=message):
        read(open_store(folder))


def test_a_row_group_with_no_step_is_mapped_too(folder, monkeypatch):
    monkeypatch.setattr(reader, "MAPPED_ABOVE_BYTES", 0)
    rows = ((f"{n:03}", frames(n if n == ROWS - 1 else 0)) for n in range(ROWS))
    write_frames(folder / "features/sound.parquet", AUDIO, rows)
    np.testing.assert_array_equal(open_store(folder).stream("audio", "frames").values, values(ROWS - 1))


def test_a_full_temporary_folder_is_named(folder, monkeypatch):
    monkeypatch.setattr(reader, "MAPPED_ABOVE_BYTES", 0)
    monkeypatch.setattr(reader, "TemporaryFile", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(AffectflowError, match=r"No space left\.\nSet TMPDIR"):
        open_store(folder).stream("audio")


def test_a_further_label_cannot_take_the_name_of_a_column(tmp_path):
    with pytest.raises(AffectflowError, match="'position' has the name"):
        write_store(tmp_path, [replace(row, extras={"position": 1.0}) for row in make_rows()])
