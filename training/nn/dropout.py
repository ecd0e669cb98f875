"""Dropout of many values at once."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from affectflow.training.batch import Batch

BULK_ABOVE = 8192  # values; fewer do not repay the seeding of a generator


def bulk_dropout(values: Tensor, chance: float) -> Tensor:
    """As torch's, which on a CPU draws one number at a time. The seed comes from torch's generator."""
    count = values.numel()
    if count <= BULK_ABOVE or not values.is_cpu:
        return nn.functional.dropout(values, chance)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(count // 2 + 1).view(np.uint32)
    kept = torch.from_numpy((bits[:count] >= int(chance * 2**32)).view(np.uint8))
    return values * kept.view(values.shape).to(values.dtype).div_(1 - chance)


class TextDropout(nn.Dropout):
    """Of the values of stored text vectors. With none, a model learns a thousand rows of them by heart."""

    def forward(self, batch: Batch) -> Batch:  # type: ignore[override]
        if not (self.training and self.p and "text" in batch.streams):
            return batch
        text = batch["text"]
        return replace(
            batch, streams={**batch.streams, "text": text.unpack(bulk_dropout(text.packed(), self.p))}
        )
