"""What a pickle's labels mean. The files do not say, so a standard corpus is told by its sizes and labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from affectflow.pipeline.corpora.reader import Counts
from affectflow.pipeline.corpora.readers.cmu import MOSEI_COUNTS, MOSI_COUNTS
from affectflow.pipeline.corpora.readers.sims import SIMS_COUNTS, SIMS_SENTIMENT, SIMS_V2_COUNTS
from affectflow.pipeline.corpora.sentiment import SENTIMENT
from affectflow.records import SCALE, Split, Target, Utterance

NEAR_SHARE = 0.05  # each copy of a corpus has lost a few rows of its own


def recognised(rows: Sequence[Utterance], fold: Mapping[str, Split]) -> tuple[Target | None, Counts | None]:
    """The target and the usual sizes of the standard corpus that these rows are, as far as they show it."""
    sizes, labels = Counter(fold.values()), np.array([row.label for row in rows], float)

    def has_sizes(usual: Counts) -> bool:
        return all(abs(sizes[part] - size) <= NEAR_SHARE * size for part, size in usual.parts.items())

    if (labels.min().round(), labels.max().round()) == SCALE and abs(labels).max() <= SCALE[1]:
        usual = next(filter(has_sizes, (MOSI_COUNTS, MOSEI_COUNTS)), None)
        return SENTIMENT if usual else None, usual
    # Other corpora's files fill the labels per modality with NaN or zeros.
    by_modality = all(row.extras for row in rows) and any(any(row.extras.values()) for row in rows)
    usual = next(filter(has_sizes, (SIMS_COUNTS, SIMS_V2_COUNTS)), None)
    is_sims = labels.min() < 0 and abs(labels).max() <= 1 and (by_modality or usual)
    return (SIMS_SENTIMENT, usual) if is_sims else (None, None)


def exported(about: Mapping[str, Any], rows: int) -> tuple[Target, Counts | None]:
    """The same for our own export, which states its target and may hold any fold."""
    stated = about["target"]
    target = Target(stated["name"], tuple(stated["classes"]), stated["bounds"] and tuple(stated["bounds"]))
    # An export that states no convention has this name and scale only if it is of CH-SIMS.
    implied = "sims" if replace(target, convention="sims") == SIMS_SENTIMENT else target.convention
    target = replace(target, convention=stated.get("convention", implied))
    known = (SIMS_COUNTS, SIMS_V2_COUNTS) if target.convention == "sims" else (MOSI_COUNTS, MOSEI_COUNTS)
    return target, next((each for each in known if abs(rows - each.rows) <= NEAR_SHARE * each.rows), None)
