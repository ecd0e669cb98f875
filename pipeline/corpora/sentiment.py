"""Sentiment scores, as they are or as classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.reader import Listing
from affectflow.records import POLARITIES, SCALE, Target, Utterance, polarity

SentimentTarget = Literal["score", "binary", "three_class"]

SENTIMENT = Target("sentiment", bounds=SCALE)
# For a score below, at and above zero. The binary task keeps the zeros, so that no row is lost.
BY_SIGN: dict[str, Sequence[str]] = {
    "binary": ("negative", "non_negative", "non_negative"),
    "three_class": POLARITIES,
}


def scores_of(rows: Sequence[Utterance]) -> list[float]:
    return SENTIMENT.as_numbers([row.label for row in rows]).tolist()


def with_target(listing: Listing, target: str, advice: str = " Set `target: score`.") -> Listing:
    """Turn a listing's scores into classes, if `target` asks for that. The score stays as a column.

    `advice` ends the message where the scores are all on one side.
    """
    if target not in BY_SIGN:
        return listing
    names = BY_SIGN[target]
    middle = listing.target.neutral(SCALE) or 0.0
    neutral = f"{middle:g}" if middle else "zero"
    labels = [names[polarity(score - middle)] for score in scores_of(listing.utterances)]
    if len(labels) > 1 and (lost := [name for name in (names[0], names[-1]) if name not in labels]):
        raise AffectflowError(
            f"`target: {target}` goes by which side of {neutral} a score is on, which makes no row "
            f"{lost[0]}.{advice}"
        )
    mapping = f"scores below, at and above {neutral} are {', '.join(names)}"
    return as_classes(listing, tuple(dict.fromkeys(names)), labels, mapping)


def as_classes(listing: Listing, classes: tuple[str, ...], labels: Sequence[str], note: str) -> Listing:
    """With `labels` in place of the rows' scores, which stay as a column. `note` says how they were made."""
    rows = [
        replace(row, label=label, extras={**row.extras, "score": score})
        for row, label, score in zip(listing.utterances, labels, scores_of(listing.utterances), strict=True)
    ]
    notes = {**listing.notes, "labels": note}
    return replace(listing, target=Target("sentiment", classes), utterances=rows, notes=notes)
