"""A Hugging Face image model as a function from square RGB images to vectors."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoImageProcessor, AutoModel

from affectflow.device import fast_float32, pick_device
from affectflow.features.vision.face.options import RgbImage
from affectflow.pretrained.hub import Pretrained

USUAL_SIZE = 224  # pixels


class ImageModel:
    def __init__(self, pretrained: Pretrained, pooling: str) -> None:
        self._processor = pretrained.load(AutoImageProcessor, backend="pil")
        model = pretrained.load_model(AutoModel)
        self._mean = pooling == "mean"
        self._device = pick_device()
        # CLIP and its like hold a text model too.
        self._model = getattr(model, "vision_model", model).to(self._device).eval()
        if hasattr(self._model.config, "mask_ratio"):
            self._model.config.mask_ratio = 0.0  # A masked autoencoder would drop patches at random.
        self.size = self._input_size()
        self.width: int = self.embed([np.zeros((self.size, self.size, 3), np.uint8)]).shape[1]

    def _input_size(self) -> int:
        crops = getattr(self._processor, "do_center_crop", False)
        size = self._processor.crop_size if crops else self._processor.size
        return int(size.get("height") or size.get("shortest_edge") or USUAL_SIZE)

    def embed(self, images: Sequence[RgbImage]) -> NDArray[np.float32]:
        """[N, width] from N images of `size` by `size`."""
        pixels = self._processor(images, do_resize=False, do_center_crop=False, return_tensors="pt")
        with torch.inference_mode(), fast_float32(self._device):
            output = self._model(pixel_values=pixels["pixel_values"].to(self._device))
        states, pooled = output.last_hidden_state, getattr(output, "pooler_output", None)
        if not self._mean and pooled is not None:
            vectors = pooled.flatten(1)
        elif states.ndim == 4:  # [N, channels, height, width]
            vectors = states.mean(dim=(2, 3))
        elif not self._mean and hasattr(getattr(self._model, "embeddings", None), "cls_token"):
            vectors = states[:, 0]
        else:
            vectors = states.mean(dim=1)
        return vectors.cpu().numpy()
