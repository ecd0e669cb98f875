import numpy as np
import opensmile
import pytest
from scipy.io import wavfile

from affectflow.features import extract
from affectflow.features.audio.opensmile import OpenSmile
from affectflow.features.media.audio import read_audio
from affectflow.pipeline.demo import CORPUS
from affectflow.records import Media
from tests.builders.sound import RATE, buzz, noise, placed, write_sound

SPEECH = Media(str(CORPUS / "speaker02_1.mp4"))
both_sets = pytest.mark.parametrize("name", ["eGeMAPSv02", "ComParE_2016"])


@pytest.fixture
def measure(tmp_path):
    return lambda name, samples: extract("opensmile", write_sound(tmp_path / "a.wav", samples), set=name)


def column(frames, prefix):
    return frames.values[:, next(i for i, name in enumerate(frames.names) if name.startswith(prefix))]


def centre(frames, weights):
    return np.average((frames.start + frames.end) / 2, weights=weights)


def from_package(name, samples):
    import opensmile

    smile = opensmile.Smile(opensmile.FeatureSet[name], opensmile.FeatureLevel.LowLevelDescriptors)
    return smile.process_signal(samples, RATE)


@both_sets
def test_an_earlier_clip_leaves_no_trace(measure, name):
    first = extract("opensmile", SPEECH, set=name)
    measure(name, buzz(0.7))
    np.testing.assert_array_equal(extract("opensmile", SPEECH, set=name).values, first.values)


@both_sets
def test_each_column_is_the_packages_moved_to_its_windows_centre(name):
    frames, expected = extract("opensmile", SPEECH, set=name), from_package(name, read_audio(SPEECH).samples)
    window_starts = expected.index.get_level_values("start").total_seconds().to_numpy()
    rows = np.arange(5, len(expected) - 10)
    long = ("F0", "voicing", "HNR", "logRel", "pcm_zcr")
    for label in frames.names:
        if not label.startswith(("jitter", "shimmer", "logHNR")):
            half_window = 0.03 if label.startswith(long) or "amplitude" in label else 0.01
            ours = np.searchsorted(frames.end, window_starts[rows] + half_window)
            ends = frames.voiced[ours] & ~(frames.voiced[ours - 1] & frames.voiced[ours + 1])
            same = ~ends if "amplitude" in label else np.ones_like(ends)
            np.testing.assert_array_equal(
                column(frames, label)[ours[same]], expected[label].iloc[rows[same]], label
            )


def test_the_unvoiced_filler_does_not_lower_a_voiced_formant_amplitude():
    frames = extract("opensmile", SPEECH)
    amplitude = column(frames, "F1amplitude")
    inner = frames.voiced & np.roll(frames.voiced, 1) & np.roll(frames.voiced, -1)
    assert amplitude[frames.voiced & ~inner].mean() == pytest.approx(amplitude[inner].mean(), abs=15)


@both_sets
def test_every_column_answers_a_brief_change_at_its_true_time(measure, name):
    """Summed over changes at several times, so that no one pitch period's phase decides."""
    background = noise(1, level=0.002)
    steady = measure(name, buzz(1, 200) + background)
    time = np.arange(RATE) / RATE
    offsets = []
    for seed, at in enumerate(np.linspace(0.45, 0.55, 12)):
        swell = np.exp(-(((time - at) / 0.004) ** 2))
        changed = measure(
            name, buzz(1, 200) * (1 + 0.5 * swell) + background + swell * noise(1, level=0.3, seed=seed)
        )
        change = np.abs(changed.values - steady.values)[30:70]
        offsets.append((change.T @ ((steady.start + steady.end)[30:70] / 2 - at), change.sum(axis=0)))
    moments, totals = np.sum(offsets, axis=0)
    for label, offset in zip(steady.names, moments / totals, strict=True):
        if "Rasta" in label or "Rfilt" in label:
            continue  # RASTA filtering remembers the past by design.
        # Jitter looks back at earlier periods, and a formant's amplitude is read from both windows.
        assert abs(offset) < (0.015 if "jitter" in label or "amplitude" in label else 0.006), label


@both_sets
def test_pitch_is_right_and_voicing_covers_the_voiced_sound(measure, name):
    frames = measure(name, placed(buzz(0.4, 220), 0.3, 1) + noise(1, level=1e-4))
    expected = 36 if name == "eGeMAPSv02" else 220  # 220 Hz is three octaves above 27.5
    assert np.median(column(frames, "F0")[frames.voiced]) == pytest.approx(expected, rel=0.01)
    assert centre(frames, frames.voiced) == pytest.approx(0.5, abs=0.01)
    assert np.array_equal(column(frames, "F0") > 0, frames.voiced)


@both_sets
def test_shimmer_is_measured_in_voiced_frames_to_the_end_of_their_stretch(measure, name):
    frames = measure(name, placed(buzz(0.4) + noise(0.4, level=0.01), 0.3, 1))
    shimmer = column(frames, "shimmer")
    assert shimmer[frames.voiced & (frames.start > 0.3)].all()
    assert not shimmer[~frames.voiced].any()


def test_measures_of_the_voice_are_pooled_over_voiced_frames():
    def voiced(name):
        columns = OpenSmile(OpenSmile.Options(set=name)).columns
        return [column.name.partition("_sma")[0] for column in columns if column.pooling == "voiced"]

    assert voiced("ComParE_2016") == ["F0final", "jitterLocal", "jitterDDP", "shimmerLocal", "logHNR"]
    formants = [f"F{n}{part}" for n in "123" for part in ("frequency", "bandwidth", "amplitudeLogRelF0")]
    source = ["jitterLocal", "shimmerLocaldB", "HNRdBACF", "logRelF0-H1-H2", "logRelF0-H1-A3"]
    assert voiced("eGeMAPSv02") == ["F0semitoneFrom27.5Hz", *source, *formants]


@pytest.mark.parametrize(
    ("level", "noted"), [(1.0, []), (1.5, ["samples above full scale were clipped: 50.0%"])]
)
def test_samples_at_or_above_full_scale_are_clipped_and_do_not_wrap(measure, level, noted):
    frames = measure("ComParE_2016", np.resize([level, 0.9999], RATE // 2))
    assert column(frames, "pcm_RMSenergy") == pytest.approx(1, rel=1e-3)
    assert not column(frames, "pcm_zcr").any()
    assert [problem.reason for problem in frames.problems] == noted


@both_sets
@pytest.mark.parametrize("length", [1, 160, 161, 800, 1280])
def test_a_clip_shorter_than_the_windows_has_valid_frames(measure, name, length):
    frames = measure(name, noise(length / RATE))
    assert frames.valid.all() and not frames.problems
    assert (frames.start[0], frames.end[-1]) == (0, length / RATE)


@pytest.mark.parametrize(
    ("name", "width"),
    [
        ("eGeMAPSv02", 88),
        ("ComParE_2016", 6373),
        ("IS09", 384),
        ("IS10", 1582),
        ("IS13", 6373),
        ("emobase", 988),
    ],
)
def test_functionals_are_the_packages_for_the_same_file(tmp_path, name, width):
    samples = (read_audio(Media(str(CORPUS / "speaker02_1.mp4"))).samples * 32767).astype(np.int16)
    wavfile.write(path := tmp_path / "a.wav", 16_000, samples)
    expected = opensmile.Smile(opensmile.FeatureSet[name], opensmile.FeatureLevel.Functionals).process_file(
        path
    )
    frames = extract("opensmile", path, set=name, level="functionals")
    assert frames.names == tuple(expected.columns) and frames.values.shape == (1, width)
    np.testing.assert_array_equal(frames.values, expected.to_numpy())
    assert (frames.start[0], frames.end[0]) == (0, len(samples) / 16_000)


def test_a_set_whose_frames_are_not_timed_here_names_the_level_that_works():
    with pytest.raises(ValueError, match="IS10 needs `level: functionals`"):
        OpenSmile.Options(set="IS10")
