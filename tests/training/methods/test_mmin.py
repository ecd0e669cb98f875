"""MMIN, IF-MMIN and MRAN, which share their encoders and phases."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from affectflow.errors import AffectflowError
from affectflow.training.methods.mmin import MMIN
from affectflow.training.nn.cascade import imagination
from affectflow.training.predict import predict
from tests.builders.methods import Untrained, disturb, inputs_of, small, zero
from tests.builders.store import CLASSES, make_rows, train_into, write_glove, write_store


def returning(module, value):
    module.register_forward_hook(lambda *_: value)


def test_with_zeroed_decoders_every_block_receives_h():
    cascade, embedded = imagination(384, 5), torch.randn(2, 384)
    received = [inputs_of(block.encode) for block in cascade.blocks]
    for block in cascade.blocks:
        zero(block.decode)
    assert cascade(embedded)[1].shape == (2, 320)
    assert all(torch.equal(inputs[0], embedded) for inputs in received)


def test_the_teacher_sees_just_what_the_student_does_not(score_store):
    untrained = Untrained(score_store, "mmin")
    untrained.last_phase()
    seen = inputs_of(untrained.model.teacher.module)
    untrained.model.losses(untrained.lesson("a", "a"))
    assert not seen[0]["audio"].values.any()
    for modality in ("vision", "text"):
        assert torch.equal(seen[0][modality].values, untrained.batch("avt", "avt")[modality].values)


def test_mmin_s_loss_has_the_worked_value(tmp_path):
    target = replace(CLASSES, classes=tuple("abcd"))
    store = write_store(tmp_path, make_rows(target=target), target, ("audio", "vision"))
    untrained = Untrained(store, "mmin", width=1)
    untrained.last_phase()
    model = untrained.model
    returning(model.embeddings, torch.tensor([[1.0, 1.0]]))
    returning(model.teacher.module, torch.tensor([[1.0, 2.0]]))
    returning(model.cascade.output, torch.tensor([[0.0, 0.0]]))
    returning(model.cycle.output, torch.tensor([[0.0, 1.0]]))
    zero(model.head)
    assert sum(model.losses(untrained.lesson("a")).values()).item() == pytest.approx(12.3863, abs=1e-4)

    lacks_vision = replace(untrained.lesson("a"), available=torch.tensor([[True, False]]))
    assert model.losses(lacks_vision)["forward"].item() == pytest.approx(4 * 1.0)


def test_the_student_starts_as_the_teacher_and_alone_moves_on(score_store):
    untrained = Untrained(score_store, "mmin")
    untrained.last_phase()
    student, teacher = untrained.model.embeddings, untrained.model.teacher.module
    before = {name: value.clone() for name, value in student.state_dict().items()}
    sum(untrained.model.losses(untrained.lesson("a", "vt", "av")).values()).backward()
    torch.optim.SGD(untrained.model.parameters(), 0.1).step()
    assert all(torch.equal(teacher.state_dict()[name], value) for name, value in before.items())
    assert not any(torch.equal(value, before[name]) for name, value in student.named_parameters())


@pytest.mark.parametrize(("include_complete", "patterns"), [(False, 6), (True, 7)])
def test_patterns_are_drawn_uniformly(score_store, include_complete, patterns):
    phase = Untrained(score_store, "mmin", include_complete=include_complete).last_phase()
    shown = phase.sampler(np.ones((8400, 3), bool), np.random.default_rng(0))
    counts = np.unique(shown, axis=0, return_counts=True)[1]
    np.testing.assert_allclose(counts, np.full(patterns, 8400 / patterns), rtol=0.1)
    assert shown.all(1).any() == include_complete


def test_msp_improv_has_its_own_defaults():
    options = MMIN.Options().for_corpus("msp_improv")
    assert (options.learning_rate, options.forward_weight, options.cycle_weight) == (5e-4, 2, 0.5)
    assert (options.share_cycle, options.criterion, options.teacher_batch_size) == (True, "macro_f1", 64)


def test_with_zeroed_decoders_if_mmin_s_later_blocks_receive_exactly_the_invariant_features(score_store):
    untrained = Untrained(score_store, "if_mmin", blocks=5)
    model, batch = untrained.model, untrained.batch("a", "vt")
    received = [inputs_of(block.encode) for block in model.cascade.blocks]
    for block in model.cascade.blocks:
        zero(block.decode)
    model(batch)
    embedded = model.embeddings(batch)
    assert torch.equal(received[0][0], embedded + model.invariance(embedded))
    assert all(torch.equal(inputs[0], model.invariance(embedded)) for inputs in received[1:])


def test_the_invariance_target_ignores_the_mask_and_the_imagination_target_follows_it(score_store):
    untrained = Untrained(score_store, "if_mmin")
    untrained.last_phase()
    taught = []
    untrained.model.teacher.module.register_forward_hook(lambda _, __, output: taught.append(output))
    invariance_inputs = inputs_of(untrained.model.invariance_teacher.module)
    for condition in ("a", "vt"):
        untrained.model.losses(untrained.lesson(condition))
    assert torch.equal(*invariance_inputs)
    assert not torch.allclose(taught[0], taught[2])


def test_if_mmin_s_first_phase_draws_the_invariant_features_together(score_store):
    untrained = Untrained(score_store, "if_mmin")
    reached = untrained.reached_by(untrained.model.first_losses(untrained.lesson(*["avt"] * 4))["cmd"])
    assert {name.split(".")[0] for name in reached} == {"embeddings", "invariance"}


def test_mran_s_logits_and_alignment_have_the_worked_values(tmp_path):
    target = replace(CLASSES, classes=("negative", "positive"))
    (glove := tmp_path / "glove.txt").write_text("negative 2 0\npositive 0 5\n")
    untrained = Untrained(write_store(tmp_path, make_rows(target=target), target), "mran", glove=str(glove))
    untrained.last_phase()
    model, lesson = untrained.model, untrained.lesson("avt")
    for modality, query in {"text": [0.0, 1.0], "audio": [1.0, 0.0], "vision": [1.0, 0.0]}.items():
        returning(model.project[modality], torch.tensor([query]))
    lesson.labels.zero_()
    assert model(lesson.batch).tolist() == [[2.0, 1.0]]
    terms = model.losses(lesson)
    assert math.exp(-terms["task"].item()) == pytest.approx(0.7311, abs=1e-4)
    assert terms["alignment"].item() == pytest.approx(0.1 * 2)


def test_permuting_the_anchors_permutes_the_logits(class_store):
    untrained = Untrained(class_store, "mran")
    before = untrained.model(untrained.batch("avt", "a"))
    untrained.model.anchors = untrained.model.anchors[[2, 0, 1]]
    torch.testing.assert_close(untrained.model(untrained.batch("avt", "a")), before[:, [2, 0, 1]])


def test_repair_follows_the_mask_and_without_its_networks_changes_nothing(class_store):
    model = Untrained(class_store, "mran").model
    embedded, present = torch.randn(1, model.width), torch.tensor([[True, True, False]])
    pairs = zip(model.repair(embedded, present), model.repair(embedded, ~present), strict=True)
    assert not any(torch.allclose(*pair) for pair in pairs)
    zero(model.from_others)
    zero(model.from_mask)
    assert torch.equal(torch.cat(model.repair(embedded, present), 1), embedded)


def test_anchors_stay_fixed_are_recorded_and_travel_with_the_model(class_store, tmp_path):
    from safetensors.numpy import load_file

    from affectflow.store.parquet import ParquetFile

    glove = write_glove(tmp_path / "glove.txt")
    train_into(tmp_path, class_store, "mran", small("mran", glove=str(glove), fixed_votes=True))
    vectors = np.loadtxt(glove, usecols=range(1, 6))[1:]
    weights = load_file(tmp_path / "models/seed0-fold0/model.safetensors")
    np.testing.assert_allclose(
        weights["anchors"], vectors / np.linalg.norm(vectors, axis=1)[:, None], atol=1e-6
    )
    assert weights["votes"].tolist() == [1, 1, 1]
    assert (
        "GloVe file glove.txt"
        in ParquetFile(tmp_path / "results/predictions.parquet").about["notes"]["anchors"]
    )
    glove.unlink()
    assert len(predict(tmp_path / "models", class_store)) == len(class_store)


def test_without_glove_the_anchors_are_the_text_model_s_embeddings(class_store, text_model):
    from safetensors.torch import load_file

    model = Untrained(class_store, "mran").model
    table = load_file(text_model / "model.safetensors")["embeddings.word_embeddings.weight"]
    torch.testing.assert_close(model.anchors, torch.nn.functional.normalize(table[-3:]))
    assert "not GloVe" in model.spec.prepared["notes"]["anchors"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("negative 1 0\npositive 0 1\n", "no vector for 'neutral'"),
        ("negative 1 0\nneutral 1\npositive 0 1\n", "differ in length"),
        ("negative 1 0\nneutral 1 0\npositive 0 1\n", "its own vector"),
    ],
)
def test_a_class_with_no_anchor_of_its_own_is_refused(class_store, tmp_path, content, message):
    (tmp_path / "glove.txt").write_text(content)
    with pytest.raises(AffectflowError, match=message):
        Untrained(class_store, "mran", glove=str(tmp_path / "glove.txt"))


def test_normalised_features_bound_mran_s_logits(class_store):
    untrained = Untrained(class_store, "mran", normalize_features=True, fixed_votes=True)
    disturb(untrained.model.project)
    assert untrained.model(untrained.batch("avt", "a")).abs().max() <= 3
