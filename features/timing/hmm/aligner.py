"""The `hmm` aligner."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from affectflow.features.pooling.windows import Times
from affectflow.features.timing.aligner import Aligner, Alignment
from affectflow.features.timing.hmm.graph import NO_WORD, SILENCE, Graph
from affectflow.features.timing.hmm.model import STATES, AcousticModel, Singles, read_dictionary
from affectflow.features.timing.hmm.pronunciation import pronounce
from affectflow.features.timing.spoken import spoken_tokens, without_accents

FRAME_SECONDS = 0.01
BLOCK_FRAMES = 256  # scored at once, within the processor's cache
KEPT_BLOCKS = 32  # of costs; a longer clip's earlier ones are computed again on the way back
# Breaths, clicks and quiet come in any order, so a pause takes the best state of these, at a cost in nats.
# The last is spoken noise.
PAUSE_PHONES = {SILENCE: 0.0, "+NSN+": 1.0, "+SPN+": 1.0}
PAUSE, HESITATION, VOICELESS = range(3)  # the kinds of pause, in the order of their costs
EDGE_FRAMES = 15  # on each side of a word, in which a pause may not hold spoken noise
HESITATION_COST = 3.0  # nats a frame, at most, for a pause that may hold speech which the transcript omits
COST_SCALE = 3.5  # nats a frame that divide a score by e; a well-matched word's is then about 0.6

Found = tuple[NDArray[np.integer], Singles, float]


class HmmAligner(Aligner):
    name = "hmm"
    version = 1
    libraries = ("pocketsphinx", "av", "num2words")
    memory_gb = 1.5
    batch_size = 64
    least_score = 0.35

    def __init__(self, options: Any) -> None:
        from threadpoolctl import ThreadpoolController

        super().__init__(options)
        self._threads = ThreadpoolController()
        folder = Path(str(files("pocketsphinx"))) / "model" / "en-us"
        self._model = AcousticModel(folder / "en-us")
        self._dictionary = read_dictionary(folder / "cmudict-en-us.dict")
        phones = [self._model.phones[name] for name in PAUSE_PHONES]
        self._pause_sounds = [(phone, phone * STATES + state) for phone in phones for state in range(STATES)]
        self._pause_costs = np.repeat(np.array([*PAUSE_PHONES.values()], np.float32), STATES)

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
        sounds = {sound: row for row, sound in enumerate(sorted({*graph.sounds, *self._pause_sounds}))}
        rows, words = np.array([sounds[sound] for sound in graph.sounds]), np.array(graph.words)
        blocks = np.array_split(heard, -(-heard.shape[2] // BLOCK_FRAMES), axis=2)

        @lru_cache(KEPT_BLOCKS)
        def costs_of(block: int) -> Singles:
            """The sounds' costs, then those of a pause, a hesitation and a pause that holds no voice."""
            costs = self._model.costs(blocks[block], list(sounds))
            pauses = costs[:, [sounds[sound] for sound in self._pause_sounds]] + self._pause_costs
            pause, voiceless = pauses.min(axis=1), pauses[:, :-STATES].min(axis=1)
            return np.column_stack([costs, pause, np.minimum(pause, HESITATION_COST), voiceless])

        def search(pause: int, costs: Callable[[int], Singles]) -> Found | None:
            senones = np.where(words == NO_WORD, len(sounds) + pause, rows)
            return best_path(graph.sources, graph.ends, senones, costs, len(blocks))

        # Allowing for hesitations mends some words and loses others, so it only says which are in doubt.
        found, rival = search(PAUSE, costs_of), search(HESITATION, costs_of)
        if found is None or rival is None:
            return None
        path, costs, likelihood = found
        spoken = words[path] != NO_WORD
        owners = words[path][spoken]
        scores = _score(np.bincount(owners, costs[spoken]) / np.bincount(owners))
        overall = float(_score(costs[spoken].mean()))

        # Spoken noise matches vowels, so a pause may have taken a word's start or end. This gives it back.
        near_word = sliding_window_view(np.pad(spoken, EDGE_FRAMES), 2 * EDGE_FRAMES + 1).any(axis=1)
        near = np.array_split(near_word, len(blocks))

        @lru_cache(1)
        def edge_costs_of(block: int) -> Singles:
            costs = costs_of(block).copy()
            costs[~near[block], len(sounds) + VOICELESS] = costs[~near[block], len(sounds) + PAUSE]
            return costs

        edged = search(VOICELESS, edge_costs_of) or found
        return Alignment(*_times(words[edged[0]]), scores, overall, likelihood, _times(words[rival[0]]))


def _times(words: NDArray[np.int64]) -> tuple[Times, Times]:
    """Each word's start and end, from each frame's word."""
    spoken = np.flatnonzero(words != NO_WORD)
    _, firsts, lengths = np.unique(words[spoken], return_index=True, return_counts=True)
    start = spoken[firsts].astype(np.float64)
    return start * FRAME_SECONDS, (start + lengths) * FRAME_SECONDS


def _score(cost: Any) -> NDArray[np.float64]:
    return np.exp(-np.maximum(0, cost) / COST_SCALE, dtype=np.float64)
