from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora import splits
from affectflow.pipeline.corpora.given_folds import speaker_folds
from affectflow.records import Utterance


def speakers(sizes):
    return [Utterance(f"{s}_{n}", 0.0, speaker=f"s{s}") for s, size in enumerate(sizes) for n in range(size)]


@given(sizes=st.lists(st.integers(1, 30), min_size=5, max_size=14), count=st.integers(3, 5))
def test_grouped_folds_test_every_row_once_and_keep_speakers_apart(sizes, count):
    rows = speakers(sizes)
    folds = splits.grouped(rows, count).folds
    assert len(folds) == count
    assert Counter(id_ for fold in folds for id_ in fold if fold[id_] == "test") == {r.id: 1 for r in rows}
    for fold in folds:
        assert set(fold.values()) == {"train", "valid", "test"}
        assert len({(row.speaker, fold[row.id]) for row in rows}) == len(sizes)
    assert splits.grouped(rows[::-1], count).folds == folds


def test_two_folds_leave_something_to_train_on_beside_one_large_speaker():
    rows = speakers([50, 2, 2, 2, 2])
    for fold in splits.grouped(rows, 2).folds:
        assert set(fold.values()) == {"train", "valid", "test"}


def test_speakers_who_share_a_recording_stay_together():
    rows = [Utterance(f"{n}", 0.0, speaker=f"s{n}", recording=f"r{n // 2}") for n in range(12)]
    for fold in splits.grouped(rows, 3).folds:
        assert all(fold[f"{n}"] == fold[f"{n + 1}"] for n in range(0, 12, 2))


def test_a_host_who_is_in_every_recording_does_not_join_all_speakers():
    rows = [
        Utterance(f"{n}{s}", 0.0, speaker=s, recording=f"r{n}") for n in range(6) for s in ("host", f"g{n}")
    ]
    assert splits.grouped(rows, 3).apart == ("speaker",)


def test_too_few_speakers_for_the_folds_is_said():
    with pytest.raises(AffectflowError, match="5 grouped folds need at least 5 speakers, and there are 4"):
        splits.grouped(speakers([3] * 4), 5)


def test_a_held_out_split_of_sorted_classes_is_70_10_20_and_stratified():
    rows = [Utterance(f"{n}", "ab"[n // 50]) for n in range(100)]
    (fold,) = splits.held_out(rows).folds
    assert Counter(fold.values()) == {"train": 70, "valid": 10, "test": 20}
    assert Counter(row.label for row in rows if fold[row.id] == "test") == {"a": 10, "b": 10}


@given(sizes=st.lists(st.integers(1, 12), min_size=3, max_size=12))
def test_leaving_one_speaker_out_tests_each_alone_and_rotates_validation(sizes):
    rows = speakers(sizes)
    folds = speaker_folds(rows, None).folds
    who = [
        {part: {r.speaker for r in rows if fold[r.id] == part} for part in ("train", "valid", "test")}
        for fold in folds
    ]
    assert [each["test"] for each in who] == [{f"s{number}"} for number in range(len(sizes))]
    assert all(each["train"] and each["valid"] and sum(map(len, each.values())) == len(sizes) for each in who)
    assert len({frozenset(each["valid"]) for each in who}) > 1


@pytest.mark.parametrize(
    ("rows", "count", "cause"),
    [
        ([*speakers([2, 2, 2]), Utterance("lost", 0.0)], None, "these have none: lost"),
        (speakers([2, 2]), None, "3 to 200 speakers, and there are 2"),
        (speakers([1] * 201), None, "Set `split: grouped`"),
        (speakers([2, 2, 2]), 5, "makes 3 folds"),
    ],
)
def test_leaving_one_speaker_out_says_what_it_needs(rows, count, cause):
    with pytest.raises(AffectflowError, match=cause):
        speaker_folds(rows, count)
