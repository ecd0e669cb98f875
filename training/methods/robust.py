"""This project's own method: one model for complete rows, absent modalities and erased steps.

Audio and vision learn first, as a correction to the training rows' prior, and stop at their own best epoch.
Text then learns a correction to that. So what says nothing leaves the prediction where it was.
"""

from collections.abc import Iterator

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from affectflow.training.batch import Batch, Flags, Lesson, Stream
from affectflow.training.masks import subsets
from affectflow.training.method import Dropout, Group, Losses, Method, Phase, Update
from affectflow.training.nn.dropout import TextDropout
from affectflow.training.nn.encoders import Named, mlp
from affectflow.training.nn.losses import task_loss
from affectflow.training.nn.statistics import Statistics
from affectflow.training.nn.summaries import FineTuningOptions
from affectflow.training.nn.text_model import TEXT_MODEL_DROPOUT, TextModel
from affectflow.training.spec import Spec

KERNEL = 3  # words


def without_erased(stream: Stream) -> Stream:
    """An erased step is all zeros. Counted, it would draw a mean and a deviation towards zero."""
    return Stream(stream.values, stream.mask & stream.values.ne(0).any(2))


class StoredText(nn.Module):
    """Each word with its neighbours, then the mean and the maximum over the words."""

    def __init__(self, columns: int, options: Robust.Options) -> None:
        super().__init__()
        width, self.dropout = options.width, TextDropout(options.text_dropout)
        self.embed = nn.Sequential(nn.Linear(columns, width), nn.GELU())
        self.neighbours = nn.Sequential(nn.Conv1d(width, width, KERNEL, padding="same"), nn.GELU())
        self.project = nn.Sequential(nn.Dropout(options.dropout), nn.Linear(2 * width, width))

    def forward(self, batch: Batch) -> Tensor:
        words = self.dropout(Batch({"text": without_erased(batch["text"])}))["text"].map(self.embed)
        words = words.with_values(words.values + self.neighbours(words.values.mT).mT)
        highest = words.values.masked_fill(~words.mask[..., None], -torch.inf).amax(1)
        return self.project(torch.cat([words.mean(), highest.where(words.present[:, None], 0)], 1))


class Robust(Method):
    version = 1

    class Options(FineTuningOptions):
        first_epochs: PositiveInt = 40
        """Of audio and vision, where text follows."""
        width: PositiveInt = 128
        dropout: Dropout = 0.2
        text_dropout: Dropout = 0.5
        """Of the stored vectors' values."""
        step_erasure: bool = True
        text_learning_rate: PositiveFloat = 2e-5
        text_weight_decay: NonNegativeFloat = 0.0

    search_on = "all"
    prior: Tensor

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        width, dropout = options.width, options.dropout
        self.others = [modality for modality in spec.modalities if modality != "text"]
        self.register_buffer("prior", torch.tensor(spec.labels.prior))
        self.statistics = Named((m, Statistics(m, spec, width, dropout)) for m in self.others)
        if self.others:
            self.first_head = mlp(len(self.others) * width, width, width, spec.outputs, dropout=dropout)
        self.model = TextModel(spec.text_model, spec.vocabulary, "mean") if spec.text_model else None
        if "text" in spec.modalities:
            self.text = (
                nn.Sequential(nn.Dropout(TEXT_MODEL_DROPOUT), nn.Linear(self.model.width, width))
                if self.model
                else StoredText(spec.widths["text"], options)
            )
            self.head = mlp(len(spec.modalities) * width, width, spec.outputs, dropout=dropout)

    @classmethod
    def fine_tunes(cls, options: Options) -> bool:
        return options.fine_tune

    def _encode_others(self, batch: Batch) -> Tensor:
        """[B, audio and vision, width]"""
        kept = Batch({m: s if m == "text" else without_erased(s) for m, s in batch.streams.items()})
        vectors = [self.statistics[modality](kept) for modality in self.others]
        return torch.stack(vectors, 1) if vectors else self.prior.new_zeros(len(batch.present), 0, 1)

    def _encode_text(self, batch: Batch) -> Tensor:
        """[B, width]; zero for rows with no text."""
        return self.text(self.model(batch) if self.model else batch) * batch["text"].present[:, None]

    def _predict(self, others: Tensor, text: Tensor | None = None) -> Tensor:
        outputs, joined = self.prior.expand(len(others), -1), others.flatten(1)
        if self.others:
            outputs = outputs + self.first_head(joined) * joined.ne(0).any(1, keepdim=True)
        if text is not None:
            outputs = outputs + self.head(torch.cat([text, joined], 1)) * text.ne(0).any(1, keepdim=True)
        return outputs

    def first_forward(self, batch: Batch) -> Tensor:
        return self._predict(self._encode_others(batch))

    def forward(self, batch: Batch) -> Tensor:
        text = self._encode_text(batch) if "text" in batch.streams else None
        return self._predict(self._encode_others(batch), text)

    def _loss_over_subsets(self, lesson: Lesson, text: Tensor | None) -> Losses:
        """The encoders run once, and the heads on every subset of audio and vision."""
        others, keeps = self._encode_others(lesson.batch), subsets(len(self.others))
        if text is not None:
            keeps = np.pad(keeps, ((1, 0), (0, 0)))
            text = text.repeat(len(keeps), 1)
        shown = (others * torch.as_tensor(keeps, device=others.device)[:, None, :, None]).flatten(0, 1)
        return {"task": task_loss(self._predict(shown, text), torch.cat([lesson.labels] * len(keeps)))}

    def first_losses(self, lesson: Lesson) -> Losses:
        return self._loss_over_subsets(lesson, None)

    def losses(self, lesson: Lesson) -> Losses:
        return self._loss_over_subsets(lesson, self._encode_text(lesson.batch))

    def phases(self) -> Iterator[Phase]:
        options, has_text = self.options, "text" in self.spec.modalities
        if self.others:
            first = self.statistics, self.first_head
            yield Phase(
                "audio_vision",
                [Update(self.first_losses, self._groups(*first))],
                options.first_epochs if has_text else options.epochs,
                options.batch_size,
                sampler=self._hide_text,
                validate_on="all",
                forward=self.first_forward if has_text else None,
            )
            for module in first:
                module.requires_grad_(False)
        if has_text:
            groups = self._groups(self.text, self.head)
            if self.model:
                groups += self.model.groups(options.text_learning_rate, options.text_weight_decay)
            yield Phase(
                "text", [Update(self.losses, groups)], options.epochs, options.batch_size, validate_on="all"
            )

    def _groups(self, *modules: nn.Module) -> list[Group]:
        options = self.options
        return [Group(module.parameters(), options.learning_rate, options.weight_decay) for module in modules]

    def _hide_text(self, available: Flags, generator: np.random.Generator) -> Flags:
        """From half of the rows, so that audio and vision are met both by word and on the grid."""
        is_text = np.array(self.spec.modalities) == "text"
        return available & ~(is_text & (generator.random((len(available), 1)) < 0.5))
