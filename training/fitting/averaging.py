"""A running average of a model's weights, which depends less on the last few batches than they do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

EARLY_STEPS = 9  # until it reaches back as far as asked, the average is of the last tenth of the steps


class Average:
    """With a `decay` of 0 it is the weights themselves, and costs nothing."""

    def __init__(self, model: nn.Module, decay: float, saved: dict[str, Any] | None = None) -> None:
        self._decay = decay
        self._weights = [each.data for each in model.parameters() if decay and each.requires_grad]
        self.state = saved or {"steps": 0, "weights": [each.clone() for each in self._weights]}
        self.state["weights"] = [
            a.to(w.device) for a, w in zip(self.state["weights"], self._weights, strict=True)
        ]

    def update(self) -> None:
        self.state["steps"] += 1
        share = max(1 - self._decay, EARLY_STEPS / (self.state["steps"] + EARLY_STEPS))
        for average, weights in zip(self.state["weights"], self._weights, strict=True):
            average.lerp_(weights, share)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Within, the model has the average as its weights."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for average, weights in zip(self.state["weights"], self._weights, strict=True):
            own = torch.clone(weights)
            weights.copy_(average)
            average.copy_(own)
