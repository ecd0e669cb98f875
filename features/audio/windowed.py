"""Running a speech model over a clip of any length. Importing this imports torch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from affectflow.features.audio.frame_times import frame_spans
from affectflow.features.media.audio import SAMPLE_RATE

WINDOW_SECONDS = 20  # attention's cost grows with the square of this
CONTEXT_SECONDS = 2  # at a window's inner edges: heard by the model, but reported by the neighbour


class WindowedModel(ABC):
    """One clip at a time: these models take no mask, so padding would change their output."""

    config: Any
    hop: int
    field: int
    first_centre: float
    """In samples: the step between frames, the least sound that gives a frame, and the first one's place."""

    @abstractmethod
    def forward(self, samples: NDArray[np.float32], **arguments: Any) -> Any:
        """The model's output for one window, as a batch of one."""

    def run(
        self, samples: NDArray[np.float32], select: Callable[[Any], torch.Tensor], **arguments: Any
    ) -> tuple[NDArray[np.float32], NDArray[np.float64], NDArray[np.float64]]:
        """`select` takes the model's output for a batch of one and gives [T, D], such as `logits[0]`.

        `arguments` go to the model. Gives those values for the whole clip, and each frame's start and end.
        """
        length = len(samples)
        samples = np.pad(samples, (0, max(0, self.field - length)))
        count = (len(samples) - self.field) // self.hop + 1
        size, context = (seconds * SAMPLE_RATE // self.hop for seconds in (WINDOW_SECONDS, CONTEXT_SECONDS))
        # Windows of equal length, so that the last is never a scrap with little to normalise over.
        windows = max(1, math.ceil((count - 2 * context) / (size - 2 * context)))
        edges = np.linspace(context, count - context, windows + 1).astype(int)
        edges[0], edges[-1] = 0, count
        parts = []
        for begin, stop in pairwise(edges):
            first = max(0, begin - context)
            last = None if stop == count else (stop + context - 1) * self.hop + self.field
            with torch.inference_mode():
                values = select(self.forward(samples[first * self.hop : last], **arguments))
                parts.append(values[begin - first : stop - first].float().cpu().numpy())
        return np.concatenate(parts), *frame_spans(count, self.first_centre, self.hop, length)
