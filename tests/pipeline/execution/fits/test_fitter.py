"""The model that is tested is the one that was trained, whatever a user's class does."""

import sys

import pandas as pd
import pytest

from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.host import run_hosted
from affectflow.pipeline.workspace.methods import method_fingerprint
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.store.tables import read_table
from affectflow.training.predict import predict
from tests.builders.fits import Watched
from tests.builders.workspace import set_params
from tests.conftest import REPOSITORY

UNUSUAL = """
import torch
from torch import nn

from affectflow.training.method import Method


class Plain(Method):
    def __init__(self, options, spec):
        super().__init__(options, spec)
        self.head = nn.Linear(spec.widths["text"], 1)

    def forward(self, batch):
        return self.head(batch["text"].mean())


class RandomBuffer(Plain):
    def __init__(self, options, spec):
        super().__init__(options, spec)
        self.register_buffer("gain", torch.rand(()), persistent=False)

    def forward(self, batch):
        return self.gain * super().forward(batch)


class Switched(Plain):
    sign = 1

    def phases(self):
        self.sign = -1
        yield from super().phases()

    def forward(self, batch):
        return self.sign * super().forward(batch)


class Grown(Plain):
    def phases(self):
        self.head = nn.Sequential(self.head, nn.Linear(1, 1))
        yield from super().phases()


class Sampling(Plain):
    def forward(self, batch):
        return super().forward(batch) + torch.randn(len(batch.present), 1) / 3
"""


@pytest.fixture(autouse=True)
def unusual(tmp_path, monkeypatch):
    (tmp_path / "unusual.py").write_text(UNUSUAL)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("unusual", None)


def entry(method, **options):
    return {"kind": f"unusual:{method}", "epochs": 3, "learning_rate": 0.05, **options}


@pytest.mark.parametrize(
    ("method", "loads"), [("Plain", True), ("RandomBuffer", False), ("Switched", False), ("Grown", False)]
)
def test_the_reported_validation_error_is_that_of_the_epoch_that_was_kept(
    score_store, tmp_path, method, loads
):
    Watched(tmp_path, score_store)(entry(method))
    kept = read_table(tmp_path / "results/history.parquet").query("name == 'valid_mae'").value.min()
    scored = read_table(tmp_path / "results/validation.parquet").query("condition == 'avt'")
    assert (scored.truth - scored.prediction).abs().mean() == pytest.approx(kept, abs=1e-6)
    if loads:
        assert predict(tmp_path / "models", score_store, allow=[entry(method)["kind"]])
    else:
        with pytest.raises(AffectflowError, match="persistent buffer"):
            predict(tmp_path / "models", score_store, allow=[entry(method)["kind"]])


def test_a_method_that_draws_in_evaluation_gives_the_same_whatever_was_cached(score_store, tmp_path):
    later, protocols = Watched(tmp_path / "later", score_store), {"protocols": ["P4"], "rates": [0.5]}
    later(entry("Sampling", search={"learning_rate": [0.05]}, search_on="all"))
    found = later(entry("Sampling"), **protocols)
    assert later.trained == []
    at_once = Watched(tmp_path / "at once", score_store)(entry("Sampling"), **protocols)
    pd.testing.assert_frame_equal(found, at_once, check_exact=True)


def test_a_default_that_comes_from_the_environment_reruns_the_stage(tmp_path, monkeypatch):
    (tmp_path / "params.yaml").write_text((REPOSITORY / "params.yaml").read_text())
    set_params(tmp_path, {"methods": {"mine": {"kind": "wide:Wide"}}})
    (tmp_path / "wide.py").write_text(
        "import os\nfrom affectflow.training.methods.lmf import LMF\n\nclass Wide(LMF):\n"
        "    class Options(LMF.Options):\n        rank: int = int(os.environ['RANK'])\n"
    )
    found = []
    for rank in "232":
        monkeypatch.setenv("RANK", rank)
        found.append(method_fingerprint(Workspace(tmp_path, tmp_path), "mine"))
        del sys.modules["wide"]
    assert found[0] == found[2] != found[1]


SCALED = """
import importlib
from affectflow.training.methods.late_fusion import LateFusion

class Scaled(LateFusion):
    def forward(self, batch):
        return super().forward(batch) * {}
"""


@pytest.mark.parametrize(
    ("named", "hidden"),
    [
        ("import importlib\nScaled = importlib.import_module('hidden').Scaled", SCALED),
        (SCALED.format("importlib.import_module('hidden').SCALE"), "SCALE = {}"),
    ],
    ids=["the class", "a helper"],
)
def test_code_that_no_import_statement_names_counts(score_store, tmp_path, monkeypatch, named, hidden):
    (tmp_path / "named.py").write_text(named)
    monkeypatch.syspath_prepend(tmp_path)
    train, spreads = Watched(tmp_path, score_store), []
    for scale in ("1", "0.0"):
        (tmp_path / "hidden.py").write_text(hidden.format(scale))
        spreads.append(train({"kind": "named:Scaled", "epochs": 1}, runner=run_hosted).prediction.nunique())
        for module in ("named", "hidden"):
            sys.modules.pop(module, None)
    assert spreads[0] > 1 == spreads[1]
