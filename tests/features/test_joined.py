"""Several extractors as one stream."""

import numpy as np
import pytest

from affectflow.errors import AffectflowError
from affectflow.features import extract
from affectflow.features.joined import join, joined_columns
from affectflow.features.pooling.windows import pool
from affectflow.features.spans import CLOCK
from affectflow.pipeline.demo import CORPUS
from affectflow.records import Column, Frames, Problem

COLUMNS = {"slow": [Column("a")], "fast": [Column("a")]}


def frames(values, seconds, valid=True, **rest):
    edges, values = np.linspace(0, seconds, len(values) + 1), np.array(values, np.float32)[:, None]
    return Frames(values, edges[:-1], edges[1:], np.broadcast_to(valid, len(values)), ("a",), **rest)


def test_a_slower_part_is_laid_on_the_frames_of_the_faster():
    joined = join(COLUMNS, [frames([10, 20], 3), frames([1, 2, 3], 3)], "audio")
    assert joined.names == ("slow.a", "fast.a") and joined.end.tolist() == [1, 2, 3]
    assert joined.values.tolist() == [[10, 1], [15, 2], [20, 3]]


def test_a_vector_with_no_clock_covers_all_of_the_other_part():
    joined = join(
        COLUMNS, [frames([7], 0.3, info={CLOCK: "none"}), frames([1, 2], 9, info={CLOCK: "own"})], "audio"
    )
    assert joined.values.tolist() == [[7, 1], [7, 2]] and joined.info == {CLOCK: "own"}


def test_real_times_stay_real_beside_a_vector_with_no_clock():
    assert join(COLUMNS, [frames([7], 0.3, info={CLOCK: "none"}), frames([1, 2], 9)], "audio").info == {}


def test_no_zero_stands_in_for_what_one_part_did_not_measure():
    joined = join(COLUMNS, [frames([10, 0], 4, [True, False]), frames([1, 2, 3, 4], 4)], "vision")
    assert joined.valid.tolist() == [True, True, False, False] and not joined.values[2:].any()
    reason = Problem("vision", "failed", "it broke")
    lacking = join(COLUMNS, [Frames.empty(("a",), reason), frames([1], 4)], "vision")
    assert lacking.values.shape == (0, 2) and lacking.problems == (reason,)


def test_a_frame_is_voiced_where_every_part_with_voiced_columns_says_so():
    columns = {name: [Column("pitch", "voiced")] for name in COLUMNS}
    slow, fast = (
        frames([100, 0], 4, voiced=np.array([1, 0], bool)),
        frames([0, 5, 6, 0], 4, voiced=np.array([0, 1, 1, 0], bool)),
    )
    joined = join(columns, [slow, fast], "audio")
    assert pool(joined, joined_columns(columns), np.array([0.0]), np.array([4.0])).values.tolist() == [
        [100, 5, 0.25]
    ]


def test_real_parts_keep_their_values():
    clip, parts = CORPUS / "speaker01_1.mp4", {"whole": {"level": "functionals"}, "frames": {}}
    joined = extract(
        "joined", clip, parts={name: {"kind": "opensmile", **each} for name, each in parts.items()}
    )
    whole, own = (extract("opensmile", clip, **each).values for each in parts.values())
    np.testing.assert_allclose(joined.values, np.hstack([whole.repeat(len(own), 0), own]), rtol=1e-6)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({}, "at least two"),
        ({"b": {"kind": "facemesh"}}, "a gives audio, b gives vision"),
        ({"b": {"kind": "joined"}}, "not joined itself"),
        ({"b": {"kind": "librosa", "delta": 1}}, "extractors.b.delta: unknown key"),
    ],
)
def test_parts_that_cannot_be_joined_are_refused(other, cause):
    with pytest.raises(AffectflowError, match=cause):
        extract("joined", CORPUS / "speaker01_1.mp4", parts={"a": {"kind": "opensmile"}, **other})
