from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.features.api import run_here
from affectflow.features.media.audio import SAMPLE_RATE, read_audio
from affectflow.features.timing.chain import TimingOptions, time_words
from affectflow.features.timing.doubts import doubted_stretches, settled
from affectflow.records import Frames, Problem
from benchmarks.aligners import mosi_clips
from tests.builders.sound import write_sound


def timing(edges, score, **info):
    start, end = np.array(edges, float).T
    scores = np.full((len(start), 1), score, np.float32)
    return Frames(scores, start, end, np.ones(len(start), bool), ("score",), info=info)


@pytest.mark.parametrize("lead_seconds", [0, 2])
def test_words_after_a_hesitation_are_where_they_are_spoken(real_data, tmp_path, lead_seconds):
    clip = mosi_clips(real_data / "mosi")["03bSnISJMiM_1"]
    if lead_seconds:  # The same clip as a span of a longer recording.
        samples = np.pad(read_audio(clip.audio).samples, (lead_seconds * SAMPLE_RATE, 0))
        clip = replace(clip, audio=replace(write_sound(tmp_path / "long.wav", samples), start=lead_seconds))
    (found,) = time_words([clip], TimingOptions(), run_here)
    assert found.start.tolist() == pytest.approx([0.07, 1.9, 2.0, 2.43, 2.82], abs=0.1)
    assert (found.info["aligner"], found.problems) == ("hmm+ctc", ())


def test_marks_among_doubted_words_move_none_of_them(real_data):
    plain = mosi_clips(real_data / "mosi")["03bSnISJMiM_1"]
    marked = replace(plain, words=tuple(part for word in plain.words for part in (word, "[laughs]")))
    one, other = time_words([plain, marked], TimingOptions(), run_here)
    np.testing.assert_allclose([other.start[::2], other.end[::2]], [one.start, one.end], atol=0.002)


@pytest.mark.parametrize(
    ("opinion", "start", "doubtful"),
    [
        (timing([(0.9, 1.0)], 0.9, aligner="ctc"), 1.9, False),
        (timing([(0.05, 0.15)], 0.9, aligner="ctc"), 1.0, False),
        (timing([(0.9, 1.0)], 0.2, aligner="ctc"), 1.0, True),
        (Frames.empty(("score",), Problem("timing", "absent", "no path")), 1.0, True),
    ],
)
def test_only_a_sure_second_opinion_moves_a_word_and_an_unsure_one_flags_it(opinion, start, doubtful):
    stretch = {"first": 1, "said": ["it"], "start": 1.0, "end": 2.0}
    found = settled(
        timing([(0, 1), (1, 1.1), (2, 3)], 0.3, aligner="hmm", duration=3, doubts=[stretch]), [opinion]
    )
    assert found.start.tolist() == [0, start, 2]
    assert [problem.reason for problem in found.problems] == [
        "words whose times are in doubt: 1 of 3"
    ] * doubtful


@given(st.integers(0, 10**6), st.integers(1, 30))
def test_stretches_hold_their_words_and_overlap_nothing_else(seed, count):
    random = np.random.default_rng(seed)
    times = np.cumsum(random.uniform(0.01, 0.4, 2 * count)).reshape(-1, 2).T
    moved = random.random(count) < 0.15
    found = doubted_stretches(["a"] * count, times, times + moved, np.ones(count), times.max())
    inside = np.zeros(count, bool)
    for part in found:
        words = np.arange(part["first"], part["first"] + len(part["said"]))
        assert (
            np.flatnonzero((times[1] > part["start"]) & (times[0] < part["end"])).tolist() == words.tolist()
        )
        inside[words] = True
    assert inside[moved].all() and bool(found) == moved.any()
    assert np.all(np.diff([edge for part in found for edge in (part["start"], part["end"])]) >= 0)
