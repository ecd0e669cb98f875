"""MOSEI's emotions for rows in MMSA's layout, which has none, from the SDK's label file.

That file has times but no clip numbers, and MMSA's table has clip numbers but no times. Both have each
row's sentiment. So a video's rows are matched in order of time, wherever their sentiments leave no doubt.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.readers.cmu import MOSEI_EMOTIONS
from affectflow.pipeline.corpora.sentiment import scores_of
from affectflow.records import Utterance

SAME_WITHIN = 0.01  # a mean of three ratings, rounded to two decimals

Rated = tuple[tuple[float, float], list[float]]
"""A span, with its sentiment and then its emotions."""


def read_ratings(path: Path) -> Iterator[tuple[str, list[Rated]]]:
    """Each video, with its ratings in the file's order."""
    from affectflow.features.published.sequences import open_sequences

    labels = open_sequences(path)
    for video in labels.keys:
        scores = labels.scores(video)
        if scores.shape[1] != 1 + len(MOSEI_EMOTIONS):
            raise AffectflowError(
                f"{path}: '{video}' has {scores.shape[1]} values a row, and MOSEI has seven."
            )
        yield video, list(zip(map(tuple, labels.intervals(video).tolist()), scores.tolist(), strict=True))


def with_emotions(rows: Sequence[Utterance], path: Path) -> list[Utterance]:
    ratings, videos, found = dict(read_ratings(path)), defaultdict(list), {}
    for row in sorted((row for row in rows if row.position is not None), key=lambda row: row.position or 0):
        videos[row.recording or ""].append(row)
    for video, own in videos.items():
        rated = [values for _, values in sorted(ratings.get(video, []))]
        scores = scores_of(own)
        earliest, latest = _earliest(scores, rated), _earliest(scores[::-1], rated[::-1])[::-1]
        for row, score, first, last in zip(own, scores, earliest, latest, strict=False):
            could = {tuple(each[1:]) for each in rated[first : len(rated) - last] if _same(each[0], score)}
            if len(could) == 1:
                found[row.id] = dict(zip(MOSEI_EMOTIONS, could.pop(), strict=True))
    return [replace(row, extras={**row.extras, **found.get(row.id, {})}) for row in rows]


def _earliest(scores: Sequence[float], rated: Sequence[Sequence[float]]) -> list[int]:
    """The first places in `rated` that have these sentiments in this order, or none."""
    rest = enumerate(rated)
    places = [next((place for place, each in rest if _same(each[0], score)), -1) for score in scores]
    return [] if -1 in places else places


def _same(first: float, second: float) -> bool:
    return abs(first - second) <= SAME_WITHIN
