"""Runs the algorithms in order, and puts their values on one grid of 10 ms rows."""

from dataclasses import dataclass

import numpy as np

from affectflow.features.audio.covarep.closures import find_closures, local_periods
from affectflow.features.audio.covarep.conventions import (
    HOP,
    SAMPLE_RATE,
    Booleans,
    Integers,
    Reals,
    blocks,
    interpolate,
    rounded,
    wrap,
)
from affectflow.features.audio.covarep.envelope import MEL_ORDER, envelope_cepstrum
from affectflow.features.audio.covarep.flow import glottal_flow
from affectflow.features.audio.covarep.harmonics import analyse_harmonics
from affectflow.features.audio.covarep.phase_distortion import (
    BINS,
    distortion_statistics,
    phase_distortion,
)
from affectflow.features.audio.covarep.pitch import FIRST_CENTRE, Pitch, frame_centres, track_pitch
from affectflow.features.audio.covarep.polarity import upright
from affectflow.features.audio.covarep.pulses import pulse_measures
from affectflow.features.audio.covarep.rd import fit_rd
from affectflow.features.audio.covarep.wavelets import maxima_dispersion, peak_slope
from affectflow.records import ProblemKind

FEWEST_FRAMES = 3  # HMPDD has no value in the first and last
PADDED_LENGTH = 2 * FIRST_CENTRE + 3 * HOP  # samples; four frames, with a row at the centre
GLOTTAL_COLUMNS = 5

Finding = tuple[ProblemKind, str]


@dataclass(frozen=True)
class Analysis:
    values: Reals
    """[rows, D], in COVAREP's order."""
    valid: Booleans
    voiced: Booleans
    """Rows whose pitch and glottal measures all come from voiced frames and measured pulses."""
    problems: tuple[Finding, ...]


def row_positions(length: int) -> Integers:
    """The rows' centres. A clip too short to reach the first has that row too."""
    return np.arange(HOP // 2, max(length, HOP // 2) + 1, HOP)


def analyse(samples: Reals, quirks: bool) -> Analysis:
    """`samples` are 16 kHz, with full scale at 1."""
    if len(frame_centres(len(samples))) < FEWEST_FRAMES:
        return _analyse_padded(samples, quirks)
    rows = row_positions(len(samples))
    samples, excitation = upright(samples.astype(np.float64))
    pitch = track_pitch(samples)
    hz, voicing = interpolate(rows, pitch.centres, np.column_stack([pitch.hz, pitch.voiced])).T
    glottal, measured = _glottal_columns(samples, excitation, pitch, rows)
    del excitation  # 0.5 GB an hour
    slope = interpolate(rows, *peak_slope(samples))
    values = np.column_stack(
        [hz, voicing >= 0.5, glottal, slope, *_harmonic_columns(samples, pitch, rows, quirks)]
    )

    valid = quirks | ((rows >= pitch.centres[0]) & (rows <= pitch.centres[-1]))
    voiced = (voicing == 1) & measured
    if not samples.any():
        return Analysis(np.zeros_like(values), np.zeros_like(valid), voiced, ())
    return Analysis(values, valid, voiced, _problems(pitch, voiced))


def _analyse_padded(samples: Reals, quirks: bool) -> Analysis:
    """A clip as short as the pitch window is centred in silence, and its centre stands for all of it."""
    spare = PADDED_LENGTH - len(samples)
    whole = analyse(np.pad(samples, (spare // 2, spare - spare // 2)), quirks)
    centre = np.full(len(row_positions(len(samples))), PADDED_LENGTH // 2 // HOP)
    problem: Finding = (
        "repaired",
        "clip is under 0.12 s: it was padded, and all its rows hold one measurement",
    )
    return Analysis(
        whole.values[centre], whole.valid[centre], whole.voiced[centre], (problem, *whole.problems)
    )


def _glottal_columns(
    samples: Reals, excitation: Reals, pitch: Pitch, rows: Integers
) -> tuple[Reals, Booleans]:
    """NAQ, QOQ, H1H2, PSP and MDQ, and the rows that lie between two pulses which have all five."""
    closures = find_closures(samples, excitation, pitch)
    if len(closures) < 2:
        return np.zeros((len(rows), GLOTTAL_COLUMNS)), np.zeros(len(rows), bool)
    periods = local_periods(closures)
    pulses = pulse_measures(*glottal_flow(samples, closures, periods), closures, periods)
    dispersion = maxima_dispersion(excitation, closures, periods)
    columns, measured = [], []
    for knots, values in ((closures + 1, pulses), (closures, dispersion)):
        known = np.isfinite(values)
        columns.append(interpolate(rows, knots, np.where(known, values, 0)))
        measured.append(interpolate(rows, knots, known))
    return np.hstack(columns), np.hstack(measured).min(axis=1) == 1


def _harmonic_columns(samples: Reals, pitch: Pitch, rows: Integers, quirks: bool) -> list[Reals]:
    """Rd and Rd_conf, creak's place, MCEP, HMPDM and HMPDD."""
    centres, hz, count = pitch.centres, pitch.analysis_hz, len(pitch.centres)
    rd, cepstra, distortion = (np.empty((count, width), np.float32) for width in (2, MEL_ORDER + 1, BINS))
    for block in blocks(count):
        harmonics = analyse_harmonics(samples, centres[block], hz[block])
        rd[block] = fit_rd(harmonics, conjugate=quirks)
        cepstra[block] = envelope_cepstrum(harmonics.log_spectrum, hz[block])
        distortion[block] = phase_distortion(harmonics, hz[block])
    mean, deviation = distortion_statistics(distortion, hz)
    if not quirks:
        # The reflection leaves the end frames no spread at all, which is no measurement.
        deviation[[0, -1]] = deviation[[1, -2]]
    return [
        interpolate(rows, centres, rd),
        np.zeros((len(rows), 1 if quirks else 0)),
        interpolate(rows, rounded(np.linspace(1, len(samples), count)) if quirks else centres, cepstra),
        wrap(interpolate(rows - 1, centres, np.unwrap(mean, axis=0))),
        interpolate(rows - 1, centres, deviation),
    ]


def _problems(pitch: Pitch, voiced: Booleans) -> tuple[Finding, ...]:
    problems: list[Finding] = []
    if pitch.brief:
        problems.append(("suspect", "clip is under 0.82 s: HMPDM and HMPDD are smoothed over few frames"))
    if pitch.silent.any():
        seconds = pitch.silent.sum() * HOP / SAMPLE_RATE
        problems.append(("repaired", f"digital silence was given a noise floor: {seconds:.2f} s"))
    if not voiced.any():
        problems.append(("suspect", "no voiced frame: pitch and glottal measures have no value"))
    return tuple(problems)
