from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.pipeline.commands.export.mmsa import export_pickle
from affectflow.pipeline.corpora.turns import with_positions
from affectflow.records import Utterance
from tests.builders import corpora
from tests.builders.dialogues import in_dialogues
from tests.builders.store import make_rows, write_store
from tests.builders.tables import ROWS, User, write_table


def positions(ids, starts=None):
    rows = [
        Utterance(i, 0.0, recording="r", position=s)
        for i, s in zip(ids, starts or [None] * len(ids), strict=True)
    ]
    return [row.position for row in with_positions(rows)]


@given(st.lists(st.integers(0, 200), min_size=1, max_size=12, unique=True))
def test_ids_go_by_their_number_and_not_as_text(numbers):
    assert positions([f"dia3_utt{n}" for n in numbers]) == [sorted(numbers).index(n) for n in numbers]


def test_start_times_come_before_ids_unless_they_are_all_the_same():
    assert positions(["u1", "u2", "u3"], [4.0, 0.0, 2.5]) == [2, 0, 1]
    assert positions(["u2", "u1"], [0.0, 0.0]) == [1, 0]


@pytest.mark.parametrize(
    "ids", [["spk1_t2", "spk2_t1"], ["a1", "b2"], ["hello", "bye"], ["u1", "u1_2"], ["u1", "u01"]]
)
def test_ids_that_leave_a_doubt_give_no_order(ids):
    assert positions(ids) == [None, None]


def test_a_table_s_dialogues_follow_its_starts_whatever_the_order_of_its_rows(tmp_path):
    times = {"start": lambda n: 20 - 2 * (n // 6), "end": lambda n: 21 - 2 * (n // 6)}
    write_table(tmp_path, media=None, recording=lambda n: f"talk{n % 6}", **times)
    assert [row.position for row in User(tmp_path).load().utterances] == [4 - n // 6 for n in ROWS]


def test_meld_s_turns_go_by_their_ids(tmp_path):
    assert [row.position for row in corpora.load("meld", corpora.meld(tmp_path)).utterances] == [0, 1, 2] * 3


@pytest.mark.parametrize(
    "columns",
    [
        {"start": lambda n: (0.4, 0.1, 0.3, 0, 0.2)[n % 5], "end": lambda n: 2},
        {"media": None, "start": lambda n: (1, 5, "", 12, 15)[n % 5], "end": lambda n: 20},
    ],
    ids=["trimming each row's own file", "blank"],
)
def test_starts_that_are_no_times_in_the_recording_leave_the_order_to_the_ids(tmp_path, columns):
    write_table(tmp_path, recording=lambda n: f"talk{n // 5}", **columns)
    assert [row.position for row in User(tmp_path).load().utterances] == [n % 5 for n in ROWS]


def test_an_export_keeps_the_order(tmp_path):
    rows = [replace(row, position=3 - row.position) for row in in_dialogues(make_rows())]
    export_pickle(write_store(tmp_path / "store", rows), tmp_path / "out.pkl")
    found = corpora.load("mmsa_pickle", tmp_path / "out.pkl").utterances
    assert [row.position for row in found] == [3, 2, 1, 0] * 10
