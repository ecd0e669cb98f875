"""CH-SIMS's labels, which its raw folders and its pickles share."""

from dataclasses import replace

import numpy as np

from affectflow.pipeline.corpora.reader import Counts, Listing
from affectflow.pipeline.corpora.sentiment import as_classes
from affectflow.records import POLARITIES, Target
from affectflow.training.tasks.scores import SIMS_EDGES, sims_classes

SINGLE_MODALITY_LABELS = {"text_label": "T", "audio_label": "A", "vision_label": "V"}
SIMS_SENTIMENT = Target("sentiment", bounds=(-1.0, 1.0), convention="sims")
SIMS_COUNTS = Counts(2281, {"train": 1368, "valid": 456, "test": 457}, corpus="ch_sims")
SIMS_V2_COUNTS = Counts(4403, {"train": 2722, "valid": 647, "test": 1034}, corpus="ch_sims_v2")
SIMS_CLASSES = {"binary": ("non_positive", "positive"), "three_class": POLARITIES}


def with_sims_target(listing: Listing, target: str) -> Listing:
    """The scores as they are, or as the classes of CH-SIMS's Acc-2 or Acc-3 with the score as a column."""
    if target not in SIMS_CLASSES:
        note = "CH-SIMS's: predictions are clipped to -1 to 1, and zero counts as negative"
        return replace(listing, notes={**listing.notes, "metrics": note})
    names = SIMS_CLASSES[target]
    scores = np.array([row.label for row in listing.utterances], float)
    labels = [names[index] for index in sims_classes(scores, len(names))]
    limits = [f"{name} up to {edge:g}" for name, edge in zip(names, SIMS_EDGES[len(names)], strict=False)]
    return as_classes(listing, names, labels, f"scores are {', '.join(limits)}, and {names[-1]} above")
