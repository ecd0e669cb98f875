"""How the large layers are computed. Losses, recurrences and small heads stay in plain float32."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

ONEDNN_ABOVE = 50_000_000  # multiplications; a smaller product does not repay oneDNN's set-up

_REDUCED: ContextVar[bool] = ContextVar("reduced", default=False)


@contextmanager
def reduced_precision(enabled: bool) -> Iterator[None]:
    """Within this block, `large_layers` computes in bfloat16."""
    token = _REDUCED.set(enabled)
    try:
        yield
    finally:
        _REDUCED.reset(token)


class _OneDnnLinear(TorchFunctionMode):
    """Gives large float32 linear layers to oneDNN, which on AMD CPUs is twice as fast as MKL."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if (
            func is torch.nn.functional.linear
            and not kwargs
            and args[0].numel() * len(args[1]) > ONEDNN_ABOVE
        ):
            return func(args[0].to_mkldnn(), *args[1:]).to_dense()
        return func(*args, **kwargs or {})


def large_layers(device: torch.device) -> AbstractContextManager[Any]:
    """Wraps the costly part of a module, which casts its result back to float32."""
    if _REDUCED.get():
        return torch.autocast(device.type, torch.bfloat16)
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return _OneDnnLinear() if device.type == "cpu" and has_both else nullcontext()
