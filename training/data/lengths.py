"""Grouping rows by length, so that little is spent on padding and memory stays bounded."""

import numpy as np
import torch

from affectflow.training.batch import Rows

SIMILAR_SHARE = 0.6  # of a group's longest row, that its other rows reach
CHEAP_PADDING = 192  # steps; another call costs more than computing so many in vain


def within_budget(lengths: Rows, budget: int) -> list[Rows]:
    """Positions in as few groups as fit the budget once padded, longest rows first."""
    order = np.argsort(-lengths, kind="stable")
    groups = []
    while len(order):
        size = max(1, budget // max(1, lengths[order[0]]))
        groups.append(np.sort(order[:size]))
        order = order[size:]
    return groups


def similar_lengths(lengths: Rows, device: torch.device) -> list[Rows]:
    """The positions of the non-empty rows, in groups of similar length."""
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    groups = []
    while len(order):
        remaining = lengths[order]
        # A GPU is limited by the number of calls and not by padding.
        together = device.type != "cpu" or (remaining[0] - remaining).sum() <= CHEAP_PADDING
        size = len(order) if together else np.count_nonzero(remaining >= SIMILAR_SHARE * remaining[0])
        groups.append(order[:size])
        order = order[size:]
    return groups
