"""A model's outputs under conditions. K is the number of outputs."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

from affectflow.device import full_float32
from affectflow.errors import AffectflowError
from affectflow.training.batch import Batch, Flags, Rows
from affectflow.training.data.feed import Feed
from affectflow.training.evaluation.protocols import Damage
from affectflow.training.fitting.randomness import own_draws
from affectflow.training.masks import Erasure, subset_numbers, subsets
from affectflow.training.method import Method

Outputs = NDArray[np.float32]


class Diverged(AffectflowError):
    """Training gave no usable model. In a search, this costs only that trial."""


@torch.inference_mode()
def run_subsets(
    model: Method,
    feed: Feed,
    keeps: Flags,
    erasure: Erasure | None = None,
    forward: Callable[[Batch], torch.Tensor] | None = None,
) -> Outputs:
    """[subsets, rows, K] for `keeps` [subsets, M]. A row that shows nothing gets the training prior."""
    model.eval()
    outputs = np.tile(np.array(model.spec.labels.prior, np.float32), (len(keeps), len(feed), 1))
    is_text = np.array([modality == "text" for modality in feed.source.modalities])
    # Subsets with text share their batches, and so their encoders' work. The others are served from the
    # grid, and batched with no regard to text, so that not even their rounding depends on it.
    with_text, device = (keeps & is_text).any(1), feed.source.device
    with full_float32(device), own_draws(device):
        for numbers in filter(len, map(np.flatnonzero, (with_text, ~with_text))):
            needed = keeps[numbers].max(0)
            for places in _groups(model, feed, needed):
                whole = feed.batch(places, needed, erasure)
                for number in numbers:
                    if (shows := whole.present.cpu().numpy()[:, keeps[number]].any(1)).any():
                        results = (forward or model)(whole.only(keeps[number]))
                        if results.shape[1:] != outputs.shape[2:]:
                            raise AffectflowError(
                                f"The method gives outputs of shape {list(results.shape)}, and these labels "
                                f"need {outputs.shape[2]} a row. Give its head `spec.outputs` outputs."
                            )
                        outputs[number, places[shows]] = results.cpu().numpy()[shows]
    if not np.isfinite(outputs).all():
        raise Diverged("The model's output is not finite. Lower its learning rate, or check the features.")
    return outputs


def _groups(model: Method, feed: Feed, keep: Flags) -> list[Rows]:
    if model.by_dialogue:
        return feed.dialogue_passes(feed.dialogues, keep, model.steps_per_pass)
    places = np.arange(len(feed))
    return feed.passes(places, keep, model.steps_per_pass) if model.independent_rows else [places]


def run_conditions(model: Method, feed: Feed, damages: Sequence[Damage]) -> list[Outputs]:
    """[rows, K] for each.

    Where a row's output depends on no other row, one pass per subset of modalities serves all of P1 to P3.
    """
    keeps = subsets(len(feed.source.modalities))
    table = cache(lambda: run_subsets(model, feed, keeps))
    return [
        table()[subset_numbers(damage.keep), np.arange(len(feed))]
        if model.independent_rows and not damage.erasure
        else run_subsets(model, feed.limited(damage.keep), keeps[-1:], damage.erasure)[0]
        for damage in damages
    ]
