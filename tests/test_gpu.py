"""Every method and neural extractor on a real GPU, beside the CPU."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

from affectflow.features.registry import EXTRACTORS
from affectflow.features.vision.image_model import ImageModel
from affectflow.pretrained.hub import fetch
from affectflow.training.predict import predict
from tests.builders.fits import Watched, digests, until_done
from tests.builders.methods import SMALL, small
from tests.builders.store import CLASSES, SCORE, make_rows, with_gaps, write_store
from tests.stored_outputs import tiny_models
from tests.stored_outputs.cases import WHOLE

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

DAMAGED = {"protocols": ["P2", "P3", "P4"], "rates": [0.5]}


@pytest.fixture(autouse=True)
def on_the_gpu(monkeypatch):
    monkeypatch.setenv("AFFECTFLOW_DEVICE", "cuda")


@pytest.mark.parametrize("target", [SCORE, CLASSES], ids=["scores", "classes"])
@pytest.mark.parametrize("kind", SMALL)
def test_a_fit_repeats_when_killed_and_a_cpu_predicts_the_same_from_it(
    kind, target, tmp_path, text_model, monkeypatch, epochs
):
    rows = with_gaps(make_rows((48, 16, 16), target, longest=20))
    store = write_store(tmp_path / "store", rows, target, text_model=text_model)
    options = {"kind": kind, **small(kind, step_erasure=True)}
    tested = Watched(tmp_path / "whole", store)(options, **DAMAGED)
    assert "Trained on cuda" in (tmp_path / "whole/results/metrics.json").read_text()

    epochs.fragile, epochs.has_run = True, False
    pd.testing.assert_frame_equal(until_done(Watched(tmp_path / "killed", store), options, **DAMAGED), tested)
    assert digests(tmp_path / "killed", "models/*/*") == digests(tmp_path / "whole", "models/*/*")

    def beliefs():
        answers = predict(tmp_path / "whole/models", store)
        return [list(a.probabilities.values()) if a.probabilities else a.prediction for a in answers]

    on_gpu = beliefs()
    monkeypatch.setenv("AFFECTFLOW_DEVICE", "cpu")
    np.testing.assert_allclose(beliefs(), on_gpu, atol=1e-4)


def extracted(kind, model):
    extractor = EXTRACTORS.load(kind)
    return extractor(extractor.Options(model=str(model))).extract(WHOLE).values


def embedded(model):
    faces = np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
    return ImageModel(fetch(str(model)), "model").embed(list(faces))


@pytest.mark.parametrize(
    ("model", "run"),
    [
        (tiny_models.text, partial(extracted, "hf_text")),
        (tiny_models.audio, partial(extracted, "hf_audio")),
        (tiny_models.vision, embedded),
    ],
    ids=["text", "audio", "vision"],
)
def test_a_model_gives_the_cpu_s_features(model, run, tmp_path, monkeypatch):
    on_gpu = run(model(tmp_path))
    monkeypatch.setenv("AFFECTFLOW_DEVICE", "cpu")
    assert on_gpu.std() > 0
    np.testing.assert_allclose(run(tmp_path), on_gpu, atol=1e-3)
