import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import f1_score, log_loss, recall_score

from affectflow.errors import AffectflowError
from affectflow.records import Target
from affectflow.training.nn.losses import task_loss
from affectflow.training.spec import Spec
from affectflow.training.tasks.registry import task_of

MOODS = Target("mood", ("sad", "calm", "glad"))
STARS = Target("stars", bounds=(1, 5))
LOGITS = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
TRUTH = np.random.default_rng(1).integers(3, size=40)


def test_classes_keep_the_targets_order_and_their_prior_is_the_training_shares():
    coding = task_of(MOODS).coding(["glad", "sad", "glad", "glad"])
    assert coding.encode(["glad", "sad"]).tolist() == [2, 0]
    assert np.exp(coding.prior) == pytest.approx(np.array([1, 0.5, 3]) / 4.5)
    columns = coding.columns(LOGITS)
    assert list(columns["prediction"]) == [MOODS.classes[index] for index in LOGITS.argmax(1)]
    assert np.array(columns["probabilities"]) == pytest.approx(softmax(LOGITS, axis=1))
    with pytest.raises(AffectflowError, match="'cross' is none of the classes"):
        coding.encode(["cross"])


@pytest.mark.parametrize(
    ("criterion", "expected"),
    [
        ("weighted_f1", f1_score(TRUTH, LOGITS.argmax(1), average="weighted")),
        ("ua", recall_score(TRUTH, LOGITS.argmax(1), average="macro")),
        ("loss", log_loss(TRUTH, softmax(LOGITS, axis=1))),
    ],
)
def test_classes_are_judged_by_the_criterion(criterion, expected):
    judgement = task_of(MOODS).coding(MOODS.classes).judge(LOGITS, TRUTH, criterion)
    assert (judgement.name, judgement.higher_is_better) == (criterion, criterion != "loss")
    assert judgement.value == pytest.approx(expected)


def test_more_hits_rank_first_and_the_loss_breaks_a_tie():
    coding, right = task_of(MOODS).coding(MOODS.classes), np.eye(3, dtype=np.float32)[TRUTH]
    sure, unsure, wrong = (coding.judge(each, TRUTH, "wa").rank for each in (5 * right, right, LOGITS))
    assert sure < unsure < wrong


def test_scores_are_judged_by_their_error_on_the_corpuss_scale():
    coding = task_of(STARS).coding([1.0, 4.0, 5.0])
    outputs = coding.encode([2.0, 5.0])[:, None]
    judgement = coding.judge(outputs, coding.encode([1.0, 3.0]), "weighted_f1")
    assert (judgement.name, judgement.value, judgement.higher_is_better) == ("mae", pytest.approx(1.5), False)
    assert {name: list(cells) for name, cells in coding.columns(outputs).items()} == {"prediction": [2, 5]}


def test_a_method_that_classifies_sees_scores_by_their_side_of_neutral():
    coding = task_of(STARS).coding([1.0, 5.0])
    sides = coding.as_classes(torch.tensor(coding.encode([2.0, 3.0, 3.5])))
    assert [coding.class_names[side] for side in sides] == ["negative", "neutral", "positive"]


def test_task_loss_is_l1_for_scores_and_cross_entropy_for_classes():
    assert task_loss(torch.tensor([[1.0], [-1.0]]), torch.tensor([0.5, 1.0])) == 1.25
    loss = task_loss(torch.tensor(LOGITS), torch.tensor(TRUTH))
    assert loss.item() == pytest.approx(log_loss(TRUTH, softmax(LOGITS, axis=1)))


@pytest.mark.parametrize(
    ("stored", "outputs", "label"),
    [
        ({"classes": ["a", "b"], "neutral": 0.0, "unit": 1.0, "prior": [-1.0, -0.5]}, [0.0, 1.0], "b"),
        ({"classes": [], "neutral": 3.0, "unit": 0.5, "prior": [0.0]}, [2.0], 4.0),
    ],
)
def test_a_checkpoints_coding_is_read_and_written_in_its_released_form(stored, outputs, label):
    spec = Spec.model_validate({"widths": {}, "labels": stored, "training_ids": [], "normalisers": {}})
    assert (spec.outputs, spec.labels.decode(np.array([outputs]))[0]) == (len(outputs), label)
    assert json.loads(spec.model_dump_json())["labels"] == stored


def test_tasks_and_metrics_load_no_torch():
    script = (
        "import sys, affectflow.training.metrics, affectflow.training.spec; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
