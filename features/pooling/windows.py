"""Pooling frames into words or grid steps, weighted by their overlap in time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from affectflow.features.spans import nearest, overlap
from affectflow.records import Column, Frames
from affectflow.store.aligned import Steps
from affectflow.words import TYPICAL_WORD_SECONDS

GRID_STEP = TYPICAL_WORD_SECONDS
REACH_SECONDS = 0.05  # a span that overlaps no frame, as at a clip's very edge, takes those this near
TOUCH_SECONDS = 1e-6  # a smaller overlap is rounding
SPANS_PER_BLOCK = 32

Times = NDArray[np.float64]


def grid(duration: float) -> tuple[Times, Times]:
    """Steps that cover a clip and say nothing of its words. A last step under half the length is merged."""
    steps = max(1, round(duration / GRID_STEP)) if duration > 0 else 0
    edges = np.append(np.arange(steps) * GRID_STEP, duration)
    return edges[:-1], edges[1:]


def pool(
    frames: Frames, columns: Sequence[Column], start: Times, end: Times, spread: Sequence[str] = ()
) -> Steps:
    """One vector per span, from its valid frames. A span with none is zero and not valid.

    `voiced` columns are averaged over voiced frames, or take the nearest voiced frame's value, and the
    voiced share is appended. `angle` columns get the circular mean. Last comes the standard deviation of
    each column that `spread` names, over the same frames as its mean.
    """
    how = np.array([column.pooling for column in columns])
    by_voice, by_angle = np.flatnonzero(how == "voiced"), np.flatnonzero(how == "angle")
    width, places = len(columns), {column.name: place for place, column in enumerate(columns)}
    varying = np.array([places[name] for name in spread], int)
    values = np.zeros((len(start), width + bool(len(by_voice)) + len(spread)), np.float32)
    valid = np.zeros(len(start), bool)
    if not frames.valid.any():
        return Steps(values, valid)
    voiced = frames.valid & (False if frames.voiced is None else frames.voiced)
    reached = np.maximum.accumulate(frames.end)

    for first in range(0, len(start), SPANS_PER_BLOCK):
        spans = slice(first, first + SPANS_PER_BLOCK)
        near = slice(
            np.searchsorted(reached, start[spans].min() - REACH_SECONDS),
            np.searchsorted(frames.start, end[spans].max() + REACH_SECONDS),
        )
        shared = _shared_seconds(frames.start[near], frames.end[near], start[spans], end[spans])
        weights = _shares(shared * frames.valid[near])
        nearby = frames.values[near].astype(np.float64)
        block = values[spans]
        valid[spans] = weights.any(axis=1)
        block[:, :width] = weights @ nearby
        if len(by_angle):
            block[:, by_angle] = np.angle(weights @ np.exp(1j * nearby[:, by_angle]))
        if len(by_voice):
            block[:, by_voice] = _shares(weights * voiced[near]) @ nearby[:, by_voice]
            block[:, width] = weights @ voiced[near]
        if len(varying):
            plain, when_voiced = (
                _deviations(_shares(weights * each), nearby[:, varying]) for each in (1, voiced[near])
            )
            block[:, -len(varying) :] = np.where(how[varying] == "voiced", when_voiced, plain)

    if len(by_voice) and voiced.any():
        unvoiced = np.flatnonzero(valid & (values[:, width] == 0))
        sources = np.flatnonzero(voiced)
        centres = np.maximum.accumulate((frames.start + frames.end)[sources] / 2)
        chosen = sources[nearest(centres, (start + end)[unvoiced] / 2)]
        values[np.ix_(unvoiced, by_voice)] = frames.values[np.ix_(chosen, by_voice)]
    return Steps(values, valid)


def _shared_seconds(frame_start: Times, frame_end: Times, start: Times, end: Times) -> NDArray[np.float64]:
    """[spans, frames]"""
    signed = overlap(start[:, None], end[:, None], frame_start, frame_end)
    shared = np.where(signed > TOUCH_SECONDS, signed, 0)
    apart = ~shared.any(axis=1)
    shared[apart] = np.maximum(signed[apart] + REACH_SECONDS, 0)
    return shared


def _deviations(weights: NDArray[np.float64], values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.sqrt(np.maximum(weights @ values**2 - (weights @ values) ** 2, 0))


def _shares(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    totals = weights.sum(axis=1, keepdims=True)
    return weights / np.where(totals > 0, totals, 1)
