"""The forward pass of a wav2vec2-style model over a clip of any length. Importing this imports torch."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoConfig, AutoFeatureExtractor

from affectflow.device import fast_float32, has_fast_bfloat16, pick_device
from affectflow.errors import AffectflowError
from affectflow.features.audio.frame_times import frame_spans
from affectflow.features.media.audio import SAMPLE_RATE
from affectflow.pretrained.hub import Pretrained

WINDOW_SECONDS = 20  # attention's cost grows with the square of this
CONTEXT_SECONDS = 2  # at a window's inner edges: heard by the model, but reported by the neighbour


class WaveformModel:
    """One clip at a time: these models normalise over time, so padding would change their output.

    `auto_class` is `AutoModel` or `AutoModelForCTC`. With `reduced_precision` the model computes in
    bfloat16, where the hardware does so natively.
    """

    def __init__(self, pretrained: Pretrained, auto_class: Any, *, reduced_precision: bool = False) -> None:
        self.config = config = pretrained.load(AutoConfig)
        if not hasattr(config, "conv_stride") or getattr(config, "add_adapter", False):
            raise AffectflowError(
                f"The model '{pretrained.name}' is not in the style of wav2vec2, HuBERT or WavLM."
            )
        self._preprocess = pretrained.load(AutoFeatureExtractor)
        if self._preprocess.sampling_rate != SAMPLE_RATE:
            raise AffectflowError(f"The model '{pretrained.name}' does not take sound at {SAMPLE_RATE} Hz.")
        self._device = pick_device()
        self._dtype = (
            torch.bfloat16 if reduced_precision and has_fast_bfloat16(self._device) else torch.float32
        )
        self.model = pretrained.load_model(auto_class).to(self._device, self._dtype).eval()
        self._hop = math.prod(config.conv_stride)
        self._field = 1 + sum(
            (kernel - 1) * math.prod(config.conv_stride[:index])
            for index, kernel in enumerate(config.conv_kernel)
        )

    def run(
        self, samples: NDArray[np.float32], select: Callable[[Any], torch.Tensor], **arguments: Any
    ) -> tuple[NDArray[np.float32], NDArray[np.float64], NDArray[np.float64]]:
        """`select` takes the model's output for a batch of one and gives [T, D], such as `logits[0]`.

        `arguments` go to the model. Gives those values for the whole clip, and each frame's start and end.
        """
        length = len(samples)
        samples = np.pad(samples, (0, max(0, self._field - length)))
        count = (len(samples) - self._field) // self._hop + 1
        size, context = (seconds * SAMPLE_RATE // self._hop for seconds in (WINDOW_SECONDS, CONTEXT_SECONDS))
        # Windows of equal length, so that the last is never a scrap with little to normalise over.
        windows = max(1, math.ceil((count - 2 * context) / (size - 2 * context)))
        edges = np.linspace(context, count - context, windows + 1).astype(int)
        edges[0], edges[-1] = 0, count
        parts = []
        for begin, stop in pairwise(edges):
            first = max(0, begin - context)
            last = None if stop == count else (stop + context - 1) * self._hop + self._field
            values = self._forward(samples[first * self._hop : last], select, arguments)
            parts.append(values[begin - first : stop - first])
        return np.concatenate(parts), *frame_spans(count, self._field / 2, self._hop, length)

    def _forward(
        self, samples: NDArray[np.float32], select: Callable[[Any], torch.Tensor], arguments: dict[str, Any]
    ) -> NDArray[np.float32]:
        inputs = self._preprocess(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_values
        with torch.inference_mode(), fast_float32(self._device):
            output = self.model(inputs.to(self._device, self._dtype), **arguments)
            return select(output).float().cpu().numpy()
