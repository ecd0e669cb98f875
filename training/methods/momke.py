"""MoMKE. Xu, Jiang and Liang: Leveraging Knowledge of Modality Experts for Incomplete Multimodal Learning.
ACM Multimedia 2024.

Each modality first trains an expert, which attends over the turns of a dialogue. Then every modality that is
present passes all experts, and a router weighs what they make of it.
"""

from collections.abc import Iterator

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from affectflow.records import Modality
from affectflow.training.batch import Batch, Lesson
from affectflow.training.method import Criterion, Dropout, Losses, Phase, Update, by_corpus
from affectflow.training.methods.dialogue import DialogueMethod, MixedOptions
from affectflow.training.nn.attention import Attention
from affectflow.training.nn.conversation import Conversation
from affectflow.training.nn.encoders import Named, mlp
from affectflow.training.nn.losses import task_loss
from affectflow.training.spec import Spec

HEADS = 2


def _mlp(width: int, outputs: int, dropout: float) -> nn.Sequential:
    return mlp(width, width, outputs, dropout=dropout, activation=nn.GELU).append(nn.Dropout(dropout))


class Expert(nn.Module):
    def __init__(self, options: MoMKE.Options) -> None:
        super().__init__()
        width, layers = options.width, range(options.layers)
        self.projections = nn.ModuleList(nn.Linear(width, 3 * width) for _ in layers)
        self.mlps = nn.ModuleList(_mlp(width, width, options.dropout) for _ in layers)

    def forward(self, x: Tensor, attention: Attention) -> Tensor:
        for project, network in zip(self.projections, self.mlps, strict=True):
            queries, keys, values = project(x).chunk(3, 1)
            a = attention(queries, keys, values, HEADS, 0.0)
            x = x + a + network(a)
        return x


class MoMKE(DialogueMethod):
    version = 1

    class Options(MixedOptions):
        epochs: PositiveInt = by_corpus(100, mosi=150, mosei=50)
        expert_epochs: PositiveInt | None = None
        """Null: as many as `epochs`."""
        batch_size: PositiveInt = by_corpus(32, iemocap=16)
        learning_rate: PositiveFloat = 1e-4
        criterion: Criterion = "wa"
        width: int = Field(256, gt=0, multiple_of=HEADS)
        layers: PositiveInt = 4
        dropout: Dropout = 0.5

    search_on = "all"

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        width, dropout, modalities = options.width, options.dropout, spec.modalities
        self.project = Named(
            (m, nn.Sequential(nn.Linear(columns, width), nn.Dropout(dropout)))
            for m, columns in self.widths.items()
        )
        self.experts = Named((m, Expert(options)) for m in modalities)
        self.expert_heads = Named((m, nn.Linear(width, spec.outputs)) for m in modalities)
        self.routers = Named((m, _mlp(width, len(modalities), dropout)) for m in modalities)
        joined = len(modalities) * width
        self.fuse = nn.Sequential(nn.Linear(joined, joined), nn.ReLU(), nn.Dropout(dropout))
        self.head = nn.Linear(joined, spec.outputs)

    def inputs(self, talk: Conversation, modality: Modality) -> tuple[Tensor, Attention]:
        """p for just the rows that show the modality, which are each other's keys."""
        rows = talk.shown[modality]
        counts = talk.counts_of(rows)
        return self.project[modality](talk.vectors[modality][rows]), Attention(counts, counts, talk.device)

    def expert_outputs(self, talk: Conversation) -> dict[Modality, Tensor]:
        return {m: self.expert_heads[m](self.experts[m](*self.inputs(talk, m))) for m in self.widths}

    def expert_forward(self, batch: Batch) -> Tensor:
        talk = self.conversation(batch)
        outputs = [talk.spread(talk.shown[m], own) for m, own in self.expert_outputs(talk).items()]
        return talk.restore(torch.stack(outputs).sum(0) / talk.present.sum(1, keepdim=True).clamp(min=1))

    def expert_losses(self, lesson: Lesson) -> Losses:
        talk = self.conversation(lesson.batch)
        labels = talk.sort(lesson.labels)
        return {
            m: task_loss(own, labels[talk.shown[m]], squared=True) * len(own) / len(labels)
            for m, own in self.expert_outputs(talk).items()
            if len(own)
        }

    def mix(self, talk: Conversation, modality: Modality) -> tuple[Tensor, Tensor]:
        """f [N, width], and the router's weights for the rows that show the modality."""
        p, attention = self.inputs(talk, modality)
        r = self.routers[modality](p).softmax(1)
        opinions = torch.stack([expert(p, attention) for expert in self.experts.children()], 1)
        return talk.spread(talk.shown[modality], (r[..., None] * opinions).sum(1)), r

    def converse(self, talk: Conversation, logged: Losses | None = None) -> Tensor:
        features, routes = zip(*(self.mix(talk, modality) for modality in self.widths), strict=True)
        if logged is not None:
            for own, (modality, r) in enumerate(zip(self.widths, routes, strict=True)):
                logged[f"{modality}_own_expert"] = r[:, own].sum() / max(1, len(r))
        f = torch.cat(features, 1)
        return self.head(f + self.fuse(f))

    def losses(self, lesson: Lesson) -> Losses:
        talk = self.conversation(lesson.batch)
        return {"task": task_loss(self.converse(talk, lesson.logged), talk.sort(lesson.labels), squared=True)}

    def dialogue_phases(self) -> Iterator[Phase]:
        options = self.options
        yield Phase(
            "experts",
            [Update(self.expert_losses, self.groups())],
            options.expert_epochs or options.epochs,
            options.batch_size,
            trains_teacher=True,
            forward=self.expert_forward,
            by_dialogue=True,
        )
        yield self.mixed_phase("mixture", self.losses)
