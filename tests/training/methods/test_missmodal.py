import math

import pytest
import torch

from affectflow.training.methods.missmodal import distance_loss, geometric_loss
from affectflow.training.nn.losses import task_loss
from tests.builders.methods import Untrained, inputs_of


def test_the_losses_have_the_worked_values():
    assert geometric_loss(torch.eye(2), torch.eye(2), 1.0).item() == pytest.approx(0.5514, abs=1e-4)
    assert geometric_loss(torch.ones(5, 3), torch.ones(5, 3), 0.5).item() == pytest.approx(math.log(9))
    assert distance_loss(torch.tensor([[1.0, 0.0]]), torch.tensor([[0.0, 1.0]])) == 2


def test_audio_alone_calls_neither_the_text_model_nor_another_subset_s_network(score_store):
    untrained = Untrained(score_store, "missmodal")
    calls = {name: inputs_of(network) for name, network in untrained.model.fusions.named_children()}
    calls["text model"] = inputs_of(untrained.model.encoders.text.model.embeddings.word_embeddings)
    untrained.model(untrained.batch("a", "a"))
    assert len(calls) == 8
    assert [name for name, seen in calls.items() if seen] == ["audio"]


def test_each_view_is_trained_on_what_it_gets_in_testing(score_store):
    untrained = Untrained(score_store, "missmodal")
    lesson = untrained.lesson(*["avt"] * 4)
    tested = [untrained.model(untrained.batch(*[name] * 4)) for name in ("av", "at", "vt", "a", "v", "t")]
    expected = sum(task_loss(outputs, lesson.labels) for outputs in tested) / 6
    torch.testing.assert_close(untrained.model.losses(lesson)["semantic"], expected)


@pytest.mark.parametrize("detach", [False, True])
def test_the_complete_view_can_be_held_still(score_store, detach):
    untrained = Untrained(score_store, "missmodal", detach_complete=detach)
    terms = untrained.model.losses(untrained.lesson("avt", "avt"))
    reached = untrained.reached_by(terms["geometric"] + terms["distance"])
    assert any(name.startswith("fusions.text_audio_vision") for name in reached) != detach


def test_cosine_similarity_ignores_the_vectors_lengths(score_store):
    model = Untrained(score_store, "missmodal", similarity="cosine", temperature=1).model
    assert model._contrast(3 * torch.eye(2), 7 * torch.eye(2)).item() == pytest.approx(0.5514, abs=1e-4)
