"""How much damage a missing rate does, and which rates do the same. Flags are [rows, M]."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from affectflow.training.evaluation.conditions import Condition


def damaged_count(available: NDArray[np.bool_], rate: float) -> int:
    """P2: how many rows lose something. A row with one modality cannot."""
    return min(round(rate * len(available)), int((available.sum(1) > 1).sum()))


def slot_chance(available: NDArray[np.bool_], rate: float) -> float:
    """P3: one modality of a row is protected, so the others must go more often to reach the rate."""
    count = int(available.any(0).sum())
    return min(1.0, rate * count / (count - 1)) if (available.sum(1) > 1).any() else 0.0


def repeats(
    conditions: Iterable[Condition], folds: Sequence[NDArray[np.bool_]]
) -> dict[Condition, Condition]:
    """Each that has the masks of an earlier one of its protocol in every fold, with that one."""
    firsts: dict[tuple[str | float, ...], Condition] = {}
    found = {}
    for condition in conditions:
        protocol, rate = condition.protocol, condition.rate or 0.0
        measure = slot_chance if protocol == "P3" else damaged_count
        damage = [rate] if protocol == "P4" else [measure(available, rate) for available in folds]
        if (first := firsts.setdefault((protocol, *damage), condition)) != condition:
            found[condition] = first
    return found
