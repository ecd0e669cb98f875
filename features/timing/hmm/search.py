"""The likeliest of all paths through a graph's states (Viterbi).

A beam would be quicker on clips of many minutes, but loses the path over speech that the transcript lacks.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import chain

import numpy as np
from numba import njit
from numpy.typing import NDArray

from affectflow.features.timing.hmm.graph import Exits
from affectflow.features.timing.hmm.model import Floats

KEPT_BLOCKS = 32  # of costs; a longer clip's earlier ones are computed again on the way back

Indices = NDArray[np.int64]


def best_path(
    sources: list[Exits], ends: Exits, rows: Indices, block_costs: Callable[[int], Floats], blocks: int
) -> tuple[Indices, Floats] | None:
    """Each frame's state, and its cost there. None if no path reaches an end.

    No state has a later one among its `sources`. `block_costs` gives the costs in nats of one block of
    frames, as [frames, senones], and `rows` each state's senone in them.
    """
    offsets = np.cumsum([0, *map(len, sources)])
    before, chances = (np.array(part) for part in zip(*chain.from_iterable(sources), strict=True))
    earliest = [min(ways, default=(0, 0))[0] for ways in sources]
    earliest = np.minimum.accumulate(earliest[::-1])[::-1].tolist()
    costs_of = lru_cache(KEPT_BLOCKS)(block_costs)

    # Only the scores between blocks are kept, since all choices of a long clip would not fit in memory.
    scores = np.full(len(sources), -np.inf)
    scores[0] = 0
    kept = []
    for block in range(blocks):
        kept.append(scores.astype(np.float32))
        _advance(
            costs_of(block), rows, offsets, before, chances, scores, 0, np.empty((1, len(scores)), np.int64)
        )
    score, state = max((scores[state] + chance, state) for state, chance in ends)
    if score == -np.inf:
        return None

    # Each block is searched again, among the few states that can reach the one that it ends in.
    path, paid = [], []
    for block in reversed(range(blocks)):
        costs, low = costs_of(block), state
        for _ in range(len(costs)):
            low = earliest[low]
        came_from = np.empty((len(costs), state + 1 - low), np.int64)
        _advance(costs, rows, offsets, before, chances, kept.pop().astype(np.float64), low, came_from)
        states = np.empty(len(costs), np.int64)
        for frame in reversed(range(len(costs))):
            states[frame], state = state, came_from.item(frame, state - low)
        path.append(states)
        paid.append(costs[np.arange(len(costs)), rows[states]])
    return np.concatenate(path[::-1]), np.concatenate(paid[::-1])


@njit(cache=True)
def _advance(
    costs: Floats,
    rows: Indices,
    offsets: Indices,
    before: Indices,
    chances: NDArray[np.float64],
    scores: NDArray[np.float64],
    low: int,
    came_from: Indices,
) -> None:
    """Update `scores` of the states from `low` on. `came_from` is [frames or 1, those states]."""
    for frame in range(len(costs)):
        choices, heard = came_from[frame % len(came_from)], costs[frame]
        # Backwards, so that each state reads its sources' scores of the frame before.
        for state in range(low + len(choices) - 1, low - 1, -1):
            best, source = -np.inf, 0
            for way in range(offsets[state], offsets[state + 1]):
                score = scores[before[way]] + chances[way]
                if score > best:
                    best, source = score, before[way]
            scores[state], choices[state - low] = best - heard[rows[state]], source
