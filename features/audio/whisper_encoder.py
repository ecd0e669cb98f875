"""Whisper's encoder over just the sound that there is. Importing this imports torch."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoFeatureExtractor, AutoModel

from affectflow.device import fast_float32, pick_device
from affectflow.features.audio.windowed import WindowedModel
from affectflow.features.media.audio import SAMPLE_RATE
from affectflow.pretrained.hub import Pretrained

STRIDE = 2  # spectrogram frames to one of the encoder's


class WhisperEncoder(WindowedModel):
    """The library pads every clip to 30 s. Here the position table is cut to the clip instead."""

    def __init__(self, pretrained: Pretrained) -> None:
        self._spectrogram, self._device = pretrained.load(AutoFeatureExtractor), pick_device()
        self.encoder = pretrained.load_model(AutoModel).encoder.to(self._device).eval()
        self.config, self._positions = self.encoder.config, self.encoder.embed_positions.weight
        self.hop = self.field = STRIDE * self._spectrogram.hop_length
        self.first_centre = 0

    def forward(self, samples: NDArray[np.float32], **arguments: Any) -> Any:
        # The spectrogram mirrors half a window at each end, so it needs at least so many samples.
        count = -(-max(len(samples), self._spectrogram.n_fft) // self.hop)
        features = self._spectrogram(
            samples, sampling_rate=SAMPLE_RATE, max_length=count * self.hop, return_tensors="pt"
        ).input_features
        self.config.max_source_positions = count
        self.encoder.embed_positions = torch.nn.Embedding.from_pretrained(self._positions[:count])
        with fast_float32(self._device):
            return self.encoder(features.to(self._device), **arguments)
