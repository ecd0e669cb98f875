"""Sentiment scores, as they are or as classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.reader import Listing
from affectflow.records import Target

SentimentTarget = Literal["score", "binary", "three_class"]

SCALE = (-3.0, 3.0)
SENTIMENT = Target("sentiment", bounds=SCALE)
POLARITIES = ("negative", "neutral", "positive")
# For a score below, at and above zero. The binary task keeps the zeros, so that no row is lost.
BY_SIGN: dict[str, Sequence[str]] = {
    "binary": ("negative", "non_negative", "non_negative"),
    "three_class": POLARITIES,
}


def polarity(score: float) -> int:
    """0, 1 or 2 for a negative, zero or positive score."""
    return int(score >= 0) + int(score > 0)


def with_target(listing: Listing, target: str) -> Listing:
    """Turn a listing's scores into classes, if `target` asks for that. The score stays as a column."""
    if target not in BY_SIGN:
        return listing
    names = BY_SIGN[target]
    rows = [
        replace(
            row, label=names[polarity(float(row.label))], extras={**row.extras, "score": float(row.label)}
        )
        for row in listing.utterances
    ]
    if len({row.label for row in rows}) == 1 < len(rows):
        raise AffectflowError(
            f"`target: {target}` goes by a score's sign, which makes every row {rows[0].label}. "
            "Where the numbers stand for classes, set `target: classes`."
        )
    mapping = f"scores below, at and above zero are {', '.join(names)}"
    return replace(
        listing,
        target=Target("sentiment", tuple(dict.fromkeys(names))),
        utterances=rows,
        notes={**listing.notes, "labels": mapping},
    )
