"""The likeliest of all paths through a graph's states (Viterbi).

A beam would be quicker on clips of many minutes, but loses the path over speech that the transcript lacks.
"""

from collections.abc import Callable
from itertools import chain

import numpy as np
from numba import njit
from numpy.typing import NDArray

from affectflow.features.timing.hmm.graph import Exits
from affectflow.features.timing.hmm.model import Singles

Positions = NDArray[np.integer]
LogLikelihoods = NDArray[np.float64]


def best_path(
    sources: list[Exits], ends: Exits, rows: Positions, costs_of: Callable[[int], Singles], blocks: int
) -> tuple[Positions, Singles, float] | None:
    """Each frame's state, its cost there, and the path's log likelihood. None if no path reaches an end.

    No state has a later one among its `sources`. `costs_of` gives the costs in nats of one block of
    frames, as [frames, senones], and `rows` each state's senone in them.
    """
    origins, chances = (np.array(part) for part in zip(*chain.from_iterable(sources), strict=True))
    firsts = np.cumsum([0, *map(len, sources)])
    targets = np.repeat(np.arange(len(sources)), np.diff(firsts))
    earliest = np.minimum.accumulate([min(ways, default=(0, 0))[0] for ways in sources[::-1]])[::-1].tolist()

    def advance(block: int, scores: NDArray[np.floating], low: int, high: int, depth: int) -> LogLikelihoods:
        """The scores of states `low` to `high`. Row k % `depth` has them after k frames of the block."""
        ways = (origins >= low) & (targets <= high)
        table = np.empty((depth, high + 1 - low))
        table[0] = scores[low : high + 1]
        # With unsigned indices, Numba need not check for negative ones.
        senones = rows[low : high + 1].astype(np.uint32)
        left, entered = (np.array([origins[ways], targets[ways]]) - low).astype(np.uint32)
        _advance(costs_of(block), senones, left, entered, chances[ways].astype(np.float32), table)
        return table

    # Only the scores between blocks are kept, since a long clip's for every frame would not fit in memory.
    scores = np.where(np.arange(len(sources)), -np.inf, 0)
    kept = []
    for block in range(blocks):
        kept.append(scores.astype(np.float32))
        scores = advance(block, scores, 0, len(sources) - 1, 2)[len(costs_of(block)) % 2]
    score, state = max((scores[state] + chance, state) for state, chance in ends)
    if score == -np.inf:
        return None

    # Each block is searched again, among the few states that can reach the one that it ends in.
    path, paid = [], []
    for block in reversed(range(blocks)):
        costs, low = costs_of(block), state
        for _ in range(len(costs)):
            low = earliest[low]
        table = advance(block, kept.pop(), low, state, len(costs) + 1)
        states, state = _trace(table, low, state, firsts, origins, chances)
        path.append(states)
        paid.append(costs[np.arange(len(costs)), rows[states]])
    return np.concatenate(path[::-1]), np.concatenate(paid[::-1]), float(score)


@njit(cache=True)
def _trace(
    table: LogLikelihoods,
    low: int,
    state: int,
    firsts: Positions,
    origins: Positions,
    chances: LogLikelihoods,
) -> tuple[Positions, int]:
    """A block's states, back from its last one, and the state before the block."""
    states = np.empty(len(table) - 1, np.int64)
    for frame in range(len(states) - 1, -1, -1):
        states[frame], best = state, -np.inf
        for way in range(firsts[state], firsts[state + 1]):
            score = table[frame, origins[way] - low] + chances[way]
            if score > best:
                best, state = score, origins[way]
    return states, state


@njit(cache=True)
def _advance(
    costs: Singles,
    rows: Positions,
    origins: Positions,
    targets: Positions,
    chances: Singles,
    table: LogLikelihoods,
) -> None:
    for frame in range(len(costs)):
        before, after, heard = table[frame % len(table)], table[(frame + 1) % len(table)], costs[frame]
        for state in range(len(after)):
            after[state] = -np.inf
        for way in range(len(chances)):
            after[targets[way]] = max(after[targets[way]], before[origins[way]] + chances[way])
        for state in range(len(after)):
            after[state] -= heard[rows[state]]
