import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.errors import ClipError
from affectflow.features.audio.covarep.analysis import analyse
from affectflow.features.audio.covarep.extractor import Covarep
from affectflow.features.pooling.windows import pool
from affectflow.records import Clip
from tests.builders.sound import RATE, noise, placed, tone
from tests.builders.voice import column, covarep_of, vowel

COLUMNS = Covarep(Covarep.Options()).columns
GLOTTAL = ["NAQ", "QOQ", "H1H2", "PSP", "MDQ"]


def reasons(frames):
    return [problem.reason.split(":")[0] for problem in frames.problems]


def pooled(frames, *spans):
    steps = pool(frames, COLUMNS, *np.array(spans, float).T)
    assert steps.valid.all()
    return dict(zip(frames.names, steps.values.T, strict=False))


def test_only_quirks_have_a_creak_column_and_say_that_it_is_not_computed(tmp_path):
    default, quirky = (covarep_of(vowel(), tmp_path, quirks) for quirks in (False, True))
    assert (len(default.names), len(quirky.names), quirky.names[10]) == (73, 74, "creak")
    assert "creak" not in {*default.names, *default.info, *Covarep.remarks(Covarep.Options())}
    assert "not computed" in quirky.info["creak"]
    assert "not computed" in Covarep.remarks(Covarep.Options(quirks=True))["creak"]
    assert default.problems == ()


def test_pitch_and_glottal_measures_pool_over_voiced_frames_and_phases_as_angles():
    assert [c.name for c in COLUMNS if c.pooling == "voiced"] == ["F0", *GLOTTAL, "Rd", "Rd_conf"]
    assert [c.name for c in COLUMNS if c.pooling == "angle"] == [f"HMPDM_{n}" for n in range(25)]


def test_each_row_stands_for_its_own_ten_milliseconds_inside_the_clip(tmp_path):
    frames = covarep_of(vowel(1.007), tmp_path)
    np.testing.assert_allclose(frames.start, np.arange(101) / 100)
    np.testing.assert_allclose(frames.end, [*frames.start[1:], 1.007])


@pytest.mark.parametrize("background", [0, 1e-3])
@pytest.mark.parametrize("onset", [0.2, 2.5])
@pytest.mark.parametrize("pitched", [False, True])
def test_a_burst_is_placed_at_its_true_time(tmp_path, onset, background, pitched):
    burst = vowel(0.3, hz=200) if pitched else tone(0.3, 1000)
    frames = covarep_of(placed(burst, onset, 3) + noise(3, level=background), tmp_path)

    def span(rows):
        return frames.start[rows][0], frames.end[rows][-1]

    level = column(frames, "MCEP_0")
    loud = frames.valid & (level > (np.median(level) + level[frames.valid].max()) / 2)
    assert span(loud) == pytest.approx((onset, onset + 0.3), abs=0.02)
    if pitched:
        assert span(frames.voiced) == pytest.approx((onset, onset + 0.3), abs=0.05)


def test_the_slow_columns_blur_a_sound_evenly_to_both_sides(tmp_path):
    frames = covarep_of(placed(vowel(0.5), 1.2, 3) + noise(3, level=1e-3), tmp_path)
    time = (frames.start + frames.end) / 2
    for name in "peakSlope", "HMPDD_0":
        values = column(frames, name)
        changed = time[values < (np.median(values) + np.median(values[135:155])) / 2]
        assert (changed[0] + changed[-1]) / 2 == pytest.approx(1.45, abs=0.02), name


def test_words_at_the_clips_edges_pool_like_one_in_its_middle(tmp_path):
    frames = covarep_of(vowel(), tmp_path)
    assert frames.valid.tolist() == [False] * 5 + [True] * 90 + [False] * 5
    words = pooled(frames, (0, 0.15), (0.4, 0.55), (0.85, 1))
    np.testing.assert_allclose(words["F0"], 125, atol=1)
    for name in ["VUV", "NAQ", "QOQ", "H1H2", "PSP", "peakSlope", "Rd", "Rd_conf", "MCEP_0", "MCEP_1"]:
        np.testing.assert_allclose(words[name], words[name][1], rtol=0.05, err_msg=name)


def test_the_outermost_valid_rows_hold_a_measured_phase_deviation(tmp_path):
    frames = covarep_of(noise(1), tmp_path)
    level = column(frames, "HMPDD_0")[frames.valid]
    assert level[[0, -1]] == pytest.approx(np.median(level), abs=1)


def test_voiced_rows_hold_no_placeholder_and_no_pitch_from_a_pause(tmp_path):
    frames = covarep_of(np.concatenate([vowel(0.4), noise(0.3, level=0.01), vowel(0.4)]), tmp_path)
    flagged = column(frames, "VUV") == 1
    assert (column(frames, "QOQ")[flagged] < 0.2 * np.median(column(frames, "QOQ")[flagged])).any()
    assert 0.85 * flagged.sum() < frames.voiced.sum() == (frames.voiced & flagged).sum()
    np.testing.assert_allclose(column(frames, "F0")[frames.voiced], 125, atol=3)
    for name in GLOTTAL[:4]:
        assert column(frames, name)[frames.voiced].all()


@pytest.mark.parametrize("quirks", [False, True])
@pytest.mark.parametrize("seconds", [0.08, 0.11, 0.12, 0.3, 0.81])
def test_a_short_clip_is_measured_and_flagged(tmp_path, seconds, quirks):
    frames = covarep_of(vowel(seconds), tmp_path, quirks)
    assert len(frames.values) == round(seconds * 100)
    assert frames.voiced.any()
    np.testing.assert_allclose(column(frames, "F0")[frames.voiced], 125, atol=2)
    assert reasons(frames) == ["clip is under 0.12 s"] * (seconds < 0.12) + ["clip is under 0.82 s"]


def test_a_clip_of_one_sample_has_one_row(tmp_path):
    frames = covarep_of([0.5], tmp_path)
    assert (frames.start.tolist(), frames.end.tolist()) == ([0], [1 / RATE])


def test_digital_silence_gives_zeros_that_are_not_valid(tmp_path):
    frames = covarep_of(np.zeros(RATE), tmp_path)
    assert frames.values.shape == (100, 73)
    assert not (frames.values.any() or frames.valid.any() or frames.voiced.any())
    assert reasons(frames) == ["sound is digital silence"]


def test_a_stretch_of_digital_silence_is_unvoiced_and_as_quiet_as_rounding_noise(tmp_path):
    frames = covarep_of(np.concatenate([vowel(0.5), np.zeros(RATE // 2), vowel(0.5)]), tmp_path)
    assert reasons(frames) == ["digital silence was given a noise floor"]
    assert frames.valid[5:-5].all()
    assert not column(frames, "VUV")[53:97].any()
    rounding = covarep_of(noise(1, level=2**-15 / 12**0.5), tmp_path)
    assert column(frames, "MCEP_0")[53:97] == pytest.approx(np.median(column(rounding, "MCEP_0")), abs=1)
    np.testing.assert_allclose(pooled(frames, (0.1, 0.7), (0.8, 1.4))["F0"], 125, atol=1)


def test_a_clip_with_no_voiced_frame_is_flagged_and_keeps_its_spectral_columns(tmp_path):
    frames = covarep_of(noise(1), tmp_path)
    assert reasons(frames) == ["no voiced frame"]
    assert not frames.voiced.any()
    assert column(frames, "MCEP_0")[frames.valid].all()


def test_a_clip_without_sound_is_a_clip_error():
    with pytest.raises(ClipError):
        Covarep(Covarep.Options()).extract(Clip())


def test_the_result_is_the_same_after_other_clips(tmp_path):
    first, _, again = (covarep_of(vowel(hz=hz), tmp_path) for hz in (310, 90, 310))
    np.testing.assert_array_equal(first.values, again.values)


SHAPES = {
    "constant": np.ones_like,
    "tone": np.sin,
    "square": lambda angle: np.sign(np.sin(angle)),
    "clicks": lambda angle: np.sin(angle) > 0.999,
    "chirp": lambda angle: np.sin(angle**2 / 500),
}


@given(
    shape=st.sampled_from(sorted(SHAPES)),
    length=st.integers(1, 8000),
    hz=st.floats(5, 8000),
    gain=st.sampled_from([1e-30, 1e-6, 1, 32768]),
    silent_share=st.sampled_from([0, 0.5, 0.99]),
    quirks=st.booleans(),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_signal_gives_finite_values(shape, length, hz, gain, silent_share, quirks):
    samples = gain * SHAPES[shape](2 * np.pi * hz / RATE * np.arange(length)).astype(float)
    samples[: int(silent_share * length)] = 0
    result = analyse(samples, quirks)
    assert result.values.shape == (max((length + 80) // 160, 1), 73 + quirks)
    assert np.isfinite(result.values).all()
