"""Limits on rows that lack their input hold for each part of each fold."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from affectflow.errors import AffectflowError
from affectflow.pipeline.stages import align
from affectflow.pipeline.stages.missing import MissingRows
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.records import Column, Frames, Media, Problem, Target, Utterance
from affectflow.store.frames import write_frames
from affectflow.store.manifest import write_manifest
from affectflow.store.recipe import CorpusRecipe, StreamRecipe
from affectflow.store.tables import write_folds
from tests.builders.workspace import set_params
from tests.conftest import REPOSITORY

CLIP = Media("clip.mp4")
ROWS = [Utterance(f"u{n}", float(n), "fine", audio=CLIP, video=CLIP) for n in range(200)]


def fold(first_test=0, tests=10):
    """The test rows are followed by ten validation rows."""
    parts = ["test"] * tests + ["valid"] * 10 + ["train"] * (190 - tests)
    return dict(zip((row.id for row in ROWS), np.roll(parts, first_test).tolist(), strict=True))


def changed(positions, **fields):
    return [replace(row, **fields) if n in positions else row for n, row in enumerate(ROWS)]


def workspace_with(folder, changes=None):
    shutil.copy(REPOSITORY / "params.yaml", folder)
    set_params(folder, changes or {})
    return Workspace(folder, folder)


@pytest.mark.parametrize(
    ("rows", "folds", "message"),
    [
        (changed(range(2), video=None), [fold()], "2 of 10 test rows have input that cannot be used"),
        (changed(range(10, 13), audio=None), [fold()], "3 of 10 valid rows have input that cannot be used"),
        (
            changed(range(20, 26), video=None),
            [fold(), fold(20)],
            "6 of 10 test rows of fold 1 have input that",
        ),
        (changed(range(10), text=""), [fold()], "10 of 10 test rows have no text"),
        (changed(range(20, 26), text=" "), [fold(), fold(20)], "6 of 10 test rows of fold 1 have no text"),
        (changed(range(20, 200), text=""), [fold()], "180 of 180 train rows have no text"),
    ],
)
def test_a_part_that_lacks_too_much_is_refused_unless_the_limit_is_raised(tmp_path, rows, folds, message):
    with pytest.raises(AffectflowError, match=message):
        MissingRows.of(workspace_with(tmp_path).params, "demo", rows, folds)
    MissingRows.of(workspace_with(tmp_path, {"corpora.demo.max_missing": 1}).params, "demo", rows, folds)


@pytest.mark.parametrize(
    ("rows", "folds", "changes"),
    [
        (changed([0], video=None, text=""), [fold(tests=1)], {}),
        (changed(range(4), video=None), [fold(), fold(20)], {}),
        (changed(range(2), video=None), [fold(tests=21)], {}),
        (changed(range(200), text=""), [fold()], {}),
        (changed(range(10), text=""), [fold()], {"streams.text": "none"}),
        (changed(range(10), text=""), [fold()], {"corpora.demo.transcribe": "openai/whisper-small"}),
    ],
    ids=[
        "one row",
        "a few of one fold",
        "rounded up",
        "no transcripts",
        "text unused",
        "text to be recognised",
    ],
)
def test_what_harms_no_part_passes_and_further_losses_still_count(tmp_path, rows, folds, changes):
    missing = MissingRows.of(workspace_with(tmp_path, changes).params, "demo", rows, folds)
    with pytest.raises(AffectflowError, match="input that cannot be used"):
        missing.add({n: [Problem("audio", "failed", "unreadable")] for n in range(4, 10)})


def test_real_mosi_s_one_damaged_video_passes_under_a_grouped_split(tmp_path, real_data):
    entry = {"reader": "mosi", "root": str(real_data / "mosi"), "split": "grouped"}
    workspace = workspace_with(tmp_path, {"corpora.demo": entry})
    corpus = workspace.reader("demo").load()
    assert sum(row.video is None for row in corpus.utterances) == 8
    MissingRows.of(workspace.params, "demo", corpus.utterances, corpus.folds)


def align_with_faces_in(folder, positions):
    workspace = workspace_with(folder, {"streams.text": "none"})
    store, rows = workspace.store("demo"), changed(range(200), text="")
    write_manifest(store.manifest, CorpusRecipe(reader="table", target=Target("score")), rows)
    write_folds(store.folds, [fold()])
    measured = Frames(np.ones((1, 1), np.float32), np.zeros(1), np.ones(1), np.ones(1, bool), ("x",))
    faceless = Frames.empty(("x",), Problem("vision", "absent", "no face"))
    wordless = replace(Frames.empty(("x",)), info={"duration": 1.0, "aligner": None, "fit": None})
    for path, frames in (
        (store.timing, [wordless] * 200),
        (store.features(workspace.params.streams.audio), [measured] * 200),
        (
            store.features(workspace.params.streams.vision),
            [measured if n in positions else faceless for n in range(200)],
        ),
    ):
        info = StreamRecipe(extractor=path.stem, kind="made_up", columns=(Column("x"),))
        write_frames(path, info, zip((row.id for row in rows), frames, strict=True))
    align.run(workspace, "demo")
    return workspace.open_store("demo")


def test_aligning_refuses_test_rows_that_mostly_have_no_face_but_not_a_corpus_with_none(tmp_path):
    with pytest.raises(AffectflowError, match=r"8 of 10 test rows have no vision.*such as u0: no face"):
        align_with_faces_in(tmp_path, range(8, 200))
    assert len(align_with_faces_in(tmp_path, [])) == 200
