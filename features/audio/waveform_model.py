"""The forward pass of a wav2vec2-style model. Importing this imports torch."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoConfig, AutoFeatureExtractor

from affectflow.device import fast_float32, has_fast_bfloat16, pick_device
from affectflow.errors import AffectflowError
from affectflow.features.audio.windowed import WindowedModel
from affectflow.features.media.audio import SAMPLE_RATE
from affectflow.pretrained.hub import Pretrained


class WaveformModel(WindowedModel):
    """`auto_class` is `AutoModel` or `AutoModelForCTC`. With `reduced_precision` the model computes in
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
        self.hop = math.prod(config.conv_stride)
        self.field = 1 + sum(
            (kernel - 1) * math.prod(config.conv_stride[:index])
            for index, kernel in enumerate(config.conv_kernel)
        )
        self.first_centre = self.field / 2

    def forward(self, samples: NDArray[np.float32], **arguments: Any) -> Any:
        inputs = self._preprocess(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_values
        with fast_float32(self._device):
            return self.model(inputs.to(self._device, self._dtype), **arguments)
