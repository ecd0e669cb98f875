"""GCNet, MoMKE and SDT against worked values."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from affectflow.training.data.dialogues import Turns
from affectflow.training.methods.gcnet import neighbours
from affectflow.training.methods.sdt import gated_fusion
from affectflow.training.nn.conversation import Conversation
from affectflow.training.tasks.registry import task_of
from tests.builders.dialogues import in_dialogues
from tests.builders.methods import Untrained, disturb, zero
from tests.builders.store import CLASSES, FLAGS, make_rows, write_store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return write_store(tmp_path_factory.mktemp("talks"), in_dialogues(make_rows((16, 8, 8))))


def talk_of(dialogue, vectors=None, present=None):
    rows = len(dialogue)
    turns = Turns(np.array(dialogue), np.arange(rows), np.zeros(rows, int))
    return Conversation(vectors or {}, torch.ones(rows, 1, dtype=bool) if present is None else present, turns)


def with_turns(batch, **fields):
    return replace(batch, turns=replace(batch.turns, **{name: np.array(v) for name, v in fields.items()}))


def test_five_rows_give_19_edges_and_none_joins_two_dialogues():
    rows, others = neighbours(talk_of([0] * 5), 2)
    assert np.bincount(np.sign(others - rows) + 1).tolist() == [7, 5, 7]
    rows, others = neighbours(talk_of([0] * 5 + [1] * 2), 2)
    assert len(rows) == 19 + 4 and ((rows < 5) == (others < 5)).all()


def test_the_graph_takes_a_mean_within_each_relation_and_then_a_sum(store):
    branch, talk, h = Untrained(store, "gcnet").model.by_time, talk_of([0] * 4), torch.randn(4, 16)
    rows, others = neighbours(talk, 2)
    near = [[j for j in range(4) if abs(i - j) <= 2] for i in range(4)]
    u = branch.own(h).clone()
    for i in range(4):
        for side, weight in zip((-1, 0, 1), branch.by_relation.weight.chunk(3), strict=True):
            if related := [j for j in near[i] if np.sign(j - i) == side]:
                u[i] += weight @ h[related].mean(0)
    expected = branch.own_again(u) + torch.stack([branch.summed(u[each]).sum(0) for each in near])
    torch.testing.assert_close(branch.gather(h, talk, rows, others, np.sign(others - rows) + 1), expected)


@pytest.mark.parametrize(
    ("speakers", "expected"), [("a", [0] * 4), ("ab", [0, 1, 2, 3]), ("abc", [0, 1, 1, 0])]
)
def test_speaker_relations_follow_the_training_dialogues(speakers, expected, tmp_path):
    model = Untrained(write_store(tmp_path, in_dialogues(make_rows(), speakers=speakers)), "gcnet").model
    assert model.speaker_relation(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])).tolist() == expected


def test_only_a_hidden_modality_s_error_counts_in_the_reconstruction(store):
    model = Untrained(store, "gcnet").model
    model.widths, whole = {"text": 1, "audio": 2}, {"text": torch.zeros(2, 1), "audio": torch.zeros(2, 2)}
    shown = talk_of([0, 0], whole, torch.tensor([[True, False], [True, True]]))
    restored = torch.tensor([[9.0, 1, 3], [9, 9, 9]])
    assert (
        model.reconstruction_loss(restored, shown, talk_of([0, 0], whole, torch.ones(2, 2, dtype=bool)))
        == 2.5
    )


def test_audio_alone_trains_its_own_expert_first_and_then_all_three(store):
    untrained = Untrained(store, "momke", dropout=0.0)
    lesson = untrained.lesson("a", "a", "a")

    def modules(loss):
        return {
            ".".join(name.split(".")[:2])
            for name in untrained.reached_by(loss)
            if "head" not in name and "fuse" not in name
        }

    assert modules(untrained.model.expert_losses(untrained.lesson(*["avt"] * 3))["audio"]) == {
        "project.audio",
        "experts.audio",
    }
    experts = {f"experts.{modality}" for modality in ("text", "audio", "vision")}
    assert modules(untrained.model.losses(lesson)["task"]) == {"project.audio", "routers.audio", *experts}


def test_a_router_that_picks_its_own_expert_gives_the_first_phase_s_feature(store):
    untrained = Untrained(store, "momke")
    model, talk = untrained.model, untrained.model.conversation(untrained.batch(*["avt"] * 4))
    zero(model.routers["audio"])
    model.routers["audio"][3].bias.data[1] = 100
    torch.testing.assert_close(
        model.mix(talk, "audio")[0], model.experts["audio"](*model.inputs(talk, "audio"))
    )


def test_momke_knows_no_order_and_a_row_that_hides_audio_is_no_key_for_it(store):
    untrained = Untrained(store, "momke")
    model, batch = untrained.model, untrained.batch("avt", "avt", "avt", "vt")
    torch.testing.assert_close(model(with_turns(batch, position=[2, 0, 3, 1])), model(batch))
    four, three = (
        model.mix(model.conversation(b), "audio")[0] for b in (batch, untrained.batch(*["avt"] * 3))
    )
    torch.testing.assert_close(four[:3], three)
    assert not four[3].any()


def test_distillation_goes_from_the_fused_prediction_to_a_head():
    fused, head = torch.tensor([[0.75, 0.25]]).log(), torch.zeros(1, 2)
    coding = task_of(CLASSES).coding(CLASSES.classes)
    assert coding.disagreement(fused, head, 1.0).item() == pytest.approx(0.1308, abs=1e-4)
    assert coding.disagreement(2 * fused, head, 2.0).item() == pytest.approx(0.1308, abs=1e-4)
    flags = task_of(FLAGS).coding([(0, 1, 0)])
    assert flags.disagreement(torch.tensor([[math.log(3)]]), head[:, :1], 1.0).item() == pytest.approx(
        0.1308, abs=1e-4
    )


def test_the_gate_leaves_out_an_absent_modality():
    h = torch.tensor([[[0.0], [math.log(3)], [5.0]]])
    assert gated_fusion(h, h, torch.tensor([[True, True, False]])).item() == pytest.approx(0.8240, abs=1e-4)


def test_sdt_knows_who_speaks_but_no_name_and_its_heads_predict_nothing(store):
    untrained = Untrained(store, "sdt")
    model, batch = untrained.model, untrained.batch(*["avt"] * 4)
    expected = model(batch)
    assert torch.equal(model(with_turns(batch, speaker=[7, 3, 7, 3])), expected)
    assert not torch.allclose(model(with_turns(batch, speaker=[7, 3, 3, 3])), expected)
    disturb(model.heads)
    assert torch.equal(model(batch), expected)
