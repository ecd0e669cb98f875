"""How much damage a missing rate does, and which rates do the same. Flags are [rows, M]."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Rated = tuple[str, float]
"""A protocol and a rate."""


def condition_name(protocol: str, rate: float) -> str:
    return f"{protocol}@{rate:g}"


def parse_condition(name: str) -> Rated:
    protocol, _, rate = name.partition("@")
    return protocol, float(rate)


def damaged_count(available: NDArray[np.bool_], rate: float) -> int:
    """P2: how many rows lose something. A row with one modality cannot."""
    return min(round(rate * len(available)), int((available.sum(1) > 1).sum()))


def slot_chance(available: NDArray[np.bool_], rate: float) -> float:
    """P3: one modality of a row is protected, so the others must go more often to reach the rate."""
    count = int(available.any(0).sum())
    return min(1.0, rate * count / (count - 1)) if (available.sum(1) > 1).any() else 0.0


def repeats(conditions: Iterable[Rated], folds: Sequence[NDArray[np.bool_]]) -> dict[Rated, Rated]:
    """Each condition that has the masks of an earlier one of its protocol in every fold, with that one."""
    firsts: dict[tuple[str | float, ...], Rated] = {}
    found = {}
    for protocol, rate in conditions:
        measure = slot_chance if protocol == "P3" else damaged_count
        damage = [rate] if protocol == "P4" else [measure(available, rate) for available in folds]
        if (first := firsts.setdefault((protocol, *damage), (protocol, rate))) != (protocol, rate):
            found[protocol, rate] = first
    return found
