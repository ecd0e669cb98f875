import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr
from sklearn.metrics import accuracy_score, f1_score, recall_score

from affectflow.errors import AffectflowError
from affectflow.records import Target
from affectflow.training.metrics import from_tallies, score, tally

SENTIMENT = Target("score", bounds=(-3, 3))
EMOTION = Target("emotion", ("angry", "happy", "sad"))
TRUTH, PREDICTION = [-2, -0.4, 0, 1, 2.6], [-1.4, 0.2, -0.2, 0.5, 3.4]


def test_the_golden_case():
    assert score(TRUTH, PREDICTION, SENTIMENT) == pytest.approx(
        {
            "mae": 0.54,
            "corr": 0.9466,
            "acc7": 0.6,
            "acc5": 0.6,
            "has0_acc2": 0.6,
            "has0_f1": 0.6,
            "non0_acc2": 0.75,
            "non0_f1": 0.7333,
        },
        abs=5e-5,
    )


def test_ch_sims_is_clipped_and_counts_zero_as_negative():
    target = Target("sentiment", bounds=(-1, 1), convention="sims")
    found = score([-1, -0.4, 0, 0, 0.2, 1], [-1.8, -0.8, -0.05, -0.3, 0.1, 1.5], target)
    expected = {"mae": 0.85 / 6, "has0_acc2": 1, "has0_f1": 1, "acc3": 4 / 6, "acc5": 3 / 6, "acc7": None}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_a_constant_predictor_has_no_correlation_and_a_third_of_the_f1():
    found = score([-1, -2, 1, 2], [0.1] * 4, SENTIMENT)
    assert found["corr"] is None
    assert found["non0_f1"] == pytest.approx(1 / 3)


def test_a_prediction_of_zero_is_positive_only_for_has0():
    found = score([1, 2], [0, 0], SENTIMENT)
    assert (found["has0_acc2"], found["non0_acc2"]) == (1, 0)


def test_correlation_survives_a_large_mean():
    assert score(np.add(TRUTH, 1e9), PREDICTION, Target("y"))["corr"] == pytest.approx(0.9466, abs=5e-5)


@pytest.mark.parametrize(
    ("bounds", "truth", "has_sign"),
    [
        ((1, 5), [1, 2, 5], False),
        (None, [1, 2, 5], False),
        ((-1, 1), [0, 1, 1], True),
        (None, [-1, 0, 2], True),
    ],
)
def test_metrics_that_mean_nothing_on_a_scale_are_none(bounds, truth, has_sign):
    found = score(truth, [1, 2, 3], Target("rating", bounds=bounds))
    defined = {name for name, value in found.items() if value is not None}
    signed = {"has0_acc2", "has0_f1", "non0_acc2", "non0_f1"}
    assert defined == {"mae", "corr"} | (signed if has_sign else set())


def test_a_class_with_no_true_row_is_left_out_of_ua_but_not_of_macro_f1():
    found = score(["angry", "angry", "happy"], ["angry", "happy", "happy"], EMOTION)
    assert found == pytest.approx({"wa": 2 / 3, "ua": 0.75, "macro_f1": 4 / 9, "weighted_f1": 2 / 3})


@pytest.mark.parametrize("target", [SENTIMENT, EMOTION])
def test_no_rows_give_no_metrics(target):
    assert set(score([], [], target).values()) == {None}


@pytest.mark.parametrize(
    ("truth", "prediction", "target", "message"),
    [
        ([1, 2], [1, np.nan], SENTIMENT, "not finite"),
        ([1, 2], [[1], [2]], SENTIMENT, "Cannot score"),
        (["sad"], ["bored"], EMOTION, "'bored' is none of the classes"),
        ([0], [3], EMOTION, "'3' is none of the classes"),
    ],
)
def test_bad_predictions_are_refused(truth, prediction, target, message):
    with pytest.raises(AffectflowError, match=message):
        score(truth, prediction, target)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=30))
def test_class_metrics_agree_with_scikit_learn(pairs):
    truth, prediction = np.array(pairs).T
    names = np.array(EMOTION.classes)
    expected = {
        "wa": accuracy_score(truth, prediction),
        "ua": recall_score(truth, prediction, labels=np.unique(truth), average="macro"),
        "macro_f1": f1_score(truth, prediction, labels=[0, 1, 2], average="macro", zero_division=0),
        "weighted_f1": f1_score(truth, prediction, average="weighted", zero_division=0),
    }
    assert score(truth, prediction, EMOTION) == pytest.approx(expected)
    assert score(names[truth], list(names[prediction]), EMOTION) == pytest.approx(expected)


def test_sums_by_group_add_up_to_the_metrics_of_the_rows_that_they_stand_for():
    random = np.random.default_rng(0)
    truth = random.integers(-6, 7, 200) / 2
    prediction, groups = truth + random.normal(size=200), random.integers(0, 4, 200)
    weights = np.array([2, 0, 1, 1])
    rows = np.repeat(np.arange(200), weights[groups])
    y, p = truth[rows], prediction[rows]
    found = from_tallies(weights @ tally(truth, prediction, SENTIMENT, groups, 4), SENTIMENT)
    assert found["corr"] == pytest.approx(pearsonr(y, p).statistic)
    assert found["acc5"] == pytest.approx(accuracy_score(np.rint(y.clip(-2, 2)), np.rint(p.clip(-2, 2))))
    assert found["has0_f1"] == pytest.approx(f1_score(y >= 0, p >= 0, average="weighted"))
    assert found["non0_f1"] == pytest.approx(f1_score(y[y != 0] > 0, p[y != 0] > 0, average="weighted"))
