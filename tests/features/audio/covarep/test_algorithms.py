"""Each algorithm against a signal whose answer is known, or against a plain rendering of its definition."""

import numpy as np
import pytest
from scipy import linalg, ndimage, signal

from affectflow.features.audio.covarep import phase_distortion
from affectflow.features.audio.covarep.cepstra import mel_cepstrum, minimum_phase
from affectflow.features.audio.covarep.closures import find_closures, local_periods
from affectflow.features.audio.covarep.conventions import convolved, rounded
from affectflow.features.audio.covarep.envelope import envelope_cepstrum
from affectflow.features.audio.covarep.harmonics import analyse_harmonics
from affectflow.features.audio.covarep.lf_model import lf_spectrum
from affectflow.features.audio.covarep.pitch import track_pitch
from affectflow.features.audio.covarep.polarity import upright
from affectflow.features.audio.covarep.prediction import residual
from affectflow.features.audio.covarep.pulses import pulse_measures
from affectflow.features.audio.covarep.rd import fit_rd
from affectflow.features.audio.covarep.wavelets import maxima_dispersion, peak_slope
from tests.builders.sound import RATE, noise
from tests.builders.voice import lf_pulse, vowel

CENTRE = np.array([RATE // 2])
TIME = np.arange(RATE) / RATE - 0.5


def test_halves_are_rounded_away_from_zero():
    assert rounded(np.array([-2.5, -0.4, 0.5, 2.5])).tolist() == [-3, 0, 1, 3]


def test_the_residual_is_the_inverse_filter_of_the_normal_equations():
    samples = vowel(402 / RATE)
    frame = samples[:401] * np.hanning(403)[1:-1]
    lags = np.correlate(frame, frame, "full")[400:413]
    expected = signal.lfilter([1, *-linalg.solve_toeplitz(lags[:-1], lags[1:])], 1, frame)
    np.testing.assert_allclose(residual(samples, 12)[:401], expected / np.abs(expected).max(), atol=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_inverted_recording_is_turned_back(sign):
    np.testing.assert_array_equal(upright(sign * vowel())[0], vowel())


@pytest.mark.parametrize("hz", [80, 125, 220, 330])
def test_pitch_is_that_of_the_vowel(hz):
    pitch = track_pitch(vowel(hz=hz))
    assert pitch.voiced.all()
    assert np.abs(pitch.hz - hz).max() <= 1


def test_noise_is_unvoiced():
    assert track_pitch(noise(1).astype(float)).voiced.mean() < 0.05


@pytest.mark.parametrize("period", [80, 128, 160])
def test_each_period_has_one_closure_within_a_quarter_millisecond(period):
    samples, excitation = upright(vowel(hz=RATE / period))
    closures = find_closures(samples, excitation, track_pitch(samples))
    cycles = np.rint(closures / period)
    assert len(closures) >= 0.88 * RATE / period
    assert (np.diff(cycles) == 1).all()
    assert np.abs(closures - cycles * period).max() <= 4


def test_pulse_measures_of_a_two_harmonic_flow_follow_from_its_shape():
    period, closures = 160, np.arange(800, 3200, 160)
    angle = 2 * np.pi * np.arange(4000) / period
    flow = (1 - np.cos(angle)) + 0.05 * (1 - np.cos(2 * angle))
    derivative = np.gradient(flow)
    naq, qoq, h1h2, _ = pulse_measures(flow, derivative, closures, local_periods(closures))[5]
    assert naq == pytest.approx(2 / (period * derivative.max()))
    assert qoq == pytest.approx((flow[:period] > 1).mean(), abs=2 / period)
    assert h1h2 == pytest.approx(20, abs=1)


def test_the_first_pulse_after_a_pause_has_no_value():
    closures = np.array([800, 928, 1056, 4000, 4128])
    measures = pulse_measures(vowel(), np.gradient(vowel()), closures, local_periods(closures))
    assert np.isnan(measures).all(axis=1).tolist() == [False, False, False, True, False]


def test_mdq_is_the_distance_from_the_closure_to_the_impulse():
    closures = np.array([2000, 4000, 6000])
    excitation = np.zeros(9000)
    excitation[closures + 9] = -1
    np.testing.assert_allclose(maxima_dispersion(excitation, closures, np.full(3, 200)), 10 / 200)


def test_peak_slope_is_flat_for_an_impulse_and_falls_for_a_low_tone():
    centres, slopes = peak_slope(signal.unit_impulse(RATE, RATE // 2))
    assert slopes[centres == RATE // 2] == pytest.approx(0, abs=1e-9)
    assert np.median(peak_slope(np.sin(2 * np.pi * 125 * TIME))[1]) < -0.3


def test_harmonics_have_the_amplitudes_and_phases_that_were_summed():
    numbers = np.arange(1, 40)
    phases = np.random.default_rng(0).uniform(-3, 3, len(numbers))
    samples = np.cos(2 * np.pi * 200 * np.outer(TIME, numbers) + phases) @ (0.9**numbers)
    found = analyse_harmonics(samples, CENTRE, np.array([200]))
    assert found.hz[0] == pytest.approx(200, abs=3)
    np.testing.assert_allclose(2 * np.exp(found.log_amplitude[0, :39]), 0.9**numbers, rtol=0.03)
    np.testing.assert_allclose(np.exp(1j * found.phase[0, :39]), np.exp(1j * phases), atol=0.05)


@pytest.mark.parametrize("rd", [0.3, 1.0, 2.5])
def test_the_lf_spectrum_is_the_transform_of_the_pulse(rd):
    pulse, _ = lf_pulse(rd)
    expected = np.fft.rfft(pulse)[1:41] / len(pulse)
    np.testing.assert_allclose(lf_spectrum(np.array([rd]), 40)[0], expected, rtol=2e-3)


@pytest.mark.parametrize("rd", [0.6, 1.0, 1.5, 2.0])
def test_rd_is_that_of_the_vowel(rd):
    harmonics = analyse_harmonics(vowel(rd=rd), CENTRE, np.array([125]))
    found, confidence = fit_rd(harmonics, conjugate=False)[0]
    assert found == pytest.approx(rd, rel=0.15)
    assert confidence > 0.9


def test_minimum_phase_is_that_of_a_stable_all_pole_filter():
    response = signal.freqz(1, [1, -1.2, 0.8], 513, include_nyquist=True)[1]
    np.testing.assert_allclose(minimum_phase(np.log(np.abs(response))), np.angle(response), atol=1e-9)


def test_a_ripple_on_the_mel_scale_is_one_cepstral_term():
    mel = np.log1p(np.linspace(0, 8000, 2049) / 700) / np.log1p(8000 / 700)
    found = mel_cepstrum(np.exp(-2 + 0.5 * np.cos(3 * np.pi * mel))[None], 5)[0]
    np.testing.assert_allclose(found, [-2, 0, 0, 0.5, 0, 0], atol=1e-4)


def test_the_envelope_rests_on_the_peaks_of_a_comb():
    peaks = -4 + np.cos(np.linspace(0, np.pi, 2049))
    comb = peaks - 2 * (1 - np.cos(2 * np.pi * np.linspace(0, 8000, 2049) / 125))
    found = envelope_cepstrum(comb[None], np.array([125]))
    np.testing.assert_allclose(found, mel_cepstrum(np.exp(peaks)[None], 24), atol=0.23)


def test_steady_phase_distortion_is_its_own_mean_and_jitter_raises_its_deviation():
    hz = np.full(100, 100)
    mean, deviation = phase_distortion.distortion_statistics(np.full((100, 513), 3.0), hz)
    np.testing.assert_allclose(mean, 3)
    np.testing.assert_allclose(deviation[:, 0], np.log(0.001), atol=1e-4)
    jitter = np.random.default_rng(0).normal(3, 0.3, (100, 513))
    _, deviation = phase_distortion.distortion_statistics(jitter, hz)
    assert np.exp(deviation[10:-10, 0].mean()) == pytest.approx(0.3, rel=0.2)


def test_long_clips_are_worked_in_blocks_that_leave_no_seam(monkeypatch):
    random = np.random.default_rng(0)
    samples, taps = random.standard_normal(2**17 + 5), random.standard_normal(41)
    np.testing.assert_allclose(convolved(samples, taps), np.convolve(samples, taps, "same"), atol=1e-10)
    distortion, hz = random.normal(1, 0.5, (123, 513)), random.integers(80, 300, 123)
    whole = phase_distortion.distortion_statistics(distortion, hz)
    monkeypatch.setattr(phase_distortion, "FRAMES_AT_ONCE", 60)
    for found, expected in zip(phase_distortion.distortion_statistics(distortion, hz), whole, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_quick_filters_equal_scipys():
    values = np.random.default_rng(0).standard_normal((3, 80))
    median = ndimage.median_filter(values, (1, 9), mode="constant")
    np.testing.assert_array_equal(phase_distortion._running_median(values), median)
    smooth = signal.filtfilt(np.ones(25) / 25, 1, values, padlen=72)
    np.testing.assert_allclose(phase_distortion._smooth(values, np.ones(25)), smooth, atol=1e-12)
