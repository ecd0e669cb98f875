"""The global random generators, which a worker's fits share and a user's method may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def seed_all(number: int, device: torch.device) -> None:
    random.seed(number)
    np.random.seed(number)  # noqa: NPY002
    torch.default_generator.manual_seed(number)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(number)


def get_states(device: torch.device) -> tuple[Any, ...]:
    on_gpu = torch.cuda.get_rng_state(device) if device.type == "cuda" else None
    return random.getstate(), np.random.get_state(), torch.get_rng_state(), on_gpu  # noqa: NPY002


def set_states(states: tuple[Any, ...], device: torch.device) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])  # noqa: NPY002
    torch.set_rng_state(states[2])
    if device.type == "cuda" and states[3] is not None:
        torch.cuda.set_rng_state(states[3], device)


@contextmanager
def own_draws(device: torch.device) -> Iterator[None]:
    """What is drawn within is the same every time, and changes no later draw."""
    states = get_states(device)
    seed_all(0, device)
    try:
        yield
    finally:
        set_states(states, device)
