from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.features.pooling.alignment import align_row
from affectflow.features.pooling.windows import grid, pool
from affectflow.features.spans import CLOCK
from affectflow.features.timing.chain import TimingOptions, time_words
from affectflow.records import Clip, Column, Frames, Target, Utterance
from affectflow.store.recipe import CorpusRecipe, Recipe, StreamRecipe


def frames(values, step=1.0, valid=None, voiced=None):
    values = np.array(values, np.float32).reshape(len(values), -1)
    start = np.arange(len(values)) * step
    valid = np.ones(len(values), bool) if valid is None else np.array(valid, bool)
    return Frames(values, start, start + step, valid, (), None if voiced is None else np.array(voiced, bool))


def pooled(source, spans, *how):
    start, end = np.array(spans, float).T
    return pool(source, [Column(name, name) for name in how or ["mean"]], start, end)


def test_frames_count_by_their_overlap_with_the_word():
    assert pooled(frames([10, 20, 40]), [(0.75, 2.5)]).values[0, 0] == pytest.approx((2.5 + 20 + 20) / 1.75)


def test_invalid_frames_are_left_out_and_a_word_with_no_other_is_marked():
    steps = pooled(frames([10, 0, 30], valid=[1, 0, 1]), [(0, 2), (1, 2), (5, 6)])
    assert steps.values[:, 0].tolist() == [10, 0, 0]
    assert steps.valid.tolist() == [True, False, False]


def test_pitch_is_averaged_over_voiced_frames_and_the_voiced_share_is_a_column():
    source = frames([[200, 1], [0, 2], [0, 3], [100, 6]], voiced=[1, 0, 0, 1])
    assert pooled(source, [(0, 4)], "voiced", "mean").values.tolist() == [[150, 3, 0.5]]


def test_an_unvoiced_word_takes_the_nearest_voiced_value():
    source = frames([200, 0, 0, 0, 0, 100], voiced=[1, 0, 0, 0, 0, 1])
    assert pooled(source, [(1, 2), (3, 5)], "voiced").values.tolist() == [[200, 0], [100, 0]]


def test_phases_are_averaged_as_angles():
    assert pooled(frames([3.0, -2.8]), [(0, 2)], "angle").values[0, 0] == pytest.approx(0.1 - np.pi, abs=1e-6)


def test_a_word_of_no_length_or_just_past_the_last_frame_takes_the_frame_beside_it():
    assert pooled(frames([10, 20]), [(0.5, 0.5), (2.01, 2.03)]).values[:, 0].tolist() == [10, 20]


@given(st.integers(0, 2**32 - 1), st.integers(1, 80))
def test_pooling_equals_a_mean_over_milliseconds(seed, words):
    random = np.random.default_rng(seed)
    source = frames(random.normal(size=100), 0.04, valid=random.random(100) > 0.3)
    edges = np.sort(random.choice(4001, words + 1, replace=False))
    steps = pooled(source, np.stack([edges[:-1], edges[1:]], 1) / 1000)
    fine = np.ma.masked_array(source.values[:, 0].repeat(40), ~source.valid.repeat(40))
    for word in range(words):
        inside = fine[edges[word] : edges[word + 1]]
        assert steps.valid[word] == (inside.count() > 0)
        assert steps.values[word, 0] == pytest.approx(inside.mean() if inside.count() else 0, abs=1e-5)


@pytest.mark.parametrize(("duration", "ends"), [(0, []), (0.08, [0.08]), (1.0, [0.3, 0.6, 1.0])])
def test_the_grid_covers_the_clip(duration, ends):
    assert grid(duration)[1] == pytest.approx(ends)


def aligned(text, edges, audio):
    stream = StreamRecipe(extractor="x", kind="x", columns=(Column("pitch", "voiced"),))
    info = Recipe(
        corpus=CorpusRecipe(reader="x", target=Target("x")), streams={"audio": stream}, grid_step=0.3
    )
    edges = np.array(edges, float)
    about = {"duration": edges[-1], "aligner": "hmm", "fit": 1.0}
    count = len(edges) - 1
    timing = Frames(
        np.ones((count, 1), np.float32), edges[:-1], edges[1:], np.ones(count, bool), (), info=about
    )
    return align_row(info, Utterance("id", 0.0, text), None, timing, {"audio": audio})


def test_the_grid_says_nothing_of_the_words():
    audio = frames(range(9), 0.1, voiced=[1] * 9)
    for text, edges in [("one two", [0, 0.2, 0.9]), ("", [0]), ("a b c", [0.1, 0.2, 0.3, 2.0])]:
        row, _ = aligned(text, edges, audio)
        assert row.by_grid["audio"].values[:, 0] == pytest.approx([1, 4, 7])


def test_zeros_that_stand_for_no_value_are_reported():
    _, problems = aligned("a b", [0, 1, 2], frames([0, 0], valid=[1, 0], voiced=[0, 0]))
    assert [problem.reason for problem in problems] == [
        "words with no valid frame: 1 of 2",
        "no voiced frame, so the voiced columns are zero",
    ]


@given(seed=st.integers(0, 99))
def test_a_words_spread_is_the_deviation_of_the_frames_that_make_its_mean(seed):
    generator = np.random.default_rng(seed)
    values, (valid, voiced) = generator.normal(200, 3, (12, 3)), generator.random((2, 12)) < 0.8
    valid[::6] = voiced[::6] = True
    columns = [Column("pitch", "voiced"), Column("other"), Column("level")]
    source = frames(values, valid=valid, voiced=voiced)
    steps = pool(source, columns, np.array([0.0, 6]), np.array([6.0, 12]), ["pitch", "level"])
    for word, own in enumerate((slice(6), slice(6, 12))):
        expected = values[own, 0][(valid & voiced)[own]].std(), values[own, 2][valid[own]].std()
        assert steps.values[word, 4:] == pytest.approx(expected, abs=1e-4)


def test_frames_with_no_clock_are_laid_over_those_that_have_one():
    stream = StreamRecipe(extractor="own", kind="feature_table", columns=(Column("a"),))
    corpus = CorpusRecipe(reader="table", target=Target("score"))
    recipe = Recipe(corpus=corpus, streams={"audio": stream, "vision": stream}, grid_step=0.3)
    streams = {
        "audio": replace(frames([1, 2, 3]), info={CLOCK: "own"}),
        "vision": replace(frames(np.repeat([1, 2, 3], 30), step=0.3), info={CLOCK: "none"}),
    }
    timing = time_words([Clip(("it", "was", "good"))], TimingOptions(), None)[0]
    row = align_row(recipe, Utterance("one", 0.0, "it was good"), None, timing, streams)[0]
    for steps in row.by_word.values():
        assert steps.values[:, 0] == pytest.approx([1, 2, 3], abs=1e-5)
    np.testing.assert_allclose(*(steps.values for steps in row.by_grid.values()), atol=1e-5)
