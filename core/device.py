"""Where torch computes, and in what precision. Neither is a tracked parameter."""

import os

import torch

from affectflow.errors import AffectflowError


def pick_device() -> torch.device:
    """`AFFECTFLOW_DEVICE` if it is set, else a GPU if there is one."""
    name = os.environ.get("AFFECTFLOW_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise AffectflowError(f"AFFECTFLOW_DEVICE is '{name}', but torch finds no GPU.")
    return torch.device(name)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(
        capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16")
    )
