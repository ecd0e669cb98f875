"""How the large layers are computed. Losses, recurrences and small heads stay in plain float32."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import torch

from affectflow.device import fast_float32

COUNTS_PER_DOUBLING = 8  # of steps, that `round_count` leaves
SMALLEST_ROUNDING = 32  # steps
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


def round_count(steps: torch.Tensor) -> torch.Tensor:
    """Packed steps [N, D], followed by enough zero ones to make N one of a few sizes.

    A CPU compiles a bfloat16 layer anew for each N, which takes longer than running a narrow one.
    """
    if not (_REDUCED.get() and steps.is_cpu):
        return steps
    unit = max(SMALLEST_ROUNDING, 2 ** len(steps).bit_length() // (2 * COUNTS_PER_DOUBLING))
    return torch.nn.functional.pad(steps, (0, 0, 0, -len(steps) % unit))
