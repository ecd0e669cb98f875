"""A synthetic vowel whose pitch, closures and glottal shape are known, and COVAREP run on samples."""

import numpy as np
from scipy import integrate, optimize, signal

from affectflow.features.audio.covarep.extractor import Covarep
from affectflow.records import Clip, Media
from tests.builders.sound import RATE, noise, write_sound

FORMANTS = [(730, 90), (1090, 110), (2440, 170), (3400, 250), (4500, 300)]  # Hz: centre and bandwidth
PULSE_POINTS = 2**14


def lf_pulse(rd):
    """One period of Fant's LF flow derivative, built in time, and the share of it at which it closes."""
    ra, rk = (4.8 * rd - 1) / 100, (22.4 + 11.8 * rd) / 100
    peak = 2 * (0.11 * rd / (0.5 + 1.2 * rk) - ra) / rk
    closure = peak * (1 + rk)
    decay = optimize.brentq(lambda e: e * ra - 1 + np.exp(-e * (1 - closure)), 1, 1e4)
    time = np.arange(PULSE_POINTS) / PULSE_POINTS
    after = np.maximum(time - closure, 0)
    returning = (np.exp(-decay * (1 - closure)) - np.exp(-decay * after)) / (decay * ra)

    def pulse(growth):
        swing = np.sin(np.pi * time / peak) / np.sin(np.pi * closure / peak)
        return np.where(time <= closure, -np.exp(growth * (time - closure)) * swing, returning)

    return pulse(optimize.brentq(lambda growth: integrate.trapezoid(pulse(growth)), -10, 100)), closure


def vowel(seconds=1.0, hz=125, rd=1.0):
    """Its closures are at whole periods from the start."""
    pulse, closure = lf_pulse(rd)
    numbers = np.arange(1, int(RATE / 2 / hz))
    periods = np.arange(round(seconds * RATE)) * hz / RATE + closure
    samples = (np.exp(2j * np.pi * np.outer(periods, numbers)) @ np.fft.rfft(pulse)[numbers]).real
    for centre, bandwidth in FORMANTS:
        pole = np.exp((2j * centre - bandwidth) * np.pi / RATE)
        samples = signal.lfilter([1], np.poly([pole, pole.conjugate()]), samples)
    return 0.5 * samples / np.abs(samples).max() + noise(seconds, level=1e-4)


def covarep_of_file(path, quirks=False):
    return Covarep(Covarep.Options(quirks=quirks)).extract(Clip(audio=Media(str(path))))


def covarep_of(samples, folder, quirks=False):
    # Audio is remembered by its path, size and time, so each signal gets a file of its own.
    path = folder / f"{len(list(folder.iterdir()))}.wav"
    write_sound(path, samples)
    return covarep_of_file(path, quirks)


def column(frames, name):
    return frames.values[:, frames.names.index(name)]
