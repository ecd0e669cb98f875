"""A model's outputs under conditions. K is the number of outputs."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from affectflow.device import full_float32
from affectflow.errors import AffectflowError
from affectflow.training.batch import Batch, Flags
from affectflow.training.data.streams import Feed
from affectflow.training.evaluation.protocols import Condition
from affectflow.training.masks import Erasure, subset_numbers, subsets
from affectflow.training.method import Method

Outputs = NDArray[np.float32]
DIVERGED_ABOVE = 1000.0  # mean size of the outputs, where labels are within ±3 and logits seldom pass 30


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
    for with_text in (True, False):
        numbers = np.flatnonzero((keeps & is_text).any(1) == with_text)
        if not len(numbers):
            continue
        needed = keeps[numbers].max(0)
        for places in feed.passes(np.arange(len(feed)), needed, model.steps_per_pass):
            whole = feed.batch(places, needed, erasure)
            for number in numbers:
                if (shows := whole.present.cpu().numpy()[:, keeps[number]].any(1)).any():
                    with full_float32(feed.source.device):
                        results = (forward or model)(whole.only(keeps[number]))
                    outputs[number, places[shows]] = results.cpu().numpy()[shows]
    if not np.isfinite(outputs).all():
        raise AffectflowError(
            "The model's output is not finite. Lower its learning rate, or check the features."
        )
    return outputs


def run_conditions(model: Method, feed: Feed, conditions: Sequence[Condition]) -> list[Outputs]:
    """[rows, K] for each condition.

    A row's output depends on no other row, so one pass per subset of modalities serves all of P1 to P3.
    """
    keeps = subsets(len(feed.source.modalities))
    table = run_subsets(model, feed, keeps)
    outputs = [
        run_subsets(model, feed, keeps[-1:], condition.erasure)[0]
        if condition.erasure and condition.rate
        else table[subset_numbers(condition.keep), np.arange(len(feed))]
        for condition in conditions
    ]
    for condition, values in zip(conditions, outputs, strict=True):
        if (size := np.abs(values).mean(dtype=float)) > DIVERGED_ABOVE:
            raise AffectflowError(
                f"Training diverged: under '{condition.name}' the model's outputs average {size:.2g} in "
                "size, where about 1 is usual. Lower its learning rate, or check the features."
            )
    return outputs
