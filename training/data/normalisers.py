"""Standardising columns by the training rows."""

from collections.abc import Mapping

import numpy as np
import torch

from affectflow.errors import AffectflowError
from affectflow.records import Modality
from affectflow.training.batch import Flags, Rows
from affectflow.training.data.streams import Streams
from affectflow.training.method import MethodOptions
from affectflow.training.spec import Normaliser

ROWS_PER_CHUNK = 32  # when statistics are summed
CONSTANT_BELOW = 1e-6  # a column's deviation, relative to its mean or the usual one; less is rounding
LEAST_SPEAKER_ROWS = 5  # the mean of fewer would take away what tells their labels apart
LINEAR_DEVIATIONS = 5.0
TEXT_LENGTH = 8.0  # of a stored vector, at most, unless `text_scale` is set
NEEDS_SPEAKERS = "This model standardises by speaker, so it scores only a store in which every row names one."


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
        usual = np.median(deviation) if len(deviation) else 0  # Fine-tuned text has no columns.
        varies = deviation > CONSTANT_BELOW * np.maximum(np.abs(mean), max(usual, CONSTANT_BELOW))
        normalisers[streams.modalities[number]] = Normaliser(
            mean=mean.tolist(), scale=np.where(varies, deviation, 1).tolist()
        )
    return normalisers


def with_gains(
    normalisers: Mapping[Modality, Normaliser], options: MethodOptions
) -> dict[Modality, Normaliser]:
    """Adam moves each weight by about its rate, so the larger a stream's values, the sooner it is learnt.

    On 768 columns of deviation 1, an LSTM's gates saturate in the first epochs.
    """
    return {
        modality: each.model_copy(
            update={
                "gain": getattr(options, f"{modality}_scale")
                or min(1.0, TEXT_LENGTH / max(1, len(each.scale)) ** 0.5)
            }
        )
        for modality, each in normalisers.items()
    }


def speaker_normalisers(
    streams: Streams, rows: Rows, keep: Flags
) -> tuple[Rows, list[dict[Modality, Normaliser]]]:
    """Each row's speaker, as a position among the speakers' normalisers of audio and vision.

    They are fitted on these rows alone, from the steps that owe nothing to the text.
    """
    if any(streams.speakers[row] is None for row in rows):
        raise AffectflowError(NEEDS_SPEAKERS)
    names, owners = np.unique([streams.speakers[row] for row in rows], return_inverse=True)
    has = streams.lengths(rows, keep & [modality != "text" for modality in streams.modalities]) > 0
    own = (owners == number for number in range(len(names)))
    return owners, [
        fit_normalisers(streams, rows[each], has[each] & (has[each].sum(0) >= LEAST_SPEAKER_ROWS))
        for each in own
    ]


def tame(deviations: torch.Tensor) -> torch.Tensor:
    """Beyond a few deviations, grow by the logarithm. Nothing is clipped, and order is kept.

    A column that barely moves in the training rows, such as COVAREP's lowest phases, can lie thousands
    of deviations out for a new speaker, and would then decide the prediction alone.
    """
    within = deviations.clamp(-LINEAR_DEVIATIONS, LINEAR_DEVIATIONS)
    beyond = deviations - within
    return within.add_(beyond.abs().log1p_().copysign_(beyond))
