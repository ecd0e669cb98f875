"""Dropout for large tensors. On a CPU, torch's own spends most of its time drawing one number at a time."""

import numpy as np
import torch
from torch import Tensor, nn

BULK_ABOVE = 8192  # elements; fewer do not repay the seeding of a generator


def bulk_dropout(values: Tensor, chance: float) -> Tensor:
    """As torch's in training. Its seed comes from torch's generator, so it repeats whenever that does."""
    count = values.numel()
    if not chance or count <= BULK_ABOVE or not values.is_cpu:
        return nn.functional.dropout(values, chance)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(count // 2 + 1).view(np.uint32)
    kept = torch.from_numpy((bits[:count] >= int(chance * 2**32)).view(np.uint8))
    return values * kept.view(values.shape).to(values.dtype).div_(1 - chance)


class BulkDropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return bulk_dropout(values, self.p) if self.training else values
