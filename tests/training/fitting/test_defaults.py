"""Defaults that keep a result from being silently wrong."""

import numpy as np
import pytest
import torch

from affectflow.training.batch import Stream
from affectflow.training.data.normalisers import tame
from affectflow.training.evaluation.bootstrap import Bootstrap
from affectflow.training.methods.common_space import Encoded
from tests.builders.store import make_rows, train_into, trainer_of, write_store


def test_normalised_values_are_linear_near_the_mean_and_logarithmic_far_out():
    found = tame(torch.tensor([-5.0, 0, 1.5, 4 + np.e, -4 - np.e**8]))
    assert found.tolist() == pytest.approx([-5, 0, 1.5, 6, -13])


def test_a_column_that_barely_moves_in_training_does_not_decide_a_test_row(tmp_path):
    rows = make_rows()
    for row in rows:
        for rate in ("words", "grid"):
            row.steps["audio", rate].values[:, 0] = (row.steps["audio", rate].values[:, 0] - 5) * 1e-6
            row.steps["audio", rate].values[:, 0] += row.split == "test"
    predictions = train_into(tmp_path, write_store(tmp_path / "store", rows), "late_fusion", {"epochs": 5})
    assert predictions.prediction.abs().max() < 6


def test_rows_that_are_damaged_for_good_are_not_damaged_again(score_store):
    for train_under, rate in [(None, 0.5), ("P2-multiple@0.1", 0)]:
        assert trainer_of(score_store, "tate", train_under=train_under).options.missing_rate == rate


def test_published_features_of_mosei_get_mosei_s_defaults(tmp_path):
    store = write_store(tmp_path, make_rows(), reader="mmsa_pickle")
    corpus = store.info.corpus.model_copy(update={"known_as": "mosei"})
    store.info = store.info.model_copy(update={"corpus": corpus})
    assert trainer_of(store, "self_mm").options.vision_learning_rate == 1e-4


def test_grid_steps_are_compared_with_the_mean_of_a_teacher_s_words():
    def encoded(values):
        stream = Stream(torch.tensor(values)[None, :, None], torch.ones(1, len(values), dtype=torch.bool))
        return Encoded(stream, stream, [len(values)])

    teacher, shown = encoded([1.0, 2.0, 6.0]), torch.tensor([[True]])
    assert teacher.states_like(encoded([0.0] * 2), shown).values.ravel().tolist() == [3, 3]
    assert teacher.states_like(encoded([0.0] * 3), shown).values.ravel().tolist() == [1, 2, 6]


def test_a_few_dominant_speakers_widen_an_interval_as_a_few_speakers_do():
    def width(sizes):
        speakers = np.repeat(np.arange(len(sizes)), sizes).astype(str).tolist()
        bootstrap = Bootstrap(list(map(str, range(len(speakers)))), speakers, speakers)
        difference = bootstrap.difference("mae", 0, np.random.default_rng(0).normal(size=2000))
        return difference.high - difference.low

    assert width([1000] * 6 + [1] * 94) == pytest.approx(width([10] * 6), rel=0.05)
    assert width([10] * 100) == pytest.approx(2 * 1.96, rel=0.06)


@pytest.mark.parametrize("kind", ["mmin", "if_mmin", "mran", "tate", "emmr", "ctfn"])
def test_the_methods_that_repair_their_input_get_it_unscaled(tmp_path, kind):
    options = trainer_of(write_store(tmp_path, make_rows(), reader="mosi"), kind).options
    assert (options.text_scale, options.audio_scale, options.vision_scale) == (1, 1, 1)
    assert not getattr(options, "statistics", False)
