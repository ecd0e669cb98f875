"""A trained model on disk: `model.safetensors` and `model.json`. Loading one runs none of its content."""

import json
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError
from safetensors.torch import load_file
from safetensors.torch import save as to_bytes

from affectflow.errors import AffectflowError
from affectflow.files import atomic_path, write_whole, writing
from affectflow.options import parse_options
from affectflow.store.recipe import Recipe
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.method import Method
from affectflow.training.methods.registry import METHODS
from affectflow.training.spec import Spec

FORMAT_VERSION = 2
WEIGHTS_FILE = "model.safetensors"
CARD_FILE = "model.json"
NOT_WHOLE = (
    "Its `forward` reads something that a checkpoint does not hold. Keep that in a parameter or a persistent "
    "buffer that `__init__` makes."
)


class Card(BaseModel):
    """All about a model but its weights."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT_VERSION
    kind: str
    options: dict[str, Any]
    """With the corpus's defaults filled in."""
    settings: TrainOptions
    seed: int
    fold: int
    recipe: Recipe
    spec: Spec
    whole: bool = True
    """False if the model's outputs depend on something that its weights file lacks."""


def save_weights(path: Path, model: Method) -> None:
    # The copies part tensors that share memory, which safetensors refuses.
    weights = {name: value.to("cpu", copy=True).contiguous() for name, value in model.state_dict().items()}
    with writing(path.parent):
        # safetensors' own writer makes a file that only its owner may read, whatever the umask.
        write_whole(path, to_bytes(weights))


def save(folder: Path, card: Card, weights: Path) -> None:
    with writing(folder):
        with atomic_path(folder / WEIGHTS_FILE) as partial:
            shutil.copyfile(weights, partial)
        write_whole(folder / CARD_FILE, card.model_dump_json(indent=1))


def read_card(folder: Path) -> Card:
    path = folder / CARD_FILE
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT_VERSION:
            raise AffectflowError(
                f"{path} has format {content['format']}, which is newer than this affectflow. Upgrade it."
            )
        return Card.model_validate(content)
    except OSError, ValueError, KeyError, TypeError:
        raise AffectflowError(f"{path} is damaged, or was not written by affectflow.") from None


def load(folder: Path, card: Card, device: torch.device, allow: Collection[str] = ()) -> Method:
    """`allow` lists the `module:Class` names that may be imported."""
    if ":" in card.kind and card.kind not in allow:
        raise AffectflowError(
            f"The model in {folder} needs the class '{card.kind}', and importing it would run its code.\n"
            f"If you trust it: --allow {card.kind}"
        )
    if not card.whole:
        raise AffectflowError(f"The model in {folder} cannot be loaded. {NOT_WHOLE}")
    return build(card.kind, card.options, card.spec, folder / WEIGHTS_FILE, device)


def build(kind: str, options: dict[str, Any], spec: Spec, weights: Path, device: torch.device) -> Method:
    method = METHODS.load(kind)
    # A card holds every option that existed when it was written. Most newer ones get their usual value.
    model = method(
        parse_options(method.Options, method.Options.implied() | options, kind).for_corpus(""), spec
    )
    try:
        model.load_state_dict(load_file(weights))
    except OSError, SafetensorError, RuntimeError:
        raise AffectflowError(f"{weights} is absent, damaged, or does not fit the method '{kind}'.") from None
    return model.to(device).eval()
