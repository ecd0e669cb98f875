"""A user's own features, in each form and as they are really saved."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from affectflow.errors import AffectflowError
from affectflow.features import extract
from affectflow.features.api import loaded
from affectflow.features.attempt import attempt, is_missing
from affectflow.features.tables.feature_table import FeatureTable
from affectflow.records import Clip
from tests.builders.sound import noise, sound_clip

CLEAN = "id,brow,lip\n007,1.5,-2\nb,0.25,4e-1\n"
VALUES = [[1.5, -2], [0.25, 0.4]]


def look_up(path, *clips, **options):
    table = loaded(FeatureTable, {"modality": "vision", "path": str(path), **options})
    clips = [Clip(id=clip) if isinstance(clip, str) else clip for clip in clips]
    return [outcome.frames for outcome in attempt(table, clips)]


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (tmp_path / "own.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "own.csv"

    return saved


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("id", " ID ").encode("utf-8-sig"),
        "Our features, May\n\n" + CLEAN.replace("\nb", "\n,,\n\nb"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\nb", "\nid,brow,lip\nb").replace("-2", "−2").replace("007", "'007"),
        ",id,brow,lip\n0,007,1.5,-2\n1,b,0.25,0.4",
        "brow,lip,id,start,end\n1.5,-2,007,120,125\n0.25,0.4,b,130,131",
    ],
)
def test_a_table_gives_the_same_however_it_was_saved(saved, content):
    found = look_up(saved(content), "007", "b")
    np.testing.assert_allclose([frames.values[0] for frames in found], VALUES)
    assert all(
        frames.names == ("brow", "lip") and frames.start == 0 and not frames.problems for frames in found
    )


@settings(max_examples=15, derandomize=True, deadline=None)
@given(arrays(np.float32, (3, 5), elements=st.floats(-1e6, 1e6, width=32)))
def test_every_form_gives_back_the_same_numbers(tmp_path_factory, values):
    folder, ids = tmp_path_factory.mktemp("forms"), ["1", "20", "3"]
    table = pd.DataFrame(values, pd.Index(ids, name="id"), list("abcde"))
    table.to_csv(folder / "plain.csv")
    table.to_parquet(folder / "plain.parquet")
    pd.DataFrame({"id": [1, 20, 3], "vector": list(values)}, [5, 9, 2]).to_parquet(folder / "lists.parquet")
    for id_, vector, shape in zip(ids, values, [(5,), (1, 5), (1, 1, 5)], strict=True):
        np.save(folder / f"{id_}.npy", vector.reshape(shape))
    for name in ("plain.csv", "plain.parquet", "lists.parquet", ""):
        found = look_up(folder / name, *ids, zeros="measured")
        np.testing.assert_array_equal([frames.values[0] for frames in found], values)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("clip,a\nx,1", "no column named id"),
        ("id,a\n", "has no rows"),
        ("id,start\nx,1", "no column of features"),
        ("id,a\nx,1\nx,2", "has the id 'x' more than once"),
        ("id,a,a\nx,1,2", "two columns named 'a'"),
        ("id,,a\nx,1,2", "a column with no header"),
        ("id,a,Label\nx,1,2", r"could read the label from Label. Set `ignore_columns: \[Label\]`"),
        ("id,a,emotion_id,Label.1,class_3\nx,1,2,3,4", "could read the label from emotion_id, Label.1. Set"),
        ("id,a,note\nx,1,fine", "row 2: note is 'fine', not a number"),
        ("id,a,b\nx,1,2\ny,1", "row 3: it has 2 cells"),
        ("id,a\nx,1,5", "row 2: it has 3 cells"),
        ("id;a\nx;1,250", "could part thousands"),
        ("id;a;b\nx;1,25;3.5", "one decimal mark"),
        ("id,a\n#NAME?,1", "a spreadsheet took the id"),
    ],
)
def test_a_table_that_cannot_be_read_for_sure_names_the_cause(saved, content, cause):
    with pytest.raises(AffectflowError, match=cause):
        look_up(saved(content), "x")


@pytest.mark.parametrize("options", [{"columns": ["b", "A"]}, {"ignore_columns": ["label", "Note"]}])
def test_columns_can_be_chosen_or_left_out(saved, options):
    [frames] = look_up(saved("id,label,b,a,note\nx,3,2,1,fine"), "x", **options)
    assert frames.names == ("b", "a") and frames.values.tolist() == [[2, 1]]


def test_columns_that_differ_only_in_case_are_told_apart(saved):
    path = saved("id,x_0,X_0\nx,320,1.5")
    assert look_up(path, "x", columns=["X_0"])[0].values.tolist() == [[1.5]]
    assert look_up(path, "x", ignore_columns=["X_0"])[0].values.tolist() == [[320]]
    with pytest.raises(AffectflowError, match="no column 'x 0'"):
        look_up(path, "x", columns=["x 0"])


def test_an_ignored_column_may_be_absent_but_not_misspelt(saved):
    path = saved("id,brow,rating\nx,1,2")
    assert look_up(path, "x", ignore_columns=["label", "rating"])[0].names == ("brow",)
    with pytest.raises(AffectflowError, match="Did you mean 'rating'"):
        look_up(path, "x", ignore_columns=["ratng"])


def test_linked_folders_are_read_and_a_dead_link_is_an_absent_id(tmp_path):
    for name in ("own", "elsewhere"):
        (tmp_path / name).mkdir()
    np.save(tmp_path / "elsewhere/a.npy", np.ones(3))
    (tmp_path / "own/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "own/b.npy").symlink_to(tmp_path / "gone")
    assert [frames.valid.any() for frames in look_up(tmp_path / "own", "a", "b")] == [True, False]


def test_what_is_absent_has_a_reason_and_only_zeros_do_not_count_as_missing(saved):
    found = look_up(
        saved("id,a,b,c,d\nzero,0,0,0,0\nblank,1,,2,NA\nfine,0,0,0,.5"), "other", "blank", "zero", "fine"
    )
    assert [frames.valid.any() for frames in found] == [False, False, False, True]
    problems = [frames.problems[0] for frames in found[:3]]
    assert [(problem.kind, is_missing(problem)) for problem in problems] == [
        ("absent", True),
        ("failed", True),
        ("absent", False),
    ]
    assert "no such id" in problems[0].reason and problems[2].reason == "all values are zero"


@pytest.mark.parametrize("content", ["id,a,b,c,d\nx,0,0,0,0\ny,1,0,2,0", "id,a\nx,0\ny,0.5"])
def test_zeros_among_counts_or_in_a_narrow_table_are_measurements(saved, content):
    assert look_up(saved(content), "x")[0].valid.all()
    assert not look_up(saved(content), "x", zeros="absent")[0].valid.any()


def test_timed_frames_are_put_in_order_and_a_gap_stays_a_gap(saved):
    [frames] = look_up(saved("id,time,a\nx,0.1,2\ny,0,9\nx,0,1\nx,0.2,3\nx,1,4"), "x")
    assert frames.values[:, 0].tolist() == [1, 2, 3, 4]
    np.testing.assert_allclose([frames.start, frames.end], [[0, 0.1, 0.2, 1], [0.1, 0.2, 0.3, 1.1]])


@pytest.mark.parametrize(
    ("times", "cause"), [((0, 40), "past the clip's end"), ((0, 0), "repeated"), ((0, ""), "empty")]
)
def test_times_that_cannot_be_the_clips_lose_the_row_with_a_reason(saved, tmp_path, times, cause):
    clip = Clip(audio=sound_clip(tmp_path, noise(2)).audio, id="x")
    [frames] = look_up(saved("id,time,a\nx,{},1\nx,{},2".format(*times)), clip)
    assert not frames.valid.any() and is_missing(frames.problems[0]) and cause in frames.problems[0].reason


@pytest.mark.parametrize(("fps", "ends"), [(None, [0.5, 1, 1.5, 2]), (4, [0.25, 0.5, 0.75, 1])])
def test_an_arrays_frames_cover_the_clip_or_follow_fps(tmp_path, fps, ends):
    media = sound_clip(tmp_path, noise(2), "one").audio
    np.save(tmp_path / "one.npy", np.ones((4, 3)))
    frames = extract("feature_table", media, modality="audio", path=str(tmp_path), fps=fps)
    np.testing.assert_allclose(frames.end, ends)


def test_a_bad_array_loses_only_its_row_and_no_pickle_is_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    contents = {
        "a": np.ones(3),
        "b": np.ones(3),
        "wide": np.ones(4),
        "cube": np.ones((2, 2, 3)),
        "code": [Trap()],
    }
    for name, content in contents.items():
        np.save(tmp_path / f"{name}.npy", content)
    (tmp_path / "empty.npy").touch()
    found = look_up(tmp_path, *contents, "empty")
    assert [frames.valid.any() for frames in found] == [True, True, False, False, False, False]
    assert all(is_missing(frames.problems[0]) for frames in found[2:]) and not (tmp_path / "ran").exists()


def test_text_takes_one_vector_or_one_for_each_word(tmp_path):
    for name, count in {"one": 1, "each": 3, "pieces": 5}.items():
        np.save(tmp_path / f"{name}.npy", np.arange(count * 2.0).reshape(count, 2) + 1)
    clips = [Clip(("it", "was", "good"), id=name) for name in ("one", "each", "pieces")]
    one, each, pieces = look_up(tmp_path, *clips, modality="text")
    assert one.values[:, 0].tolist() == [1, 1, 1] and each.values[:, 0].tolist() == [1, 3, 5]
    assert "5 for 3 words" in pieces.problems[0].reason


def test_an_edit_is_seen_within_one_process(saved):
    assert [look_up(saved(f"id,a\nx,{value}"), "x")[0].values.item() for value in (1, 2)] == [1, 2]
