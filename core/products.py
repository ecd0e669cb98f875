"""Large float32 linear layers on an x86 CPU. MKL, which torch uses, is slow on AMD's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

LARGE_ABOVE = 50_000_000  # multiplications; a smaller product does not repay the detour


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.save_for_backward(left, right)
        result = left.new_empty(len(left), right.shape[1])
        with np.errstate(all="ignore"):  # As in torch, a fit that diverges is told by its loss.
            np.matmul(left.detach().numpy(), right.detach().numpy(), out=result.numpy())
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (left, right), gradient = context.saved_tensors, gradients[0].contiguous()
        to_left, to_right = context.needs_input_grad
        return (
            _Product.apply(gradient, right.T) if to_left else None,
            # In the weights' own layout, which spares a copy.
            _Product.apply(gradient.T, left).T if to_right else None,
        )


def through_numpy(steps: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """With AVX2, NumPy's OpenBLAS is a third faster than MKL, and oneDNN's gradients are slower than it."""
    result = _Product.apply(steps.reshape(-1, steps.shape[-1]).contiguous(), weight.T)
    return (result if bias is None else result.add_(bias)).view(*steps.shape[:-1], -1)


def through_onednn(steps: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """With AVX-512, which MKL leaves unused on AMD's CPUs, oneDNN is twice as fast."""
    return linear(steps.to_mkldnn(), weight, bias).to_dense()


class FastLinear(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if (
            func is linear
            and not kwargs
            and args[0].dtype == torch.float32
            and args[0].numel() * len(args[1]) > LARGE_ABOVE
        ):
            if torch.cpu.get_capabilities().get("avx512_f") or not torch.is_grad_enabled():
                return through_onednn(*args)
            # OpenBLAS's threads would spin against torch's. Only a fit's values may depend on their number.
            if torch.get_num_threads() == 1:
                return through_numpy(*args)
        return func(*args, **kwargs or {})
