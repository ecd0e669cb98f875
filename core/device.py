"""Where torch computes, and in what precision. Neither is a tracked parameter."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from affectflow.errors import AffectflowError
from affectflow.products import FastLinear


def pick_device() -> torch.device:
    """`AFFECTFLOW_DEVICE` if it is set, else a GPU if there is one."""
    name = os.environ.get("AFFECTFLOW_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise AffectflowError(f"AFFECTFLOW_DEVICE is '{name}', but torch finds no GPU.")
    try:
        return torch.device(name)
    except RuntimeError:
        raise AffectflowError(f"AFFECTFLOW_DEVICE is '{name}'. Give cpu, cuda or cuda:N.") from None


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(
        capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16")
    )


def full_float32(device: torch.device) -> AbstractContextManager[Any]:
    """By default, cuDNN computes float32 convolutions and LSTMs in TF32, with a 10-bit mantissa."""
    if device.type != "cuda":
        return nullcontext()
    cudnn = torch.backends.cudnn
    return cudnn.flags(enabled=cudnn.enabled, deterministic=cudnn.deterministic, allow_tf32=False)


@contextmanager
def deterministic_kernels(device: torch.device) -> Iterator[None]:
    """Have a GPU give the same result every time, or refuse the operation that cannot."""
    if device.type != "cuda":
        yield
        return
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    # With `warn_only`, attention's backward pass keeps its non-deterministic kernel.
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)


def fast_float32(device: torch.device) -> AbstractContextManager[Any]:
    """Wraps a large model's forward pass: the quickest way that keeps full precision."""
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return FastLinear() if device.type == "cpu" and has_both else full_float32(device)
