"""The `hmm` aligner."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affectflow.features.timing.aligner import Aligner, Alignment
from affectflow.features.timing.hmm.graph import NO_WORD, Graph
from affectflow.features.timing.hmm.model import AcousticModel, Floats, read_dictionary
from affectflow.features.timing.hmm.pronunciation import pronounce
from affectflow.features.timing.spoken import spoken_tokens, without_accents

FRAME_SECONDS = 0.01
BLOCK_FRAMES = 256  # scored at once, within the processor's cache
COST_SCALE = 3.5  # nats a frame that divide a score by e; a well-fitting word's is then about 0.6


class HmmAligner(Aligner):
    name = "hmm"
    libraries = ("pocketsphinx", "numba", "av", "num2words")
    memory_gb = 1.5
    batch_size = 64
    least_fit = 0.35

    def __init__(self, options: Any) -> None:
        from threadpoolctl import ThreadpoolController

        super().__init__(options)
        self._threads = ThreadpoolController()
        folder = Path(str(files("pocketsphinx"))) / "model" / "en-us"
        self._model = AcousticModel(folder / "en-us")
        self._dictionary = read_dictionary(folder / "cmudict-en-us.dict")

    def tokens(self, word: str) -> list[str]:
        tokens = [without_accents(token).strip("'") for token in spoken_tokens(word)]
        return [token for token in tokens if token]

    def align(self, samples: NDArray[np.float32], tokens: Sequence[str]) -> Alignment | None:
        # On products this small, BLAS's threads mostly wait for each other, and on a busy machine for long.
        with self._threads.limit(limits=1, user_api="blas"):
            return self._align(samples, tokens)

    def _align(self, samples: NDArray[np.float32], tokens: Sequence[str]) -> Alignment | None:
        from affectflow.features.timing.hmm.cepstra import features
        from affectflow.features.timing.hmm.search import best_path

        known = self._dictionary
        graph = Graph(self._model, [known.get(token) or [pronounce(token, known)] for token in tokens])
        heard = features(samples)
        sounds = {sound: row for row, sound in enumerate(sorted(set(graph.sounds)))}
        rows = np.array([sounds[sound] for sound in graph.sounds])
        blocks = np.array_split(heard, -(-heard.shape[2] // BLOCK_FRAMES), axis=2)

        def costs_of(block: int) -> Floats:
            return self._model.costs(blocks[block], list(sounds))

        found = best_path(graph.sources, graph.ends, rows, costs_of, len(blocks))
        if found is None:
            return None
        path, costs = found
        words = np.array(graph.words)[path]
        spoken = np.flatnonzero(words != NO_WORD)
        _, firsts, lengths = np.unique(words[spoken], return_index=True, return_counts=True)
        start = spoken[firsts].astype(np.float64)
        scores = _score(np.add.reduceat(costs[spoken], firsts) / lengths)
        fit = float(_score(costs[spoken].mean()))
        return Alignment(start * FRAME_SECONDS, (start + lengths) * FRAME_SECONDS, scores, fit)


def _score(cost: Any) -> NDArray[np.float64]:
    return np.exp(-np.maximum(0, cost) / COST_SCALE, dtype=np.float64)
