"""How the large layers are computed. Losses, recurrences and small heads stay in plain float32."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import torch

from affectflow.device import fast_float32

_REDUCED: ContextVar[bool] = ContextVar("reduced", default=False)


@contextmanager
def reduced_precision(enabled: bool) -> Iterator[None]:
    """Within this block, `large_layers` computes in bfloat16."""
    token = _REDUCED.set(enabled)
    try:
        yield
    finally:
        _REDUCED.reset(token)


def large_layers(device: torch.device) -> AbstractContextManager[Any]:
    """Wraps the costly part of a module, which casts its result back to float32."""
    if _REDUCED.get():
        return torch.autocast(device.type, torch.bfloat16)
    return fast_float32(device)
