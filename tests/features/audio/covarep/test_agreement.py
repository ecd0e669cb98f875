"""Against the output of COVAREP itself, at commit 5a2be5d."""

import numpy as np
import pytest

from affectflow.features.audio.covarep.closures import find_closures
from affectflow.features.audio.covarep.pitch import track_pitch
from affectflow.features.audio.covarep.polarity import upright
from affectflow.features.media.audio import read_audio
from affectflow.records import Media
from benchmarks.covarep import correlations
from tests.builders.voice import column, covarep_of_file

RECORDINGS = [
    "arctic_aew_a0001",
    "arctic_axb_a0004",
    "arctic_bdl_0011",
    "libri_198",
    "libri_3436",
    "libri_5703",
    "meld_dev_dia29_utt7",
]
LEAST_CORRELATION = {
    **dict.fromkeys(["NAQ", "QOQ", "MDQ", *(f"MCEP_{n}" for n in range(25))], 0.999),
    **dict.fromkeys(["H1H2", "PSP"], 0.995),
    **dict.fromkeys(["Rd", "Rd_conf", *(f"HMPDD_{n}" for n in range(13))], 0.99),
    **dict.fromkeys((f"HMPDM_{n}" for n in range(4, 24)), 0.99),
    "HMPDM_24": 0.98,
}


@pytest.fixture(scope="module", params=RECORDINGS)
def recording(request, real_data):
    return real_data / "covarep" / f"{request.param}.wav"


@pytest.fixture(scope="module")
def quirky(recording):
    return covarep_of_file(recording, quirks=True)


@pytest.fixture(scope="module")
def default(recording):
    return covarep_of_file(recording)


def reference(recording, kind):
    return np.loadtxt(recording.with_suffix(f".{kind}.csv"), delimiter=",", skiprows=1)


def test_closures_are_the_originals(recording):
    samples, excitation = upright(read_audio(Media(str(recording))).samples.astype(float))
    closures = find_closures(samples, excitation, track_pitch(samples))
    np.testing.assert_array_equal(closures, reference(recording, "gci"))


def test_quirks_give_the_originals_columns(recording, quirky):
    original = reference(recording, "covarep")
    assert ",".join(quirky.names) == recording.with_suffix(".covarep.csv").read_text().splitlines()[0]
    assert quirky.values.shape == original.shape
    assert (quirky.values[:, :2] == original[:, :2]).mean(axis=0).min() >= 0.995
    np.testing.assert_allclose(column(quirky, "peakSlope"), original[:, 7], atol=1e-4)
    for name in ["creak", "HMPDM_0", "HMPDM_1", "HMPDM_2", "HMPDM_3"]:
        assert not column(quirky, name).any()

    found = correlations(quirky, original)
    for name, least in LEAST_CORRELATION.items():
        ours, theirs = column(quirky, name), original[:, quirky.names.index(name)]
        # In a high voice, the lowest phase bands are zero throughout.
        assert found[name] >= least if theirs.any() else not ours.any(), name
        # A correlation is blind to scale and offset.
        assert np.median(np.abs(ours - theirs)) <= 0.1 * theirs.std(), name


def test_default_rd_is_that_of_version_1_4_1(recording, default):
    for name, published in zip(["Rd", "Rd_conf"], reference(recording, "rd_v141").T, strict=True):
        assert np.corrcoef(column(default, name), published)[0, 1] >= 0.99
        assert np.quantile(np.abs(column(default, name) - published), 0.99) < 0.01


def test_the_default_changes_only_rd_mcep_and_the_edges(default, quirky):
    inner = np.flatnonzero(default.valid)[1:-1]
    for name in default.names:
        same = np.array_equal(column(default, name)[inner], column(quirky, name)[inner])
        assert same != name.startswith(("Rd", "MCEP")), name
