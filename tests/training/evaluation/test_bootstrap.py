import numpy as np
import pytest
from scipy.stats import ttest_rel

from affectflow.training.evaluation.bootstrap import Bootstrap
from affectflow.training.report.corpus import CorpusResults
from tests.builders.results import build_run, build_store, made_up_predictions


def compare(folder, store, errors_of_a, errors_of_b, seeds=(0,)):
    """Two methods whose absolute errors are given for each row of the store."""
    runs = []
    for method, errors in (("a", errors_of_a), ("b", errors_of_b)):
        predictions = made_up_predictions(store, 0, seeds, ("t",))
        predictions["prediction"] += errors[predictions["id"].str[1:].astype(int)]
        runs.append(build_run(folder / method, store, method, predictions))
    return CorpusResults(runs).standings("t", "mae")


def test_the_interval_is_that_of_a_paired_t_test_over_speakers(tmp_path):
    store, random = build_store(tmp_path / "c", rows=800, speakers=80), np.random.default_rng(1)
    shared, gap = random.uniform(1, 9, 80), random.normal(0.06, 0.2, 80)
    best, other = compare(tmp_path, store, np.tile(shared, 10), np.tile(shared + gap, 10), seeds=(0, 1))
    expected = ttest_rel((shared + gap)[::2], shared[::2])
    assert best.is_best and not other.is_best
    assert other.difference.value == pytest.approx(gap[::2].mean())
    assert (other.difference.low, other.difference.high) == pytest.approx(
        expected.confidence_interval(), abs=0.008
    )
    assert other.difference.p == pytest.approx(expected.pvalue, abs=0.03)


def test_with_one_speaker_a_fold_it_is_a_bootstrap_of_the_folds(tmp_path):
    store = build_store(tmp_path / "c", rows=105, speakers=10, folds=10)
    gap = np.random.default_rng(2).normal(0.3, 0.2, 10)
    _, other = compare(tmp_path, store, np.ones(105), np.resize(1 + gap, 105))
    expected = ttest_rel(gap, np.zeros(10)).confidence_interval()
    assert other.difference.value == pytest.approx(gap.mean())
    assert (other.difference.low, other.difference.high) == pytest.approx(expected, abs=0.03)
    assert not other.is_close


def test_a_lead_that_rests_on_one_speaker_is_not_clear(tmp_path):
    store = build_store(tmp_path / "c", rows=1000)
    _, other = compare(tmp_path, store, np.ones(1000), np.where(np.arange(1000) % 20 == 0, 3.0, 1.0))
    assert other.is_close


def test_equal_methods_are_both_best(tmp_path):
    standings = compare(tmp_path, build_store(tmp_path / "c"), np.ones(60), np.ones(60))
    assert [standing.is_best for standing in standings] == [True, True]


@pytest.mark.parametrize(
    ("speakers", "recordings", "unit", "groups", "has_caveat"),
    [
        ("aabbccddee", "abcdefghij", "speakers", 5, False),
        ([None] * 10, "aabbccddee", "recordings", 5, False),
        ([None] * 10, [None] * 10, "rows", 10, False),
        ([*"aabbcc", *[None] * 4], "aabbccaabb", "speakers or recordings", 5, False),
        ("aaaaabbbbb", "aabbcdeeff", "recordings", 6, True),
    ],
)
def test_the_unit_is_speakers_else_recordings_else_rows(speakers, recordings, unit, groups, has_caveat):
    bootstrap = Bootstrap(list("0123456789"), speakers, recordings)
    assert (bootstrap.unit, bootstrap.groups, bool(bootstrap.caveat)) == (unit, groups, has_caveat)


def test_a_handful_of_rows_gets_no_interval():
    bootstrap = Bootstrap(list("abc"), [None] * 3, [None] * 3)
    assert bootstrap.difference("mae", 1.0, np.ones(2000)) is None
    assert "too few" in bootstrap.caveat


@pytest.mark.long
def test_equally_good_methods_differ_clearly_one_time_in_twenty(tmp_path):
    store, random = build_store(tmp_path / "c", rows=200), np.random.default_rng(0)
    clear = []
    for _ in range(600):
        errors = (np.tile(random.normal(3, 0.3, 20), 10) + random.normal(0, 0.3, 200) for _ in range(2))
        clear.append(not any(standing.is_close for standing in compare(tmp_path, store, *errors)))
    print(f"false alarms with 10 test speakers: {np.mean(clear):.1%}")
    assert 0.025 < np.mean(clear) < 0.08
