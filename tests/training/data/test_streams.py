import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from affectflow.pretrained.hub import fetch
from affectflow.records import Target
from affectflow.store import store as reader
from affectflow.training.data import streams as data
from affectflow.training.data.lengths import similar_lengths, within_budget
from affectflow.training.data.tokens import TokenTable
from affectflow.training.masks import Erasure
from affectflow.training.tasks.registry import task_of
from tests.builders.methods import Untrained
from tests.builders.store import make_rows, write_store

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("streams", "condition", "rate"),
    [("words", "vt", "words"), ("words", "v", "grid"), ("frames", "v", "frames")],
)
def test_steps_are_scaled_by_the_training_rows_and_come_from_the_grid_without_text(
    score_store, streams, condition, rate
):
    rows = make_rows()
    fitted = np.concatenate([s.values[s.valid] for s in (row.steps["vision", streams] for row in rows[:24])])
    stream = Untrained(score_store, "late_fusion", {"streams": streams}).batch(*[condition] * 24)["vision"]
    for number, row in enumerate(rows[:24]):
        steps = row.steps["vision", rate]
        assert stream.mask[number].nonzero()[:, 0].tolist() == np.flatnonzero(steps.valid).tolist()
        expected = (steps.values[steps.valid] - fitted.mean(0)) / fitted.std(0)
        np.testing.assert_allclose(stream.values[number, stream.mask[number]], expected, atol=1e-4)
    assert not stream.values[~stream.mask].any()


def test_a_row_that_really_has_no_text_is_served_from_the_grid(tmp_path):
    rows = make_rows()
    rows[1] = rows[1].without("text")
    batch = Untrained(write_store(tmp_path, rows), "late_fusion").batch("avt", "avt")
    assert batch.present.tolist() == [[True, True, True], [False, True, True]]
    assert batch["audio"].counts[1] == len(rows[1].steps["audio", "grid"].valid)


def test_a_constant_column_becomes_zero(tmp_path):
    rows = make_rows()
    for row in rows:
        row.steps["audio", "words"].values[:, 0] = 1234.567
    assert (
        Untrained(write_store(tmp_path, rows), "late_fusion").batch("avt")["audio"].values[..., 0].abs().max()
        < 1e-3
    )


def test_erased_steps_are_zero_and_keep_their_length(score_store):
    feed = Untrained(score_store, "late_fusion").train.feed
    erasure = Erasure(np.arange(72, dtype=np.uint64).reshape(24, 3) << np.uint64(40), np.full((24, 3), 0.5))
    whole, erased = (feed.batch(np.arange(24), np.ones(3, bool), damage) for damage in (None, erasure))
    zeroed = []
    for modality, stream in erased.streams.items():
        assert torch.equal(stream.mask, whole[modality].mask)
        zeroed.append(~stream.packed().any(1))
        assert torch.equal(stream.packed()[~zeroed[-1]], whole[modality].packed()[~zeroed[-1]])
    assert (
        torch.cat(zeroed).double().mean().item() == feed.erased_share(erasure) == pytest.approx(0.5, abs=0.1)
    )


def test_a_text_model_gets_a_bounded_number_of_words_in_one_pass(score_store, monkeypatch):
    monkeypatch.setattr("affectflow.training.data.feed.WORDS_PER_PASS", 20)
    parts = Untrained(score_store, "self_mm").train.feed.passes(np.arange(24), np.ones(3, bool), 10_000)
    words = np.array([len(row) for row in score_store.column("words")])
    assert np.concatenate(parts).tolist() == list(range(24))
    assert all(words[part[1:]].sum() < 20 for part in parts)


def test_an_erased_word_is_unknown_in_every_window_and_special_tokens_are_spared(text_model):
    words = ("it", "films", "good") * 10
    table = TokenTable(fetch(str(text_model)), [words], CPU)
    whole, erased = (
        table.tokens(np.arange(1), np.array([[w == lost for w in words]])) for lost in ("", "films")
    )
    film_or_s, unknown = torch.isin(whole.ids, torch.tensor([5, 14])), 1
    assert len(whole.ids) > 2
    assert film_or_s.sum() > 20
    assert torch.equal(erased.ids, whole.ids.masked_fill(film_or_s, unknown))


@pytest.mark.parametrize(
    ("bounds", "scores", "coded"),
    [
        ((-3, 3), [-1.0, 2.5], [-1, 2.5]),
        ((1, 5), [1.0, 3.0, 4.0], [-3, 0, 1.5]),
        (None, [-50.0, 0.0, 100.0], [-1.5, 0, 3]),
        (None, [10.0, 20.0, 60.0], [-2, -1, 3]),
        (None, [7.0, 7.0], [0, 0]),
    ],
)
def test_any_scale_of_scores_is_mapped_within_three_of_a_neutral_point_and_back(bounds, scores, coded):
    coding = task_of(Target("score", bounds=bounds)).coding(scores)
    np.testing.assert_allclose(coding.encode(scores), coded, atol=1e-6)
    np.testing.assert_allclose(coding.decode(np.array(coded)[:, None]), scores, atol=1e-9)


@given(st.lists(st.integers(0, 500), min_size=1, max_size=40))
def test_groups_hold_every_row_once_and_keep_to_the_budget(lengths):
    lengths = np.array(lengths)
    groups = within_budget(lengths, 300)
    assert sorted(np.concatenate(groups)) == list(range(len(lengths)))
    assert all(len(group) == 1 or len(group) * lengths[group].max() <= 300 for group in groups)
    assert (
        sorted(row for group in similar_lengths(lengths, CPU) for row in group)
        == np.flatnonzero(lengths).tolist()
    )


def test_training_reads_a_mapped_stream_in_place(score_store, monkeypatch):
    expected = Untrained(score_store, "late_fusion").batch("avt", "av")["audio"].values
    monkeypatch.setattr(reader, "MAPPED_ABOVE_BYTES", 0)
    assert torch.equal(Untrained(score_store, "late_fusion").batch("avt", "av")["audio"].values, expected)
    stream = score_store.stream("audio")
    table = data.StepTable(stream, CPU)
    stream.values[0] = 7
    assert (table.read(np.zeros(1, int), np.zeros(1, int)) == 7).all()


@given(st.lists(st.lists(st.booleans(), max_size=3), min_size=1, max_size=6))
def test_a_row_has_a_modality_if_any_of_its_steps_is_valid(flags):
    valid = np.array([flag for row in flags for flag in row], bool)
    ragged = reader.Ragged(np.zeros((len(valid), 1), np.float32), valid, np.cumsum([0, *map(len, flags)]))
    assert data.StepTable(ragged, CPU).has_steps.tolist() == list(map(any, flags))
