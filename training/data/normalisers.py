"""Standardising columns by the training rows."""

import numpy as np
import torch

from affectflow.records import Modality
from affectflow.training.batch import Flags, Rows
from affectflow.training.data.streams import Streams
from affectflow.training.spec import Normaliser

ROWS_PER_CHUNK = 32  # when statistics are summed
CONSTANT_BELOW = 1e-6  # a column's deviation relative to its mean; less than this is rounding
LINEAR_DEVIATIONS = 5.0


def fit_normalisers(streams: Streams, rows: Rows, keep: Flags) -> dict[Modality, Normaliser]:
    """Each column's mean and deviation over the valid steps of these rows."""
    sums: dict[int, torch.Tensor] = {}
    counts = [0] * len(streams.modalities)
    for number, table, places in streams.tables(rows, keep):
        for chunk in np.split(rows[places], range(ROWS_PER_CHUNK, len(places), ROWS_PER_CHUNK)):
            owners, steps = table.steps(chunk)
            values = table.read(chunk[owners], steps).double()
            # One of a modality's two tables may be on the GPU while the other was too large for it.
            moments = torch.stack([values.sum(0), values.square_().sum(0)]).cpu()
            sums[number] = moments + sums.get(number, 0)
            counts[number] += len(steps)
    normalisers = {}
    for number, total in sums.items():
        mean, square = total.numpy() / counts[number]
        deviation = np.sqrt(np.maximum(square - mean**2, 0))
        varies = deviation > CONSTANT_BELOW * np.maximum(np.abs(mean), CONSTANT_BELOW)
        normalisers[streams.modalities[number]] = Normaliser(
            mean=mean.tolist(), scale=np.where(varies, deviation, 1).tolist()
        )
    return normalisers


def tame(deviations: torch.Tensor) -> torch.Tensor:
    """Beyond a few deviations, grow by the logarithm. Nothing is clipped, and order is kept.

    A column that barely moves in the training rows, such as COVAREP's lowest phases, can lie thousands
    of deviations out for a new speaker, and would then decide the prediction alone.
    """
    within = deviations.clamp(-LINEAR_DEVIATIONS, LINEAR_DEVIATIONS)
    beyond = deviations - within
    return within.add_(beyond.abs().log1p_().copysign_(beyond))
