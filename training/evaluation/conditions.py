"""A condition: one way in which rows lose input, such as `at` or `P3@0.2`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from affectflow.records import Modality

FIXED = "P1"
LETTERS: dict[Modality, str] = {"audio": "a", "vision": "v", "text": "t"}
FIXED_ORDER = ("avt", "av", "at", "vt", "a", "v", "t")


@dataclass(frozen=True)
class Condition:
    name: str
    """In P1 the letters of what is present, and otherwise the protocol and its rate."""
    protocol: str = FIXED
    rate: float | None = None

    @classmethod
    def rated(cls, protocol: str, rate: float) -> Self:
        return cls(f"{protocol}@{rate:g}", protocol, rate)

    @classmethod
    def parse(cls, name: str) -> Self:
        protocol, _, rate = name.partition("@")
        return cls.rated(protocol, float(rate)) if rate else cls(name)

    @property
    def order(self) -> tuple[str, float]:
        """A sort key: by protocol, then from the least damage to the most."""
        return self.protocol, FIXED_ORDER.index(self.name) if self.rate is None else self.rate


def fixed_conditions(modalities: Collection[Modality]) -> list[Condition]:
    """P1: the complete condition, then every smaller one."""
    letters = {LETTERS[modality] for modality in modalities}
    return [Condition(name) for name in FIXED_ORDER if letters >= set(name)]
