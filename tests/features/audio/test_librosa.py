import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft

from affectflow.errors import AffectflowError
from affectflow.features import extract
from affectflow.features.audio.pitch import track_pitch
from tests.builders.sound import RATE, buzz, noise, placed, tone, write_sound


@pytest.fixture
def measure(tmp_path):
    return lambda samples, **options: extract("librosa", write_sound(tmp_path / "a.wav", samples), **options)


def column(frames, name):
    return frames.values[:, frames.names.index(name)]


def pitch(samples):
    return track_pitch(samples, 160, 65, 600)


@given(st.floats(70, 550))
def test_a_steady_voice_has_its_pitch_despite_noise(hertz):
    assert pitch(buzz(0.3, hertz) + noise(0.3, level=0.01))[3:-3] == pytest.approx(hertz, rel=0.01)


def test_pitch_is_heard_without_its_fundamental():
    telephone = sum(tone(0.5, 110 * harmonic, level=0.1) for harmonic in range(3, 9))
    assert pitch(telephone)[3:-3] == pytest.approx(110, rel=0.01)


@pytest.mark.parametrize("samples", [np.zeros(RATE), np.full(RATE, 0.1), noise(1), noise(1) + 0.3])
def test_silence_noise_and_offsets_are_unvoiced(samples):
    assert not pitch(samples.astype(np.float32)).any()


def test_pitch_agrees_with_opensmiles_on_real_speech(real_data):
    ratios, same_voicing = [], []
    for path in sorted((real_data / "covarep").glob("*.wav")):
        ours, theirs = extract("librosa", path), extract("opensmile", path, set="ComParE_2016")
        both = ours.voiced[1:][: len(theirs.voiced)] & theirs.voiced
        hertz = 27.5 * 2 ** (column(ours, "pitch_semitones")[1:][: len(both)] / 12)
        same_voicing.append(np.mean(ours.voiced[1:][: len(both)] == theirs.voiced))
        ratios.append(hertz[both] / column(theirs, "F0final_sma")[both])
    assert np.mean(np.abs(np.concatenate(ratios) - 1) < 0.05) > 0.9
    assert np.mean(same_voicing) > 0.85


def test_a_tone_has_its_energy_its_pitch_and_its_mel_band(measure):
    frames = measure(tone(1, 440, level=0.1), features=["log_mel", "pitch", "energy"], deltas=0)
    middle = dict(zip(frames.names, frames.values[50], strict=True))
    assert middle["energy_db"] == pytest.approx(20 * np.log10(0.1 / np.sqrt(2)), abs=0.05)
    assert middle["pitch_semitones"] == pytest.approx(48, abs=0.05)
    # Slaney's scale has 3 mels per 200 Hz below 1 kHz, and 45.25 up to 8 kHz, which 40 bands split in 41.
    assert frames.values[50, :40].argmax() == round(440 * 3 / 200 / (45.25 / 41)) - 1


def test_mfccs_are_the_cosine_transform_of_the_log_mel_bands(measure):
    values = measure(noise(0.5), features=["mfcc", "log_mel"], n_mfcc=13, deltas=0).values
    np.testing.assert_allclose(values[:, :13], fft.dct(values[:, 13:], norm="ortho")[:, :13], atol=1e-3)


@pytest.mark.parametrize("seconds", [19.995, 20, 41.234])
def test_a_long_clip_has_the_values_of_one_call_to_librosa(measure, seconds):
    samples = noise(seconds)
    values = measure(samples, features=["log_mel", "energy"], deltas=0).values
    power = librosa.feature.melspectrogram(
        y=samples, sr=RATE, n_fft=512, win_length=400, hop_length=160, n_mels=40
    )
    rms = librosa.feature.rms(y=samples, frame_length=400, hop_length=160)
    np.testing.assert_allclose(values, 10 * np.log10(np.vstack([power, rms**2]).T), atol=1e-4)


def test_deltas_are_slopes_per_frame(measure):
    rising = tone(1, 400, level=0.01) * 10 ** (np.arange(RATE) / RATE)  # 20 dB in 100 frames
    frames = measure(rising)
    assert len(frames.names) == 66
    assert column(frames, "energy_db_delta")[5:-5] == pytest.approx(0.2, abs=0.01)
    assert column(frames, "energy_db_delta2")[5:-5] == pytest.approx(0, abs=0.01)


def test_the_edges_of_a_voiced_stretch_are_no_change_of_pitch(measure):
    frames = measure(placed(buzz(0.4, 220), 0.3, 1))
    assert np.abs(column(frames, "pitch_semitones_delta")).max() < 0.1
    assert np.array_equal(column(frames, "pitch_semitones") > 0, frames.voiced)


def test_a_loud_moment_does_not_change_the_spectrum_elsewhere(measure):
    quiet = tone(1, level=1e-3)
    alone, with_bang = measure(quiet), measure(quiet + placed(noise(0.1, level=0.9), 0.8, 1))
    np.testing.assert_allclose(alone.values[:70, :20], with_bang.values[:70, :20], atol=1e-3)


@pytest.mark.parametrize(
    "options", [{"features": []}, {"features": ["mfcc", "mfcc"]}, {"n_mfcc": 41}, {"min_pitch": 700}]
)
def test_options_that_cannot_hold_are_refused(measure, options):
    with pytest.raises(AffectflowError, match=next(iter(options))):
        measure(tone(0.1), **options)
