"""The two sets of per-modality encoders that give zeros for an absent modality, with their options."""

from collections.abc import Sequence
from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from affectflow.records import Modality
from affectflow.training.batch import Batch
from affectflow.training.method import Dropout, Group, MethodOptions, by_corpus
from affectflow.training.nn.dropout import TextDropout
from affectflow.training.nn.encoders import MeanPooled, Named, Recurrent, mlp
from affectflow.training.nn.statistics import AddedStatistics, Statistics, StatisticsOptions
from affectflow.training.nn.text_model import TextModel
from affectflow.training.spec import Spec


class SummaryOptions(StatisticsOptions):
    text_width: PositiveInt = 64
    audio_width: PositiveInt = 32
    vision_width: PositiveInt = 32
    fusion_width: PositiveInt = 128
    weight_averaging: Dropout = 0.99
    dropout: Dropout = 0.2
    text_dropout: Dropout = by_corpus(0.5)
    """Of the stored vectors' values. Null is valid, since it stands in params that `init` once wrote."""


class Summaries(nn.Module):
    """The baselines' encoders: an LSTM for text, and else statistics or an MLP of the mean."""

    def __init__(self, options: SummaryOptions, spec: Spec) -> None:
        super().__init__()
        self.widths: dict[Modality, int] = {m: getattr(options, f"{m}_width") for m in spec.modalities}
        self.text_dropout = TextDropout(options.text_dropout)

        def encoder(modality: Modality, columns: int, width: int) -> nn.Module:
            if modality == "text":
                return Recurrent(columns, width)
            if options.statistics:
                return Statistics(modality, spec, width, options.dropout)
            return MeanPooled(mlp(columns, width, width, dropout=options.dropout))

        self.encoders = Named((m, encoder(m, spec.widths[m], width)) for m, width in self.widths.items())

    def forward(self, batch: Batch) -> list[Tensor]:
        batch, encoders = self.text_dropout(batch), {m: self.encoders[m] for m in self.widths}
        return [
            encode(batch if isinstance(encode, Statistics) else batch[m]) for m, encode in encoders.items()
        ]


class FineTuningOptions(MethodOptions):
    fine_tune: bool = True
    """Fine-tune the text model, where the text stream comes from one. Else its stored vectors are used."""
    text_learning_rate: PositiveFloat = 5e-5
    text_weight_decay: NonNegativeFloat = 1e-3


class SelfMMEncoderOptions(FineTuningOptions, StatisticsOptions):
    audio_width: PositiveInt = 16
    vision_width: PositiveInt = 32
    audio_learning_rate: PositiveFloat = 5e-3
    vision_learning_rate: PositiveFloat = by_corpus(5e-3, mosei=1e-4)
    audio_weight_decay: NonNegativeFloat = by_corpus(1e-3, mosei=0.0)
    vision_weight_decay: NonNegativeFloat = by_corpus(1e-3, mosei=0.0)
    weight_decay: NonNegativeFloat = by_corpus(1e-3, mosei=1e-2)
    accumulation: PositiveInt = 4
    """Batches per optimiser step."""


class SelfMMEncoders(nn.Module):
    """The text model's first piece, or the mean stored vector; a projected LSTM for audio and vision."""

    def __init__(self, options: SelfMMEncoderOptions, spec: Spec) -> None:
        super().__init__()
        self._options = options
        self.text = TextModel(spec.text_model, spec.vocabulary, "first") if spec.text_model else None
        self.widths: dict[Modality, int] = {
            m: getattr(options, f"{m}_width") if m != "text" else self.text.width if self.text else columns
            for m, columns in spec.widths.items()
        }
        self.recurrent = Named(
            (m, nn.Sequential(Recurrent(spec.widths[m], width), nn.Linear(width, width)))
            for m, width in self.widths.items()
            if m != "text"
        )
        self.statistics = AddedStatistics(options, spec, self.widths)

    def forward(self, batch: Batch) -> dict[Modality, Tensor]:
        return {modality: self._encode(modality, batch) for modality in self.widths}

    def _encode(self, modality: Modality, batch: Batch) -> Tensor:
        stream = batch[modality]
        if modality == "text":
            return self.text(batch) if self.text else stream.mean()
        return self.statistics(batch, modality, self.recurrent[modality](stream) * stream.present[:, None])

    def groups(self, rest: Sequence[nn.Module]) -> list[Group]:
        """Each encoder at its own rate, and `rest` at the common one."""
        options: Any = self._options
        common = [*rest, *self.statistics.children()]
        groups = [
            Group(module.parameters(), options.learning_rate, options.weight_decay) for module in common
        ]
        for name, module in self.recurrent.named_children():
            rate, decay = getattr(options, f"{name}_learning_rate"), getattr(options, f"{name}_weight_decay")
            groups.append(Group(module.parameters(), rate, decay))
        if self.text:
            groups += self.text.groups(options.text_learning_rate, options.text_weight_decay)
        return groups
