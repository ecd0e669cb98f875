import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from affectflow.records import MODALITIES
from affectflow.training.evaluation.conditions import Condition, fixed_conditions
from affectflow.training.evaluation.protocols import Protocols

ROWS = 6000
IDS = [f"video_{number}" for number in range(ROWS)]
COMPLETE = np.ones((ROWS, 3), bool)


@pytest.fixture(scope="module")
def protocols():
    return Protocols(0, IDS, MODALITIES, COMPLETE)


def test_fixed_conditions_are_named_by_what_is_present():
    protocols = Protocols(0, IDS, MODALITIES, COMPLETE)
    conditions = {each.name: protocols.damage(each).keep[0].tolist() for each in fixed_conditions(MODALITIES)}
    assert list(conditions) == ["avt", "av", "at", "vt", "a", "v", "t"]
    assert conditions["at"] == [True, True, False]
    assert [condition.name for condition in fixed_conditions(("text", "vision"))] == ["vt", "v", "t"]


@pytest.mark.parametrize(("protocol", "patterns", "slots"), [("P2-single", 3, 0.1), ("P2-multiple", 6, 0.15)])
def test_p2_damages_exactly_its_share_of_rows_with_uniform_patterns(protocols, protocol, patterns, slots):
    condition = Condition.rated(protocol, 0.3)
    keep = protocols.damage(condition).keep
    damaged = keep[~keep.all(1)]
    assert (condition.name, len(damaged), protocols.removed_share(condition)) == (
        f"{protocol}@0.3",
        1800,
        0.3,
    )
    np.testing.assert_allclose(
        np.unique(damaged, axis=0, return_counts=True)[1], [1800 / patterns] * patterns, rtol=0.15
    )
    assert 1 - keep.mean() == pytest.approx(slots, abs=0.005)


def test_p3_reaches_its_slot_rate_up_to_two_thirds(protocols):
    for rate in (0, 0.2, 0.5):
        assert protocols.removed_share(Condition.rated("P3", rate)) == pytest.approx(rate, abs=0.01)
    highest = protocols.damage(Condition.rated("P3", 0.7)).keep
    assert (highest.sum(1) == 1).all()
    np.testing.assert_allclose(highest.mean(0), 1 / 3, atol=0.02)
    two = Protocols(0, IDS, MODALITIES[:2], COMPLETE[:, :2])
    assert two.removed_share(Condition.rated("P3", 0.3)) == pytest.approx(0.3, abs=0.01)


def test_p4_erases_steps_and_modalities_independently(protocols):
    erasure = protocols.damage(Condition.rated("P4", 0.4)).erasure
    erased = np.array(
        [erasure.erases(np.arange(ROWS), m, np.full(ROWS, step)) for m in range(3) for step in (0, 1)]
    )
    np.testing.assert_allclose(erased.mean(1), 0.4, atol=0.02)
    np.testing.assert_allclose(np.corrcoef(erased), np.eye(6), atol=0.05)


def test_masks_follow_the_id_and_the_seed_and_not_the_order_of_rows(protocols):
    backwards = Protocols(0, IDS[::-1], MODALITIES, COMPLETE)
    other_seed = Protocols(1, IDS, MODALITIES, COMPLETE)
    for name in ("P2-multiple", "P3"):
        assert (
            backwards.damage(Condition.rated(name, 0.4)).keep[::-1]
            == protocols.damage(Condition.rated(name, 0.4)).keep
        ).all()
        assert (
            other_seed.damage(Condition.rated(name, 0.4)).keep
            != protocols.damage(Condition.rated(name, 0.4)).keep
        ).any()


@given(arrays(bool, (12, 3)), st.sampled_from(["P2-single", "P2-multiple", "P3"]), st.floats(0, 1))
def test_no_row_loses_its_last_modality_and_a_higher_rate_only_takes_more(available, protocol, rate):
    protocols = Protocols(0, IDS[:12], MODALITIES, available)
    milder, harsher = (
        available & protocols.damage(Condition.rated(protocol, r)).keep for r in (rate / 2, rate)
    )
    assert (harsher.any(1) == available.any(1)).all()
    assert (harsher <= milder).all()
