"""Forced alignment with PocketSphinx and the US English model in its wheel."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affectflow.features.media.pcm import as_pcm
from affectflow.features.timing.aligner import Aligner, Alignment
from affectflow.features.timing.pronunciation import pronounce
from affectflow.features.timing.spoken import spoken_tokens, without_accents

FRAME_SECONDS = 0.01
# PocketSphinx divides its acoustic scores by 1,024. This brings a well-fitting word's to about 0.6.
SCORE_SCALE = 300


class HmmAligner(Aligner):
    name = "hmm"
    libraries = ("pocketsphinx", "av", "num2words")
    memory_gb = 0.5
    least_fit = 0.35

    def __init__(self, options: Any) -> None:
        from pocketsphinx import Decoder

        super().__init__(options)
        # With the default beams, a noisy stretch prunes the only path through the transcript.
        self._decoder = Decoder(
            lm=None, bestpath=False, beam=1e-80, pbeam=1e-80, wbeam=1e-60, loglevel="FATAL"
        )
        self._guessed: set[str] = set()

    def tokens(self, word: str) -> list[str]:
        tokens = [without_accents(token).strip("'") for token in spoken_tokens(word)]
        return [token for token in tokens if token]

    def align(self, samples: NDArray[np.float32], tokens: Sequence[str]) -> Alignment | None:
        decoder = self._decoder
        for token in tokens:
            if decoder.lookup_word(token) is None:
                decoder.add_word(token, pronounce(token, self._dictionary), update=False)
                self._guessed.add(token)
        decoder.set_align_text(" ".join(tokens))
        # The front end adapts to what it has heard, so without this the order of clips changes the times.
        decoder.reinit_feat()
        decoder.start_utt()
        decoder.process_raw(as_pcm(samples), full_utt=True)
        decoder.end_utt()
        # Silence and noise are written `<sil>` and `[NOISE]`.
        words = [segment for segment in decoder.seg() or () if segment.word[0].isalpha()]
        if len(words) != len(tokens):
            return None
        first = np.array([word.start_frame for word in words])
        after = np.array([word.end_frame + 1 for word in words])
        log_scores = np.log([max(word.ascore, sys.float_info.min) for word in words]) * SCORE_SCALE
        fit = float(np.exp(min(0, log_scores.sum() / (after - first).sum())))
        scores = np.exp(np.minimum(0, log_scores / (after - first)))
        return Alignment(first * FRAME_SECONDS, after * FRAME_SECONDS, scores, fit)

    def _dictionary(self, token: str) -> str | None:
        """Earlier guesses are left out, so that no clip's result depends on another's."""
        return None if token in self._guessed else self._decoder.lookup_word(token)
