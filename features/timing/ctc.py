"""Forced alignment with a wav2vec2-style model that spells its output in characters."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError
from affectflow.features.model_extractor import ModelExtractor, ModelOptions
from affectflow.features.timing.aligner import Aligner, Alignment
from affectflow.features.timing.spoken import DIGITS, spoken_tokens, without_accents
from affectflow.words import is_unspaced

# The model fires once inside each sound, so a word's raw span starts late and ends early.
LATE_START_SECONDS = 0.055
EARLY_END_SECONDS = 0.025
MAX_TRELLIS_CELLS = 1_000_000_000  # one byte each


class CtcAligner(Aligner, ModelExtractor):
    name = "ctc"
    version = 1
    libraries = ("transformers", "av", "num2words")
    memory_gb = 2.5
    least_score = 0.3

    class Options(ModelOptions):
        model: str = "facebook/wav2vec2-base-960h"
        language: str = "en"
        """In which numbers are spoken."""

    def __init__(self, options: Options) -> None:
        from num2words import CONVERTER_CLASSES
        from transformers import AutoModelForCTC

        from affectflow.features.audio.waveform_model import WaveformModel

        super().__init__(options)
        if options.language not in (languages := [*CONVERTER_CLASSES, *DIGITS]):
            raise AffectflowError(f"timing.language is one of {', '.join(languages)}.")
        pretrained = options.pretrained
        tokenizer = pretrained.load_tokenizer()
        vocabulary = tokenizer.get_vocab()
        self._blank: int = tokenizer.pad_token_id
        self._space: int | None = vocabulary.get("|")
        self._letters = {piece.lower(): id_ for piece, id_ in vocabulary.items() if len(piece) == 1}
        self._model = WaveformModel(pretrained, AutoModelForCTC, reduced_precision=True)

    def tokens(self, word: str) -> list[str]:
        tokens = [self._spelt(token) for token in spoken_tokens(word, self.options.language)]
        return [token for token in tokens if token]

    def _spelt(self, token: str) -> str:
        letters = "".join(letter if letter in self._letters else without_accents(letter) for letter in token)
        return "".join(letter for letter in letters if letter in self._letters)

    def align(self, samples: NDArray[np.float32], tokens: Sequence[str]) -> Alignment | None:
        labels: list[int] = []
        first, last = [], []
        for before, token in pairwise(["", *tokens]):
            # A model of a script that has no spaces writes none.
            if before and self._space is not None and not (is_unspaced(before[-1]) and is_unspaced(token[0])):
                labels.append(self._space)
            first.append(len(labels))
            labels += [self._letters[letter] for letter in token]
            last.append(len(labels) - 1)
        log_probs, frame_start, frame_end = self._model.run(
            samples, lambda output: output.logits[0].float().log_softmax(-1)
        )
        path = best_path(log_probs, np.array(labels), self._blank)
        if path is None:
            return None
        # Label k is state 2k + 1 of the path, which never goes back.
        states = 2 * np.arange(len(labels)) + 1
        enters, leaves = np.searchsorted(path, states), np.searchsorted(path, states, "right") - 1
        chances = np.exp(log_probs[enters, labels].astype(np.float64))
        scores = np.array([chances[a : b + 1].mean() for a, b in zip(first, last, strict=True)])
        start = np.maximum(frame_start[enters[first]] - LATE_START_SECONDS, 0)
        end = frame_end[leaves[last]] + EARLY_END_SECONDS
        middle = (end[:-1] + start[1:]) / 2
        end[:-1], start[1:] = np.minimum(end[:-1], middle), np.maximum(start[1:], middle)
        written = np.where(path % 2, np.array([*labels, 0])[path // 2], self._blank)
        likelihood = float(log_probs[np.arange(len(path)), written].sum())
        return Alignment(start, end, scores, float(scores.mean()), likelihood)


class BackupAligner(CtcAligner):
    """Behind `hmm` it hears a second or two at a time, on which threads mostly wait for each other."""

    version = 1
    batch_size = 64

    def align(self, samples: NDArray[np.float32], tokens: Sequence[str]) -> Alignment | None:
        import torch

        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return super().align(samples, tokens)
        finally:
            torch.set_num_threads(threads)


def best_path(
    log_probs: NDArray[np.float32], labels: NDArray[np.int64], blank: int
) -> NDArray[np.int64] | None:
    """Viterbi through `log_probs` [T, V]. Gives each frame's state, where even states are blanks."""
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    if not 0 < len(log_probs) * len(states) <= MAX_TRELLIS_CELLS:
        return None
    # The blank between two labels may be skipped unless they are the same.
    skip_cost = np.where(states[2:] != states[:-2], 0, -np.inf)
    steps = np.zeros((len(log_probs), len(states)), np.int8)
    ways = np.full((3, len(states)), -np.inf)
    best = np.full(len(states), -np.inf)
    best[:2] = log_probs[0, states[:2]]
    for frame in range(1, len(log_probs)):
        ways[0], ways[1, 1:], ways[2, 2:] = best, best[:-1], best[:-2] + skip_cost
        steps[frame] = ways.argmax(axis=0)
        best = ways.max(axis=0) + log_probs[frame, states]
    state = len(states) - 2 + int(best[-2:].argmax())
    if best[state] == -np.inf:
        return None
    path = np.empty(len(log_probs), np.int64)
    for frame in reversed(range(len(log_probs))):
        path[frame] = state
        state -= int(steps[frame, state])
    return path
