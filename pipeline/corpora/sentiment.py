"""Sentiment scores, as they are or as classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.reader import Listing
from affectflow.records import POLARITIES, SCALE, Target, polarity

SentimentTarget = Literal["score", "binary", "three_class"]

SENTIMENT = Target("sentiment", bounds=SCALE)
# For a score below, at and above zero. The binary task keeps the zeros, so that no row is lost.
BY_SIGN: dict[str, Sequence[str]] = {
    "binary": ("negative", "non_negative", "non_negative"),
    "three_class": POLARITIES,
}


def with_target(listing: Listing, target: str, advice: str = " Set `target: score`.") -> Listing:
    """Turn a listing's scores into classes, if `target` asks for that. The score stays as a column.

    `advice` ends the message where the scores are all on one side.
    """
    if target not in BY_SIGN:
        return listing
    names = BY_SIGN[target]
    middle = listing.target.neutral(SCALE) or 0.0
    neutral = f"{middle:g}" if middle else "zero"
    rows = [
        replace(
            row,
            label=names[polarity(float(row.label) - middle)],
            extras={**row.extras, "score": float(row.label)},
        )
        for row in listing.utterances
    ]
    found = {row.label for row in rows}
    if len(rows) > 1 and (lost := [name for name in (names[0], names[-1]) if name not in found]):
        raise AffectflowError(
            f"`target: {target}` goes by which side of {neutral} a score is on, which makes no row "
            f"{lost[0]}.{advice}"
        )
    mapping = f"scores below, at and above {neutral} are {', '.join(names)}"
    return replace(
        listing,
        target=Target("sentiment", tuple(dict.fromkeys(names))),
        utterances=rows,
        notes={**listing.notes, "labels": mapping},
    )
