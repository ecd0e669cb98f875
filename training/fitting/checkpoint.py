"""A trained model on disk: `model.safetensors` and `model.json`. Loading one runs none of its content."""

import json
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from affectflow.errors import AffectflowError
from affectflow.files import writing
from affectflow.options import parse_options
from affectflow.store.recipe import Recipe
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.method import Method
from affectflow.training.methods.registry import METHODS
from affectflow.training.spec import Spec

FORMAT_VERSION = 2
WEIGHTS_FILE = "model.safetensors"
CARD_FILE = "model.json"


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


def save(folder: Path, card: Card, model: Method) -> None:
    # The copies part tensors that share memory, which safetensors refuses.
    weights = {name: value.to("cpu", copy=True).contiguous() for name, value in model.state_dict().items()}
    with writing(folder, SafetensorError):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / CARD_FILE).write_text(card.model_dump_json(indent=1), encoding="utf-8")
        save_file(weights, folder / WEIGHTS_FILE)
        # safetensors writes through a temporary file that only its owner may read, whatever the umask.
        shutil.copymode(folder / CARD_FILE, folder / WEIGHTS_FILE)


def read_card(folder: Path) -> Card:
    path = folder / CARD_FILE
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT_VERSION:
            raise AffectflowError(
                f"{path} has format {content['format']}, which is newer than this affectflow. Upgrade it."
            )
        return Card.model_validate(content)
    except (OSError, ValueError, KeyError, TypeError):
        raise AffectflowError(f"{path} is damaged, or was not written by affectflow.") from None


def load(folder: Path, card: Card, device: torch.device, allow: Collection[str] = ()) -> Method:
    """`allow` lists the `module:Class` names that may be imported."""
    if ":" in card.kind and card.kind not in allow:
        raise AffectflowError(
            f"The model in {folder} needs the class '{card.kind}', and importing it would run its code.\n"
            f"If you trust it: --allow {card.kind}"
        )
    method = METHODS.load(card.kind)
    # A card holds every option that existed when it was written. A newer one gets its usual value.
    model = method(parse_options(method.Options, card.options, card.kind).for_corpus(""), card.spec)
    try:
        model.load_state_dict(load_file(folder / WEIGHTS_FILE))
    except (OSError, SafetensorError, RuntimeError):
        raise AffectflowError(
            f"{folder / WEIGHTS_FILE} is absent, damaged, or does not fit the method '{card.kind}'."
        ) from None
    return model.to(device).eval()
