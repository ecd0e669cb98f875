"""Whether a method can be trained on a store, decided before any work."""

from collections.abc import Mapping, Sequence
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.options import parse_options
from affectflow.records import Modality, Target
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.methods.registry import METHODS
from affectflow.training.tasks.registry import task_of


def check_pairing(
    kind: str,
    options: Mapping[str, Any],
    train: TrainOptions,
    modalities: Sequence[Modality],
    target: Target | None,
) -> None:
    """Validate a method's options and refuse what cannot work. `target` is None if it is not yet known."""
    method = METHODS.load(kind)
    parsed = parse_options(method.Options, dict(options), kind)
    streams = ", ".join(modalities) or "none"
    if len(modalities) < method.min_modalities:
        raise AffectflowError(
            f"The method '{kind}' needs at least {method.min_modalities} of text, audio and vision, "
            f"but the streams are: {streams}."
        )
    if method.needs_aligned and train.streams == "frames":
        raise AffectflowError(
            f"The method '{kind}' needs streams of equal length. Set train.streams to words."
        )
    removes = any(each.protocol != "P4" for each in train.rated_conditions())
    if removes and len(modalities) == 1:
        raise AffectflowError(
            f"P2 and P3 remove whole modalities, but the only stream is {streams}. "
            "Take them out of train.protocols and train.train_under."
        )
    if target is not None:
        task_of(target).check_target()
    for path in method.files(parsed):
        if not path.is_file():
            raise AffectflowError(f"The method '{kind}' reads {path}, which does not exist.")
