"""The likeliest path through a graph's states (Viterbi), in time and memory that are linear in the clip."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
from numba import njit
from numpy.typing import NDArray

from affectflow.features.timing.hmm.graph import Exits
from affectflow.features.timing.hmm.model import Floats

BAND = 2048  # states around the best one that are searched: some eighty words, and so all of most clips
# Nats per state in favour of the later of two, when the band is placed. Where speech fits the model
# badly, lingering in one state scores better for a while than the right path, which would leave the band.
PROGRESS = 1.0
COST_STEP = 0.5  # nats; each frame's cost is remembered as a signed byte that counts these

Indices = NDArray[np.int64]


def best_path(
    sources: list[Exits], ends: Exits, rows: Indices, blocks: Iterable[Floats], frames: int
) -> tuple[Indices, Floats] | None:
    """Each frame's state, and its cost there. None if no path reaches an end.

    `blocks` holds the costs in nats, as [frames, senones] in pieces, and `rows` each state's senone in them.
    """
    offsets = np.cumsum([0, *map(len, sources)])
    before, chances = (np.array(part) for part in zip(*chain.from_iterable(sources), strict=True))
    scores = np.full((2, len(sources)), -np.inf)
    scores[1, 0] = 0
    lows = np.zeros(frames + 1, np.int64)
    choices, paid = np.zeros((2, frames, min(BAND, len(sources))), np.int8)
    done = 0
    for costs in blocks:
        _advance(done, costs, rows, offsets, before, chances, scores, lows, choices, paid)
        done += len(costs)

    score, state = max((scores[(frames - 1) % 2, state] + chance, state) for state, chance in ends)
    if score == -np.inf:
        return None
    path = np.empty(frames, np.int64)
    for frame in reversed(range(frames)):
        path[frame] = state
        state = before.item(offsets.item(state) + choices.item(frame, state - lows.item(frame)))
    return path, paid[np.arange(frames), path - lows[:-1]] * np.float32(COST_STEP)


@njit(cache=True)
def _advance(
    first: int,
    costs: Floats,
    rows: Indices,
    offsets: Indices,
    before: Indices,
    chances: NDArray[np.float64],
    scores: NDArray[np.float64],
    lows: Indices,
    choices: NDArray[np.int8],
    paid: NDArray[np.int8],
) -> None:
    """`scores` holds those of even and of odd frames. A frame's band starts at its state in `lows`."""
    width = choices.shape[1]
    for frame in range(first, first + len(costs)):
        now, low = frame % 2, lows[frame]
        for state in range(lows[max(frame - 2, 0)], low):
            scores[now, state] = -np.inf
        top, leader = -np.inf, low
        for state in range(low, low + width):
            best, choice = -np.inf, 0
            for way in range(offsets[state], offsets[state + 1]):
                score = scores[1 - now, before[way]] + chances[way]
                if score > best:
                    best, choice = score, way - offsets[state]
            cost = costs[frame - first, rows[state]]
            scores[now, state] = best - cost
            choices[frame, state - low] = choice
            paid[frame, state - low] = np.rint(cost / COST_STEP)
            if best + PROGRESS * state > top:
                top, leader = best + PROGRESS * state, state
        lows[frame + 1] = min(max(low, leader - width // 2), len(rows) - width)
