"""Taking a fit up again at its last epoch, to the same end as if it had never stopped."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from inspect import isroutine
from io import IOBase
from logging import Logger
from pathlib import Path, PurePath
from time import monotonic
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from affectflow.files import atomic_path, writing
from affectflow.training.fitting.randomness import get_states, set_states
from affectflow.training.method import Teacher

SHORTEST_GAP = 1.0  # seconds between savings
WEIGHTS_PER_SECOND = 6e6  # bytes of them, saved with Adam's state, that cost about 5% of a second's training
MODULE_PARTS = {*vars(nn.Module()), "__orig_class__"}  # Python sets the last on a generic class.
LIBRARIES = ("torch.", "transformers.")
# Building the model again gives these back, or else its `state_dict` does.
REBUILT = (
    BaseModel,
    Teacher,
    nn.Parameter,
    PurePath,
    Enum,
    IOBase,
    Logger,
    torch.device,
    torch.dtype,
    range,
    type,
)


class Snapshots:
    """The file that holds a fit's state. Epochs that are short beside writing it share a saving."""

    def __init__(self, path: Path, vouch: Callable[[], None]) -> None:
        """`vouch` raises if the state must not be kept."""
        self._path, self._vouch, self._saved = path, vouch, monotonic()

    def load(self) -> Any:
        """None if there is no state, or only a damaged one."""
        with suppress(OSError, BadZipFile, RuntimeError, pickle.UnpicklingError), ZipFile(self._path) as file:
            if file.testzip() is None:  # torch does not look at the checksums.
                return torch.load(self._path, "cpu", weights_only=True)
        return None

    def is_due(self, model: nn.Module) -> bool:
        size = sum(value.nbytes for value in model.state_dict().values())
        return monotonic() - self._saved >= max(SHORTEST_GAP, size / WEIGHTS_PER_SECOND)

    def save(self, state: Any) -> None:
        self._vouch()
        with writing(self._path.parent, RuntimeError), atomic_path(self._path) as partial:
            torch.save(state, partial)
        self._saved = monotonic()


def capture(model: nn.Module, generator: np.random.Generator, device: torch.device) -> dict[str, Any] | None:
    """What training changes besides the `state_dict`: random states, and the modules' plain attributes.

    None if a module holds something that may change and cannot be saved. Such a fit is never resumed.
    """
    attributes: dict[str, dict[str, Any]] = {}
    for path, module in model.named_modules():
        unsaved = {name: module._buffers[name] for name in module._non_persistent_buffers_set}
        held = {} if type(module).__module__.startswith(LIBRARIES) else vars(module) | unsaved
        changing = (
            n for n in held.keys() - MODULE_PARTS if not (isroutine(held[n]) or isinstance(held[n], REBUILT))
        )
        try:
            attributes[path] = {name: _packed(held[name]) for name in changing}
        except TypeError, RecursionError:
            return None
    return {
        "attributes": attributes,
        "learning": [parameter.requires_grad for parameter in model.parameters()],
        "random": _packed((get_states(device), generator.bit_generator.state)),
    }


def restore(state: Any, model: nn.Module, generator: np.random.Generator, device: torch.device) -> None:
    for path, attributes in state["attributes"].items():
        for name, value in attributes.items():
            setattr(model.get_submodule(path), name, _unpacked(value, device))
    for parameter, learns in zip(model.parameters(), state["learning"], strict=True):
        parameter.requires_grad_(learns)
    states, generator.bit_generator.state = _unpacked(state["random"], device)
    set_states(states, device)


def _packed(value: Any) -> tuple[str, Any]:
    """A copy of plain data, in a form that torch loads without running code."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return "plain", value
    if kind is Tensor and not (value.requires_grad and value.is_leaf):  # An optimiser may hold a leaf.
        return "cpu" if value.is_cpu else "device", value.detach().clone()
    if kind is np.ndarray or isinstance(value, np.generic):
        return "array" if kind is np.ndarray else "scalar", torch.tensor(np.asarray(value))
    if kind in (list, tuple, set, dict):
        return kind.__name__, list(map(_packed, value.items() if kind is dict else value))
    raise TypeError(kind)


def _unpacked(packed: tuple[str, Any], device: torch.device) -> Any:
    match packed:
        case "device", value:
            return value.to(device, copy=True)
        case "cpu", value:
            return value.clone()
        case "array", value:
            return value.numpy().copy()
        case "scalar", value:
            return value.numpy()[()]
        case "plain", value:
            return value
    container = {"list": list, "tuple": tuple, "set": set, "dict": dict}[packed[0]]
    return container(_unpacked(item, device) for item in packed[1])
