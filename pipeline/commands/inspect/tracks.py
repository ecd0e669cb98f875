"""Signals as SVG paths. `scale` is pixels per second, and every track is `HEIGHT` pixels high."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from affectflow.features.media.audio import SAMPLE_RATE
from affectflow.records import Column, Frames

HEIGHT = 40
TENTHS = np.array([f"{tenth / 10:.1f}" for tenth in range(10 * HEIGHT + 1)], object)
MOST_TRACKS = 100  # a neural model's hundreds of columns mean little one by one


@dataclass(frozen=True)
class Track:
    name: str
    low: float
    high: float
    path: str


def waveform(samples: NDArray[np.float32], scale: float) -> str:
    """One upright stroke per pixel, from the lowest sample in it to the highest."""
    starts = np.unique(
        (np.arange(max(1, round(len(samples) * scale / SAMPLE_RATE))) * SAMPLE_RATE / scale).astype(int)
    )
    heights = HEIGHT / 2 * (1 - samples / (np.abs(samples).max() or 1))
    tops, bottoms = np.minimum.reduceat(heights, starts), np.maximum.reduceat(heights, starts)
    return "".join(
        f"M{x} {top:.1f}V{bottom + 0.3:.1f}"
        for x, (top, bottom) in enumerate(zip(tops, bottoms, strict=True))
    )


def feature_tracks(frames: Frames, columns: Sequence[Column], scale: float) -> list[Track]:
    """Voiced columns come first, and a line breaks where its column has no value."""
    xs = (frames.start + frames.end) / 2 * scale
    one_per_pixel = np.unique(xs.round(), return_index=True)[1]
    # Formatting each point's numbers anew would take most of the time of a long clip's page.
    across = np.array([f"{x:.0f} " for x in xs[one_per_pixel].tolist()], object)
    order = sorted(range(len(columns)), key=lambda index: columns[index].pooling != "voiced")
    voiced = frames.valid if frames.voiced is None else frames.valid & frames.voiced
    tracks = []
    for index in order[:MOST_TRACKS]:
        measured = (voiced if columns[index].pooling == "voiced" else frames.valid)[one_per_pixel]
        if not measured.any():
            continue
        values = frames.values[one_per_pixel, index][measured].astype(np.float64)
        low, high = float(values.min()), float(values.max())
        ys = HEIGHT - 2 - (HEIGHT - 4) * (values - low) / (high - low or 1)
        begins = np.diff(np.flatnonzero(measured), prepend=-2) > 1
        commands = "L" + across[measured] + TENTHS[np.rint(10 * ys).astype(int)]
        commands[begins] = [f"M{command[1:]}h.1" for command in commands[begins]]
        path = "".join(commands)
        tracks.append(Track(columns[index].name, low, high, path))
    return tracks
