"""bfloat16 for the large layers only. Losses, recurrences and small heads gain nothing from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_REDUCED: ContextVar[bool] = ContextVar("reduced", default=False)


@contextmanager
def reduced_precision(enabled: bool) -> Iterator[None]:
    """Within this block, `large_layers` computes in bfloat16."""
    token = _REDUCED.set(enabled)
    try:
        yield
    finally:
        _REDUCED.reset(token)


def large_layers(device: torch.device) -> torch.autocast:
    """Wraps the costly part of a module, which casts its result back to float32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=_REDUCED.get())
