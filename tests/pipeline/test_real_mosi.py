"""The long checks on real MOSI video."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from affectflow import open_store
from affectflow.features import extract
from affectflow.features.api import run_here
from affectflow.features.timing.aligner import MISMATCH
from affectflow.features.timing.chain import TimingOptions, time_words
from affectflow.features.timing.ctc import CtcAligner
from affectflow.pipeline.stages.clips import as_clip, located_rows
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.training.methods.registry import METHODS
from benchmarks.aligners import mosi_clips, strays
from tests.builders.workspace import affectflow, command, extracted, make_workspace, set_params, stages_run

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def built(real_data, tmp_path_factory):
    arguments = ["--corpus", f"mosi={real_data / 'mosi'}", "--method", "late_fusion"]
    params = {"corpora.mosi.split": "grouped", "corpora.mosi.folds": 2}
    folder = make_workspace(tmp_path_factory.mktemp("mosi") / "ws", *arguments, params=params)
    affectflow(folder, "run")
    return folder


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built, tmp_path / "ws")


def test_every_row_is_stored_with_ordered_words_and_a_face(built):
    store = open_store(built / "data/mosi")
    table, problems = store.to_pandas(), store.problems()
    assert len(table) == 292
    absent = set(problems.id[problems.reason == "media file is absent"])
    assert len(absent) == 8
    assert all(id_.startswith("9J25DZhivz8") for id_ in absent)
    for row in table.itertuples():
        edges = np.stack([row.word_start, row.word_end], 1).ravel()
        assert np.all(np.diff([0, *edges, row.duration]) >= -1e-6), row.id
        assert np.all(row.word_end > row.word_start), row.id
    faces = np.concatenate(table.vision_valid)
    print(
        f"{faces.sum()} of {len(faces)} words have a face; aligners: {table.aligner.value_counts().to_dict()}"
    )
    assert faces.mean() >= 0.95
    assert stages_run(command(built, "dvc", "repro")) == {"fingerprint"}


@pytest.mark.parametrize(("modality", "tolerance"), [("text", 5e-5), ("audio", 0), ("vision", 0)])
def test_stored_frames_are_those_of_one_clip_at_a_time_in_float32(built, modality, tolerance):
    store = open_store(built / "data/mosi")
    stream, stored = store.info.streams[modality], store.stream(modality, "frames")
    worst = 0
    for row, utterance in list(enumerate(located_rows(Workspace(built, built), "mosi")))[::8]:
        if utterance.audio:
            alone = extract(stream.kind, utterance.video, text=utterance.text, **stream.options)
            worst = max(worst, np.abs(stored[row].values - alone.values).max())
    print(f"{modality}: at most {worst:.1e} apart")
    assert worst <= tolerance


def test_swapped_transcripts_are_flagged_and_few_others(built):
    clips = [as_clip(row) for row in located_rows(Workspace(built, built), "mosi") if row.audio]
    swapped = np.random.default_rng(0).permutation(len(clips))[: round(len(clips) / 5)]
    wrong = [
        replace(clips[one], words=clips[other].words)
        for one, other in zip(swapped, np.roll(swapped, 1), strict=True)
    ]
    timings = time_words(wrong, TimingOptions(), run_here)
    caught = np.mean([any(p.reason.startswith(MISMATCH) for p in timing.problems) for timing in timings])
    # A clip's result does not depend on the others, so the built store has those of the clips left alone.
    store = open_store(built / "data/mosi")
    problems, table = store.problems(), store.to_pandas(["id", "transcript"])
    others = table.id[table.transcript != ""].drop(table.index[table.transcript != ""][swapped])
    alarms = others.isin(problems.id[problems.reason.str.startswith(MISMATCH)]).mean()
    print(f"flagged: {caught:.1%} of {len(wrong)} swapped, {alarms:.1%} of {len(others)} others")
    assert caught >= 0.85
    assert alarms <= 0.07


def test_few_words_lie_far_from_where_the_ctc_aligner_hears_them(real_data):
    clips = list(mosi_clips(real_data / "mosi").values())
    far = strays(time_words(clips, TimingOptions(), run_here), run_here(CtcAligner, {}, clips))
    print(f"by start, middle and end: {far.sum(axis=1)} of {far.shape[1]} words")
    assert far.shape[1] > 2000
    assert far[:2].mean(axis=1).max() <= 0.002


def test_swaps_rerun_little_and_an_ablation_gives_six_rows(copy):
    set_params(copy, {"streams.audio": "mfcc"})
    assert extracted(affectflow(copy, "run")).keys() == {"mfcc"}
    set_params(copy, {"streams.audio": "egemaps"})
    assert stages_run(affectflow(copy, "run")) <= {"fingerprint", "report"}
    output = affectflow(copy, "ablate", "streams.audio=egemaps,covarep,mfcc", "streams.vision=facemesh,none")
    print(output[output.rindex("streams.audio") :])
    assert output.count(" extracted, ") == 1
    assert extracted(output) == {"covarep": 292}
    assert len(pd.read_csv(copy / "ablation/tables/comparison.csv")) == 6


def test_one_repro_trains_and_reports_every_method(copy):
    set_params(copy, {"methods": {kind: {"kind": kind, "epochs": 2} for kind in METHODS}})
    command(copy, "dvc", "repro")
    report = (copy / "report/index.html").read_text()
    for kind in METHODS:
        predictions = pd.read_parquet(copy / f"results/mosi/{kind}/predictions.parquet")
        assert len(predictions) == 292 * 7
        assert np.isfinite(predictions.prediction).all()
        assert kind in report
