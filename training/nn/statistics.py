"""Statistics over a stream's steps. A mean or a last state hides the spread and range."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from affectflow.records import Modality
from affectflow.training.batch import Batch, Stream
from affectflow.training.data.feed import Feed
from affectflow.training.data.normalisers import tame
from affectflow.training.method import Method, MethodOptions, by_corpus, since_added
from affectflow.training.nn.encoders import Named
from affectflow.training.spec import Spec

# A wider stream is a model's states. Their mean holds the rest, and more inputs are only learnt by heart.
MOST_COLUMNS = 256
CONSTANT_BELOW = 1e-3  # a statistic's deviation over the training rows, in deviations of its column
DROPOUT = 0.2
# On these a published method is compared with its paper's table, so it keeps its paper's encoders.
PAPERS_CORPORA = ("mosi", "mosei", "iemocap", "msp_improv", "ch_sims", "ch_sims_v2")


class Statistics(nn.Module):
    """Each column's mean, deviation, highest and lowest value, standardised and projected. Zero if absent."""

    centre: Tensor
    gain: Tensor
    """[2, statistics]: for rows without text and with it. The grid has the pauses, and words do not."""

    def __init__(self, modality: Modality, spec: Spec, width: int, dropout: float = DROPOUT) -> None:
        super().__init__()
        columns, self._stream_gain = spec.widths[modality], spec.normalisers[modality].gain
        self.modality, self._only_mean = modality, columns > MOST_COLUMNS
        count = columns if self._only_mean else 4 * columns
        self.register_buffer("centre", torch.zeros(2, count))
        self.register_buffer("gain", torch.ones(2, count))
        self.project = nn.Sequential(nn.Dropout(dropout), nn.Linear(count, width))

    def forward(self, batch: Batch) -> Tensor:
        stream = batch[self.modality]
        view = batch["text"].present.long() if "text" in batch.streams else 0
        standard = tame((self.measure(stream) - self.centre[view]) * self.gain[view])
        return self.project(standard * self._stream_gain) * stream.present[:, None]

    def measure(self, stream: Stream) -> Tensor:
        stream = Stream(stream.values / self._stream_gain, stream.mask)
        mean = stream.mean()
        if self._only_mean:
            return mean
        # Padding takes the mean, which moves neither extreme and adds nothing to the squares.
        filled = stream.values.where(stream.mask[..., None], mean[:, None])
        squares = Stream((filled - mean[:, None]).square(), stream.mask).mean()
        return torch.cat([mean, (squares + CONSTANT_BELOW**2).sqrt(), filled.amax(1), filled.amin(1)], 1)


def standardise_statistics(model: Method, train: Feed) -> None:
    """By the training rows. A statistic that never varies there is not read."""
    modalities = np.array(model.spec.modalities)
    for module in (each for each in model.modules() if isinstance(each, Statistics)):
        for view in range(1 + ("text" in modalities)):
            keep, found = np.isin(modalities, [module.modality, *["text"] * view]), []
            for places in train.passes(np.arange(len(train)), keep, model.steps_per_pass):
                stream = train.batch(places, keep)[module.modality]
                found.append(module.measure(stream)[stream.present])
            if len(measured := torch.cat(found)):
                deviation, module.centre[view] = torch.std_mean(measured, 0, correction=0)
                module.gain[view] = torch.where(deviation > CONSTANT_BELOW, 1 / deviation, 0)


class StatisticsOptions(MethodOptions):
    statistics: bool = since_added(by_corpus(True, **dict.fromkeys(PAPERS_CORPORA, False)), before=False)
    """Read statistics over the steps of audio and vision, which the paper's encoders do not."""


class AddedStatistics(Named[Statistics]):
    def __init__(self, options: StatisticsOptions, spec: Spec, widths: Mapping[Modality, int]) -> None:
        chosen = [modality for modality in widths if modality != "text" and options.statistics]
        super().__init__((m, Statistics(m, spec, widths[m])) for m in chosen)

    def forward(self, batch: Batch, modality: Modality, encoded: Tensor) -> Tensor:
        return encoded + self[modality](batch) if modality in self._modules else encoded
