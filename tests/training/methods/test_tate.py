"""TATE and EMMR, which share their common space and phases."""

import pytest
import torch

from affectflow.training.methods import common_space
from affectflow.training.methods.common_space import tags
from affectflow.training.methods.emmr import BRANCHES, recover, subset_shares
from affectflow.training.methods.tate import tag_error
from tests.builders.methods import Untrained, disturb, zero

CONDITIONS = ("avt", "at", "v", "vt", "av", "a", "t")


def test_one_batch_holds_all_seven_tags(score_store):
    written = [
        "".join(str(int(bit)) for bit in tag)
        for tag in tags(Untrained(score_store, "tate").batch(*CONDITIONS))
    ]
    assert written == ["1000", "0100", "0011", "0010", "0001", "0101", "0110"]


def test_the_tag_alone_changes_the_output(score_store, monkeypatch):
    untrained = Untrained(score_store, "tate")
    before = untrained.model(untrained.batch("avt"))
    monkeypatch.setattr(common_space, "tags", lambda _: torch.tensor([[0.0, 1.0, 0.0, 0.0]]))
    assert not torch.allclose(untrained.model(untrained.batch("avt")), before)


def test_a_shared_matrix_moves_its_two_modalities_and_not_the_third(score_store):
    untrained = Untrained(score_store, "tate")
    trunk, streams = untrained.model.trunk, untrained.batch("avt").streams
    before = {modality: trunk.common(stream, modality).values for modality, stream in streams.items()}
    disturb(trunk.shared["audio_vision"])
    same = {m: torch.equal(trunk.common(stream, m).values, before[m]) for m, stream in streams.items()}
    assert same == {"text": True, "audio": False, "vision": False}


def test_a_zero_reconstruction_gives_a_tag_loss_of_a_half():
    assert tag_error(torch.tensor([[0.0, 1.0, 0.0, 1.0]]), torch.zeros(1, 12)) == 0.5


@pytest.mark.parametrize(("teacher_input", "differs"), [("masked", False), ("complete", True)])
def test_a_fresh_student_differs_from_its_teacher_only_if_they_see_different_input(
    score_store, teacher_input, differs
):
    untrained = Untrained(score_store, "tate", teacher_input=teacher_input)
    untrained.last_phase()
    assert untrained.model.student_losses(untrained.lesson("avt", "avt"))["forward"] < 1e-7
    assert (untrained.model.student_losses(untrained.lesson(*CONDITIONS))["forward"] > 1e-5) == differs


def test_the_tag_can_be_recovered_from_the_encoder(score_store):
    untrained = Untrained(score_store, "tate", tag_from="encoder")
    untrained.last_phase()
    reached = untrained.reached_by(untrained.model.student_losses(untrained.lesson(*CONDITIONS))["tag"])
    assert {name.split(".")[0] for name in reached} == {"trunk", "pool"}


def test_pair_confidences_give_the_worked_shares():
    logits = torch.tensor([[[0.9, 0.1], [0.4, 0.6], [0.5, 0.5]]]).log()
    assert subset_shares(logits, "probability")[0].tolist() == pytest.approx(
        [0.4147, 0.3072, 0.2780], abs=1e-4
    )
    assert subset_shares(logits, "logit")[0].tolist() == pytest.approx([0.45, 0.3, 0.25])


def test_recovery_replaces_absent_slots_and_leaves_present_ones_bit_identical(class_store):
    untrained = Untrained(class_store, "emmr")
    batch = untrained.batch(*CONDITIONS)
    encoded = untrained.model.trunk(batch)
    reconstruction = untrained.model.decoder(encoded.states)
    recovered, present = recover(encoded, reconstruction, batch.present).values, encoded.steps(batch.present)
    assert torch.equal(recovered[present], encoded.inputs.values[present])
    assert torch.equal(recovered[~present], reconstruction.values[~present])
    assert recovered[~present].any()


def force_labels(model, labels):
    """Make the Transformer branch say these classes without text, audio and vision, and with all."""
    for head, label in zip(model.judges["transformer"].heads, labels, strict=True):
        head.bias.data = 100.0 * (torch.arange(3) == label)


def backbone(model, batch):
    return model.head(model.pool(model.trunk(batch).states))


def test_with_agreement_the_backbone_decides(class_store):
    untrained = Untrained(class_store, "emmr")
    force_labels(untrained.model, [1, 1, 1, 1])
    batch = untrained.batch("av", "vt", "at")
    assert torch.equal(untrained.model(batch), backbone(untrained.model, batch))


@pytest.mark.parametrize("branch", ["decoder", "autoencoder", "cascade"])
def test_with_disagreement_every_branch_has_a_say(class_store, branch):
    untrained = Untrained(class_store, "emmr")
    force_labels(untrained.model, [0, 0, 0, 1])
    before = untrained.model(untrained.batch("av"))
    disturb(getattr(untrained.model, branch))
    assert not torch.allclose(untrained.model(untrained.batch("av")), before)


def test_a_mixed_batch_is_routed_row_by_row_and_every_head_learns(class_store):
    untrained = Untrained(class_store, "emmr")
    untrained.last_phase()
    model, lesson = untrained.model, untrained.lesson("avt", "av", "vt", "at", "a")
    reached = untrained.reached_by(sum(model.student_losses(lesson).values()))
    assert {f"judges.{branch}.heads.{k}.weight" for branch in BRANCHES for k in range(4)} <= reached

    force_labels(model, [0, 1, 2, 1])
    for label, two_absent_is_key in ((1, False), (2, True)):
        model.head[1].bias.data = 20.0 * (torch.arange(3) == label)
        key = (model(lesson.batch) != backbone(model, lesson.batch)).any(1)
        assert key.tolist() == [False, True, False, True, two_absent_is_key]


def test_a_zero_branch_score_weighs_the_branches_equally(class_store):
    untrained = Untrained(class_store, "emmr")
    model, batch = untrained.model, untrained.batch("av")
    verdicts = [model.consult(branch, model.trunk(batch), batch.present)[1] for branch in BRANCHES]
    zero(model.branch_score)
    torch.testing.assert_close(model.ensemble(verdicts), sum(model.ensemble([v]) for v in verdicts) / 3)


def test_emmr_predicts_what_it_was_trained_to_though_it_consults_fewer_rows(class_store):
    untrained = Untrained(class_store, "emmr")
    untrained.last_phase()
    force_labels(untrained.model, [0, 1, 2, 1])
    lesson = untrained.lesson(*CONDITIONS)
    trained = untrained.model.student_losses(lesson)["task"]
    assert 0 < lesson.logged["key_share"] < 1
    torch.testing.assert_close(
        torch.nn.functional.cross_entropy(untrained.model(lesson.batch), lesson.labels), trained
    )
