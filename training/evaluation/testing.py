"""The step that reads a fit, and gives its outputs for a part's rows in each condition. It sees no label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affectflow.training.batch import Rows
from affectflow.training.data.coverage import Coverage
from affectflow.training.data.feed import Feed
from affectflow.training.data.store_data import StoreData
from affectflow.training.evaluation.conditions import Condition, fixed_conditions
from affectflow.training.evaluation.passes import Diverged, Outputs, run_conditions
from affectflow.training.evaluation.protocols import Protocols, repeats
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.method import Method

VERSION = 1  # of the protocols and passes; a new one tests every fit again, and trains none
DIVERGED_ABOVE = 1000.0  # mean size of the outputs, where labels are within ±3 and logits seldom pass 30


class Conditions:
    """Those that exist on a store, each once."""

    def __init__(self, coverage: Coverage, train: TrainOptions) -> None:
        rated = train.rated_conditions()
        self.repeats = repeats(rated, coverage.test_rows())
        """The rates that are not scored, each with the one that it would repeat."""
        own = set(rated) - self.repeats.keys()
        self.scored = fixed_conditions(coverage.tested) + sorted(own, key=lambda condition: condition.order)
        self.unlisted = own - {self.repeats.get(each, each) for each in train.listed_conditions()}
        """Scored only because `train_under` names it."""


@dataclass(frozen=True)
class Tested:
    outputs: Outputs
    """[rows, K]"""
    realised_rate: float


def run_tests(
    model: Method, data: StoreData, rows: Rows, seed: int, conditions: Sequence[Condition]
) -> list[Tested]:
    spec = model.spec
    allowed = np.tile([modality in data.coverage.tested for modality in spec.modalities], (len(rows), 1))
    feed = Feed(data.streams(spec.text_model), rows, spec.normalisers, allowed, spec.by_speaker)
    protocols = Protocols(seed, data.ids(rows), spec.modalities, feed.available)
    damages = list(map(protocols.damage, conditions))
    tested = []
    for condition, damage, outputs in zip(
        conditions, damages, run_conditions(model, feed, damages), strict=True
    ):
        if (size := np.abs(outputs).mean(dtype=float)) > DIVERGED_ABOVE:
            raise Diverged(
                f"Training diverged: under '{condition.name}' the model's outputs average {size:.2g} in "
                "size, where about 1 is usual. Lower its learning rate, or check the features."
            )
        share = feed.erased_share(damage.erasure) if damage.erasure else protocols.removed_share(condition)
        tested.append(Tested(outputs, share))
    return tested
