"""Which modalities and steps a row loses. Flags are [rows, M], and draws are uniform in [0, 1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from affectflow.training.batch import Flags, Rows

Draws = NDArray[np.float64]
Keys = NDArray[np.uint64]
Sampler = Callable[[Flags, np.random.Generator], Flags]
"""From the modalities that rows have to those that they show in one epoch."""


def hashed_keys(seed: int, ids: Sequence[str], names: Sequence[str]) -> Keys:
    """[ids, names]: random bits that depend on nothing else, so that every method meets the same ones."""
    digests = (blake2b(f"{seed}/{name}/{id_}".encode(), digest_size=8) for id_ in ids for name in names)
    return np.frombuffer(b"".join(d.digest() for d in digests), "<u8").reshape(len(ids), len(names))


def uniform(keys: Keys, counters: Rows | int = 0) -> Draws:
    """The draw with each number from each key, by SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = keys + np.atleast_1d(counters + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


def subsets(count: int) -> Flags:
    """[2^count - 1, count]: the non-empty subsets. Number k - 1 holds the bits of k, so the last is full."""
    return (np.arange(1, 2**count)[:, None] >> np.arange(count) & 1).astype(bool)


def subset_numbers(flags: Flags) -> Rows:
    """Each row's place in `subsets`, or -1 if it is empty."""
    return flags @ (1 << np.arange(flags.shape[1])) - 1


def choose_subsets(available: Flags, draws: Draws, losing: Sequence[int]) -> Flags:
    """For each row, a uniform choice among the non-empty subsets that are smaller by a number in `losing`.

    A row that has no such subset stays as it is.
    """
    options = subsets(available.shape[1])
    lost = available.sum(1)[:, None] - options.sum(1)
    allowed = (options <= available[:, None]).all(2) & np.isin(lost, losing)
    choice = (allowed.cumsum(1) > (draws * allowed.sum(1))[:, None]).argmax(1)
    return np.where(allowed.any(1, keepdims=True), options[choice], available)


def damaged_count(available: Flags, rate: float) -> int:
    """P2: how many rows lose something. A row with one modality cannot."""
    return min(round(rate * len(available)), int((available.sum(1) > 1).sum()))


def damage_rows(available: Flags, rate: float, draws: Draws, variant: Literal["single", "multiple"]) -> Flags:
    """P2: round(rate × rows) rows lose something, if so many have two modalities. Draws: [rows, 2]."""
    candidates = np.flatnonzero(available.sum(1) > 1)
    chosen = candidates[np.argsort(draws[candidates, 0])[: damaged_count(available, rate)]]
    shown = available.copy()
    losing = [1] if variant == "single" else range(1, available.shape[1])
    shown[chosen] = choose_subsets(available[chosen], draws[chosen, 1], losing)
    return shown


def drop_slots(available: Flags, chance: float, draws: Draws) -> Flags:
    """Protect one modality of each row and drop each other one by chance. Draws: [rows, M, 2]."""
    protected = np.where(available, draws[..., 0], -1).argmax(1)
    return available & ((draws[..., 1] >= chance) | (np.arange(available.shape[1]) == protected[:, None]))


def show_all(available: Flags, _: np.random.Generator) -> Flags:
    return available


@dataclass(frozen=True)
class Erasure:
    """P4: each step of a row and modality is erased with the given chance. Both fields are [rows, M]."""

    keys: Keys
    rates: Draws

    @classmethod
    def random(cls, shape: tuple[int, ...], generator: np.random.Generator) -> Erasure:
        """LNLN's training noise: a uniform rate per row and modality, and none for half of the rows."""
        rates = generator.random(shape) * (generator.random((shape[0], 1)) < 0.5)
        return cls(generator.integers(2**64, size=shape, dtype=np.uint64), rates)

    def erases(self, rows: Rows, modality: int, steps: Rows) -> Flags:
        return uniform(self.keys[rows, modality], steps) < self.rates[rows, modality]
