"""MMSA itself, in an environment of its own: its models on our exports, and its metrics beside ours."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from affectflow.pipeline.commands.export.mmsa import export_pickle
from affectflow.pipeline.corpora.readers.sims import SIMS_SENTIMENT
from affectflow.training.metrics import score
from tests.builders.mosi_features import mosi_workspace
from tests.builders.store import make_rows, write_store
from tests.builders.workspace import affectflow, set_params

pytestmark = pytest.mark.long

SCORE_MMSA = Path(__file__).parents[4] / "benchmarks" / "peers" / "score_mmsa.py"
SIMS_METRICS = """
import json, sys, torch
from MMSA.utils import MetricsTop
truth, prediction = map(torch.tensor, json.loads(sys.argv[1]))
found = MetricsTop("regression").getMetics("sims")(prediction, truth)
print(json.dumps({name: float(value) for name, value in found.items()}))
"""
# MMSA fixes BERT's width, and a row with no text has only the first 103 ids.
SMALL_BERT = """
from pathlib import Path
from transformers import BertConfig, BertModel
BertModel(BertConfig(vocab_size=103, num_hidden_layers=1, intermediate_size=8)).save_pretrained("bert")
Path("bert/vocab.txt").write_text("[PAD]\\n[UNK]\\n[CLS]\\n[SEP]\\n[MASK]\\n")
print("{}")
"""


@pytest.fixture
def peer(tmp_path):
    """Runs the peers' Python in `tmp_path`, and gives the JSON that it prints last."""
    python = os.environ.get("AFFECTFLOW_PEERS_PYTHON")
    if not python:
        pytest.skip("needs a Python with MMSA: set AFFECTFLOW_PEERS_PYTHON")

    def run(*arguments):
        done = subprocess.run([python, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
        return json.loads(done.stdout.splitlines()[-1])

    return run


def test_mmsas_lmf_reaches_an_mae_under_1_on_the_default_export_of_real_mosi(tmp_path, real_data, peer):
    workspace = mosi_workspace(tmp_path, real_data, "lmf")
    set_params(workspace, {"streams.text": "bert"})
    affectflow(workspace, "run", "align")
    affectflow(workspace, "export", "mosi", tmp_path / "out.pkl")
    runs = [peer(SCORE_MMSA, "out.pkl", "lmf", seed) for seed in (1, 2, 3)]
    print(*runs, sep="\n")
    assert np.mean([run["test"]["MAE"] for run in runs]) < 1.0


@pytest.mark.parametrize("model", ["ef_lstm", "lmf", "self_mm", "misa"])
def test_each_way_of_reading_a_row_learns_from_its_audio_and_vision(tmp_path, peer, model):
    """They read the last step, the mean, as far as the lengths, and as far as BERT's mask."""
    rows = make_rows((128, 32, 64), noise=0.3)
    rows[0] = max(make_rows(longest=40), key=lambda row: len(row.steps["audio", "grid"].valid))
    rows[0] = replace(rows[0], id="longest", split="train")
    export_pickle(write_store(tmp_path / "store", rows, modalities=("audio", "vision")), tmp_path / "out.pkl")
    if model in ("self_mm", "misa"):
        peer("-c", SMALL_BERT)
    config = {
        "train_samples": 128,
        "pretrained": "bert",
        "use_finetune": False,
        "batch_size": 8,
        "early_stop": 2,
    }
    found = peer(SCORE_MMSA, "out.pkl", model, 1, json.dumps(config))
    print(found)
    assert found["test"]["Corr"] > 0.7


def test_ch_sims_metrics_are_mmsas(peer):
    random = np.random.default_rng(0)
    truth = random.integers(-10, 11, 400) / 10
    prediction = (truth + random.normal(0, 0.4, 400)).round(1)  # Many are on an edge, or off the scale.
    theirs = peer("-c", SIMS_METRICS, json.dumps([truth.tolist(), prediction.tolist()]))
    ours = score(truth, prediction, SIMS_SENTIMENT)
    names = {"MAE": "mae", "Corr": "corr", "F1_score": "has0_f1", "Mult_acc_2": "has0_acc2"}
    names |= {"Mult_acc_3": "acc3", "Mult_acc_5": "acc5"}
    assert {name: ours[key] for name, key in names.items()} == pytest.approx(theirs, abs=6e-5)
