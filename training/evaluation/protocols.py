"""The missing-modality protocols P1 to P4, as conditions on the rows of one split."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from affectflow.records import Modality
from affectflow.training.batch import Flags
from affectflow.training.evaluation.conditions import LETTERS
from affectflow.training.evaluation.rates import condition_name, slot_chance
from affectflow.training.masks import Erasure, damage_rows, drop_slots, hashed_keys, subsets, uniform


@dataclass(frozen=True)
class Condition:
    name: str
    protocol: str
    rate: float | None
    keep: Flags
    """[rows, M]: false for what the protocol removes."""
    erasure: Erasure | None = None

    def realised_rate(self, available: Flags) -> float:
        """The share removed, beyond what was absent anyway: of rows in P2, else of modality slots."""
        removed = (available & ~self.keep)[:, available.any(0)]
        return float((removed.any(1) if self.protocol.startswith("P2") else removed).mean())


def fixed_conditions(
    modalities: Sequence[Modality], rows: int, absent: Collection[Modality] = ()
) -> list[Condition]:
    """P1: the complete condition, then every smaller one, each named by what is present."""
    conditions = []
    for subset in subsets(len(modalities)):
        kept = {modality for modality, is_kept in zip(modalities, subset, strict=True) if is_kept}
        if kept.isdisjoint(absent):
            name = "".join(letter for modality, letter in LETTERS.items() if modality in kept)
            conditions.append(Condition(name, "P1", None, np.tile(subset, (rows, 1))))
    return sorted(conditions, key=lambda c: (-len(c.name), ["avt".index(letter) for letter in c.name]))


class RandomProtocols:
    """P2 to P4. A row's draws depend on the seed and its id alone, and serve every rate."""

    def __init__(
        self, seed: int, ids: Sequence[str], modalities: Sequence[Modality], available: Flags
    ) -> None:
        self._available = available
        self._row_draws = uniform(hashed_keys(seed, ids, ["row"]), np.arange(2))
        slot_keys = hashed_keys(seed, ids, [f"slot-{modality}" for modality in modalities])
        self._slot_draws = uniform(slot_keys[..., None], np.arange(2))
        self._step_keys = hashed_keys(seed, ids, modalities)

    def condition(self, protocol: str, rate: float) -> Condition:
        available, erasure = self._available, None
        if protocol == "P4":
            shown, erasure = available, Erasure(self._step_keys, np.full(available.shape, rate))
        elif protocol == "P3":
            shown = drop_slots(available, slot_chance(available, rate), self._slot_draws)
        else:
            shown = damage_rows(
                available, rate, self._row_draws, "single" if protocol == "P2-single" else "multiple"
            )
        untouched = (shown == available).all(1, keepdims=True)
        return Condition(condition_name(protocol, rate), protocol, rate, shown | untouched, erasure)
