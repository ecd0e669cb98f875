"""Statistics over a stream's steps."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from affectflow.store.aligned import Steps
from affectflow.training.methods.registry import METHODS
from affectflow.training.nn.statistics import MOST_COLUMNS, Statistics
from affectflow.training.spec import Normaliser
from tests.builders.methods import SMALL, Untrained, inputs_of, random_stream
from tests.builders.store import make_rows, train_into, write_store


def statistics_of(columns):
    spec = SimpleNamespace(widths={"audio": columns}, normalisers={"audio": Normaliser(mean=(), scale=())})
    return Statistics("audio", spec, 2)


@given(st.lists(st.integers(1, 7), min_size=1, max_size=4))
def test_they_are_numpys_of_each_rows_own_steps(lengths):
    stream = random_stream(lengths, 3)
    for row, found in enumerate(statistics_of(3).measure(stream)):
        own = stream.values[row, : lengths[row]].numpy()
        np.testing.assert_allclose(found, np.r_[own.mean(0), own.std(0), own.max(0), own.min(0)], atol=2e-3)


def test_a_models_states_give_only_their_mean():
    stream = random_stream([2, 3], MOST_COLUMNS + 1)
    assert torch.equal(statistics_of(MOST_COLUMNS + 1).measure(stream), stream.mean())


@pytest.mark.parametrize(("condition", "scale"), [("at", 1), ("a", 1), ("a", 0.001)])
def test_they_are_standard_over_the_training_rows_by_words_and_on_the_grid(score_store, condition, scale):
    untrained = Untrained(score_store, "late_fusion", audio_scale=scale)
    seen = inputs_of(untrained.model.summaries.encoders["audio"].project)
    untrained.model(untrained.batch(*[condition] * 24))
    np.testing.assert_allclose([seen[0].mean(0), seen[0].std(0, correction=0) - scale], 0, atol=1e-4 * scale)


@pytest.mark.parametrize("kind", ["late_fusion", "lmf", "self_mm"])
def test_a_label_that_lies_only_in_the_spread_is_learnt(tmp_path, kind):
    def row_of(row, generator):
        steps = generator.normal(size=(12, 3))
        steps = (steps - steps.mean(0)) / steps.std(0) * (row.label + 4)
        own = Steps(steps.astype(np.float32), np.ones(12, bool))
        return replace(row, steps={("audio", rate): own for rate in ("words", "grid", "frames")})

    rows = [row_of(row, np.random.default_rng(n)) for n, row in enumerate(make_rows((256, 32, 32)))]
    found = train_into(tmp_path, write_store(tmp_path / "store", rows, modalities=["audio"]), kind)
    assert (found.truth - found.prediction).abs().mean() < 0.3  # A constant gives 1.5.


@pytest.mark.parametrize(
    "kind", [kind for kind in SMALL if "statistics" in METHODS.load(kind).Options.model_fields]
)
def test_a_published_method_keeps_its_papers_encoders_on_its_papers_corpora(kind):
    options = METHODS.load(kind).Options()
    assert options.for_corpus("table").statistics and options.implied() == {"statistics": False}
    assert options.for_corpus("mosi").statistics == (kind == "late_fusion")
