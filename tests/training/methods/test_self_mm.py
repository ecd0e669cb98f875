import math

import pytest
import torch

from affectflow.store.tables import read_table
from affectflow.training.methods.self_mm import SelfMM, proposed_label
from tests.builders.methods import Untrained
from tests.builders.store import train_into

COMPLETE = ["avt"] * 8


@pytest.mark.parametrize(("distance", "label"), [("plain", 0.0), ("squared", -5 / 3)])
def test_the_label_generator_gives_the_worked_values(score_store, distance, label):
    widths = {f"{name}_head_width": 1 for name in ("fusion", "audio")}
    untrained = Untrained(score_store, "self_mm", distance=distance, **widths)
    model = untrained.model
    for name in ("fusion", "audio"):
        model.tasks[name].centres[:, 0, 0] = torch.tensor([0.0, 4.0])
    lesson = untrained.lesson("avt", epoch=2)
    lesson.labels.fill_(1.0)
    model._generate(lesson, torch.ones(1, 1), torch.tensor([[1.0]]), {"audio": torch.tensor([[2.0]])})
    assert model.tasks["audio"].labels[0, 0].item() == pytest.approx(label, abs=1e-5)

    head = model.tasks["audio"]
    output = head.predict(head.represent(model.encoders(lesson.batch)["audio"])).item()
    weighted = math.tanh(1 - label) * abs(output - label)
    assert model.losses(lesson)["audio"].item() == pytest.approx(weighted, abs=1e-5)


def test_equal_relative_distances_propose_the_true_label():
    truth, distance = torch.tensor([-2.0, 0.4]), torch.tensor([0.7, -0.3])
    torch.testing.assert_close(proposed_label(truth, distance, distance), truth)


def test_in_the_first_epoch_labels_stay_and_unimodal_heads_get_no_gradient(score_store):
    untrained = Untrained(score_store, "self_mm")
    lesson = untrained.lesson(*COMPLETE)
    reached = untrained.reached_by(sum(untrained.model.losses(lesson).values()))
    assert {name.split(".")[1] for name in reached if name.startswith("tasks")} == {"fusion"}
    for places, labels in untrained.model.generated_labels().values():
        assert places.tolist() == list(range(8))
        assert torch.equal(labels[:, 0], lesson.labels)


def test_labels_follow_their_rows_through_a_shuffle_and_evaluation_changes_no_state(score_store):
    states = []
    for places in (range(8), [5, 2, 7, 0, 3, 6, 1, 4]):
        untrained = Untrained(score_store, "self_mm")
        for epoch in (1, 2):
            untrained.model.losses(untrained.lesson(*COMPLETE, epoch=epoch, places=places))
        states.append({name: value.clone() for name, value in untrained.model.state_dict().items()})
    torch.testing.assert_close(*states, atol=1e-3, rtol=1e-3)
    assert not torch.equal(states[0]["tasks.audio.labels"], states[0]["tasks.fusion.labels"])
    untrained.model(untrained.batch(*COMPLETE))
    torch.testing.assert_close(dict(untrained.model.state_dict()), states[1], atol=0, rtol=0)


def test_several_batches_in_one_pass_generate_the_labels_of_one_batch_at_a_time(score_store):
    labels = []
    for passes in ([range(8)], [range(4), range(4, 8)]):
        untrained = Untrained(score_store, "self_mm", batch_size=4)
        for epoch in (1, 2, 3):
            for places in passes:
                untrained.model.losses(untrained.lesson(*["avt"] * len(places), epoch=epoch, places=places))
        labels.append(untrained.model.tasks["vision"].labels)
    torch.testing.assert_close(*labels, atol=1e-3, rtol=1e-3)


def test_a_zero_label_is_in_neither_centre_and_an_empty_side_keeps_its_centre(score_store):
    task = Untrained(score_store, "self_mm", audio_head_width=1).model.tasks["audio"]
    task.remember(torch.arange(3), torch.tensor([[1.0], [3.0], [50.0]]), torch.tensor([[1.0], [2.0], [0.0]]))
    assert task.centres.flatten().tolist() == [2.0, 0.0]


def test_defaults_follow_the_corpus_unless_they_are_given():
    assert SelfMM.Options().for_corpus("mosi").batch_size == 16
    mosei = SelfMM.Options.model_validate({"batch_size": None, "text_dropout": 0.3}).for_corpus("mosei")
    assert (mosei.batch_size, mosei.vision_learning_rate, mosei.text_dropout) == (32, 1e-4, 0.3)


@pytest.mark.parametrize("store_name", ["score_store", "class_store"])
def test_generated_labels_are_written_for_training_rows_alone(request, store_name, tmp_path):
    store = request.getfixturevalue(store_name)
    train_into(tmp_path, store, "self_mm", {"epochs": 4, "accumulation": 1})
    labels = read_table(tmp_path / "results/generated_labels.parquet")
    assert list(labels) == ["id", "seed", "fold", "modality", "truth", "generated"]
    assert set(labels.id) == {store.ids[row] for row in store.rows("train")}
    assert len(labels) == 3 * 24
    assert (
        dict(zip(labels.id, labels.truth, strict=True)).items()
        <= dict(zip(store.ids, store.column("label"), strict=True)).items()
    )
    if classes := store.info.corpus.target.classes:
        assert set(labels.generated) <= set(classes)
        assert (labels.generated == labels.truth).mean() > 0.5
        return
    assert labels.generated.abs().max() <= 3
    assert (labels.generated - labels.truth).abs().max() > 0.01
