"""The missing-modality protocols P1 to P4, as masks on the rows of one part."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from affectflow.records import Modality
from affectflow.training.batch import Flags
from affectflow.training.evaluation.conditions import LETTERS, Condition
from affectflow.training.masks import Erasure, damage_rows, damaged_count, drop_slots, hashed_keys, uniform


@dataclass(frozen=True)
class Damage:
    """What a condition does to some rows."""

    keep: Flags
    """[rows, M]: false for what the protocol removes."""
    erasure: Erasure | None = None


class Protocols:
    """A row's draws depend on the seed and its id alone, and serve every rate."""

    def __init__(
        self, seed: int, ids: Sequence[str], modalities: Sequence[Modality], available: Flags
    ) -> None:
        self._modalities, self._available = modalities, available
        self._row_draws = uniform(hashed_keys(seed, ids, ["row"]), np.arange(2))
        slot_keys = hashed_keys(seed, ids, [f"slot-{modality}" for modality in modalities])
        self._slot_draws = uniform(slot_keys[..., None], np.arange(2))
        self._step_keys = hashed_keys(seed, ids, modalities)

    def damage(self, condition: Condition) -> Damage:
        available, protocol, rate = self._available, condition.protocol, condition.rate
        if rate is None:
            kept = [LETTERS[modality] in condition.name for modality in self._modalities]
            return Damage(np.tile(kept, (len(available), 1)))
        if protocol == "P4":
            erasure = Erasure(self._step_keys, np.full(available.shape, rate)) if rate else None
            return Damage(np.ones_like(available), erasure)
        if protocol == "P3":
            shown = drop_slots(available, slot_chance(available, rate), self._slot_draws)
        else:
            shown = damage_rows(
                available, rate, self._row_draws, "single" if protocol == "P2-single" else "multiple"
            )
        return Damage(shown | (shown == available).all(1, keepdims=True))

    def removed_share(self, condition: Condition) -> float:
        """Beyond what was absent anyway: of rows in P2, else of modality slots."""
        removed = (self._available & ~self.damage(condition).keep)[:, self._available.any(0)]
        return float((removed.any(1) if condition.protocol.startswith("P2") else removed).mean())


def slot_chance(available: Flags, rate: float) -> float:
    """P3: one modality of a row is protected, so the others must go more often to reach the rate."""
    count = int(available.any(0).sum())
    return min(1.0, rate * count / (count - 1)) if (available.sum(1) > 1).any() else 0.0


def repeats(conditions: Iterable[Condition], folds: Sequence[Flags]) -> dict[Condition, Condition]:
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
