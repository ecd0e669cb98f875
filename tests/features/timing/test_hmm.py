"""The HMM aligner against PocketSphinx's own decoder, and its search against brute force."""

import csv
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pocketsphinx import Decoder

from affectflow.features.api import loaded
from affectflow.features.media.audio import read_audio
from affectflow.features.media.pcm import FULL_SCALE
from affectflow.features.timing.hmm import graph, search
from affectflow.features.timing.hmm.aligner import HmmAligner
from affectflow.features.timing.hmm.cepstra import cepstra
from affectflow.features.timing.spoken import spoken_tokens
from affectflow.pipeline.demo import CORPUS
from affectflow.records import Media


@pytest.fixture(scope="module")
def aligner():
    return loaded(HmmAligner, {})


@pytest.fixture(scope="module")
def demo():
    rows = list(csv.DictReader((CORPUS / "labels.csv").read_text().splitlines()))[::5]
    return [
        (read_audio(Media(str(CORPUS / row["media"]))).samples, spoken_tokens(row["text"])) for row in rows
    ]


@pytest.fixture(scope="module")
def recordings(real_data):
    return [
        (
            read_audio(Media(str(path.with_name(path.name.replace(".words.csv", ".wav"))))).samples,
            spoken_tokens(" ".join(row["word"] for row in csv.DictReader(path.read_text().splitlines()))),
        )
        for path in sorted((real_data / "alignment").glob("[eg]*.words.csv"))
    ]


def decode(decoder, steps, tokens):
    decoder.set_align_text(" ".join(tokens))
    decoder.reinit_feat()
    decoder.start_utt()
    decoder.process_raw(steps.astype("<i2").tobytes(), full_utt=True)
    decoder.end_utt()


def test_the_cepstra_are_pocketsphinx_s(demo, tmp_path):
    steps = np.round(demo[0][0] * FULL_SCALE)
    decode(Decoder(lm=None, loglevel="FATAL", mfclogdir=str(tmp_path)), steps, ["hello"])
    theirs = np.fromfile(next(tmp_path.iterdir()), ">f4")[1:].reshape(-1, 13)
    np.testing.assert_allclose(cepstra(steps / FULL_SCALE), theirs, atol=0.02)


def test_word_times_are_pocketsphinx_s(aligner, recordings, monkeypatch):
    monkeypatch.setattr(graph, "DWELL_COST", 0)  # The decoder has only the model's own transitions.
    decoder = Decoder(lm=None, loglevel="FATAL", bestpath=False, beam=1e-80, pbeam=1e-80, wbeam=1e-60)
    errors = []
    for samples, tokens in recordings[::2]:
        decode(decoder, samples * FULL_SCALE, tokens)
        words = [word for word in decoder.seg() if word.word[0].isalpha()]
        ours = aligner.align(samples, tokens)
        errors += list(ours.start - [word.start_frame / 100 for word in words])
        errors += list(ours.end - [(word.end_frame + 1) / 100 for word in words])
    assert np.mean(np.abs(errors) < 0.005) > 0.7
    assert np.abs(errors).mean() < 0.008


def test_another_clip_s_transcript_fits_badly_and_a_clip_s_own_well(aligner, recordings):
    for (samples, own), (_, other) in zip(recordings, recordings[::-1], strict=True):
        assert aligner.align(samples, own).overall > aligner.least_score
        if len(own) != len(other):
            wrong = aligner.align(samples, other)
            assert wrong is None or wrong.overall < aligner.least_score


@pytest.mark.parametrize("place", [0, 8])
def test_speech_that_a_long_transcript_lacks_moves_few_of_its_words(aligner, recordings, demo, place):
    clips = recordings * 2
    aside = np.concatenate([samples for samples, _ in demo[:9]])
    tokens = [token for _, tokens in clips for token in tokens]
    sounds = [samples for samples, _ in clips]
    plain = aligner.align(np.concatenate(sounds), tokens)
    found = aligner.align(np.concatenate([*sounds[:place], aside, *sounds[place:]]), tokens)
    later = np.arange(len(tokens)) >= sum(len(tokens) for _, tokens in clips[:place])
    assert len(tokens) > 200 and len(aside) > 18 * 16000
    assert np.sum(np.abs(found.end - plain.end - later * len(aside) / 16000) > 0.2) <= 6


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_the_path_is_the_likeliest_of_all(seed, frames):
    random = np.random.default_rng(seed)
    chances = np.where(random.random((4, 4)) < 0.6, np.log(random.random((4, 4))), -np.inf)
    chances[np.tril_indices(4, -1)] = -np.inf
    chances[0, 1] = -1
    sources = [[], *([(b, chances[b, s]) for b in range(4) if np.isfinite(chances[b, s])] for s in (1, 2, 3))]
    costs = random.normal(0, 3, (frames, 4)).astype(np.float32)

    def score(path):
        return sum(chances[pair] for pair in pairwise([0, *path])) - costs[range(frames), path].sum()

    best = max((path for path in product((1, 2, 3), repeat=frames) if path[-1] == 3), key=score)
    found = search.best_path(sources, [(3, 0.0)], np.arange(4), np.array_split(costs, 2).__getitem__, 2)
    if score(best) == -np.inf:
        assert found is None
    else:
        assert score(found[0]) == pytest.approx(score(best), abs=1e-4)
        assert found[1].tolist() == costs[range(frames), found[0]].tolist()
