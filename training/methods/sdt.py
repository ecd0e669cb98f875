"""SDT. Ma, Wang, Lin, Zhang, Zhang and Xu: A Transformer-Based Model With Self-Distillation for Multimodal
Emotion Recognition in Conversations. IEEE Transactions on Multimedia 2024.

Every modality attends over the dialogue to each modality, and gates fuse the results. The fused prediction
teaches a head for each modality.
"""

from collections.abc import Iterator
from itertools import product

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from affectflow.records import Modality
from affectflow.training.batch import Lesson, Rows
from affectflow.training.fitting.precision import large_layers
from affectflow.training.method import Dropout, Losses, Phase, Update, by_corpus
from affectflow.training.methods.dialogue import DialogueMethod, DialogueOptions
from affectflow.training.nn.attention import Attention, positions
from affectflow.training.nn.conversation import Conversation
from affectflow.training.nn.encoders import Named, mlp
from affectflow.training.nn.losses import EXCLUDED_LOGIT, mean_of
from affectflow.training.spec import Spec

HEADS = 8
SPEAKER_SLOTS = 9  # later speakers share the last one


class Pair(nn.Module):
    """y from a source modality to a target, for the rows that show the target."""

    def __init__(self, options: SDT.Options) -> None:
        super().__init__()
        width, self.dropout = options.width, nn.Dropout(options.dropout)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.mix = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)
        self.mlp = mlp(width, width, width, dropout=options.dropout, activation=nn.GELU)
        self.gate = nn.Identity() if options.fixed_gates else nn.Linear(width, width, bias=False)

    def forward(self, target: Tensor, source: Tensor, asking: Tensor, attention: Attention) -> Tensor:
        """`asking` picks the rows of `target` whose dialogue has a key."""
        y = self.dropout(target)
        keys, values = self.key_value(y if source is target else self.dropout(source)).chunk(2, 1)
        chance = self.dropout.p if self.training else 0.0
        attended = self.mix(attention(self.query(y.index_select(0, asking)), keys, values, HEADS, chance))
        y = y.index_add(0, asking, self.dropout(attended).to(y.dtype))
        y = y + self.dropout(self.mlp(self.norm(y)))
        return y * self.gate(y).sigmoid()


def gated_fusion(h: Tensor, scores: Tensor, present: Tensor) -> Tensor:
    """From [N, M, width], by a softmax over the modalities that are present, for each coordinate."""
    return (scores.where(present[..., None], EXCLUDED_LOGIT).softmax(1) * h).sum(1)


class SDT(DialogueMethod):
    version = 1

    class Options(DialogueOptions):
        epochs: PositiveInt = by_corpus(150, meld=50)
        batch_size: PositiveInt = by_corpus(16, meld=8)
        learning_rate: PositiveFloat = by_corpus(1e-4, meld=5e-6)
        temperature: PositiveFloat = by_corpus(1.0, meld=8.0)
        width: int = Field(1024, gt=0, multiple_of=HEADS)
        dropout: Dropout = 0.5
        fixed_gates: bool = by_corpus(False, meld=True)
        """Keep each pair's gate at the identity."""
        class_weights: bool = by_corpus(False, iemocap=True)
        """As `train.task.class_weights`, for this method alone."""
        detach_teacher: bool = False
        """Let only the heads of the modalities move towards the fused prediction."""

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        width, modalities = options.width, spec.modalities
        self.coding = spec.labels.with_options(class_weights=True) if options.class_weights else spec.labels
        self.project = Named((m, nn.Linear(columns, width, bias=False)) for m, columns in self.widths.items())
        self.speakers = nn.Embedding(SPEAKER_SLOTS, width)
        self.pairs = Named((f"{s}_to_{t}", Pair(options)) for s, t in product(modalities, repeat=2))
        self.reduce = Named((m, nn.Linear(len(modalities) * width, width)) for m in modalities)
        self.fusion, self.head = nn.Linear(width, width, bias=False), nn.Linear(width, spec.outputs)
        self.heads = Named(
            (m, nn.Sequential(nn.ReLU(), nn.Dropout(options.dropout), nn.Linear(width, spec.outputs)))
            for m in modalities
        )

    def _attention(self, talk: Conversation, targets: Rows, sources: Rows) -> tuple[Tensor, Attention]:
        keys = talk.counts_of(sources)
        asking = keys[talk.dialogue[targets]].nonzero()[0]
        return talk.tensor(asking), Attention(talk.counts_of(targets[asking]), keys, talk.device)

    def enhance(self, talk: Conversation) -> dict[Modality, Tensor]:
        """h for each modality, in just the rows that show it."""
        added = positions(int(talk.counts.max()), self.options.width, talk.device)[talk.place]
        added = added + self.speakers(talk.tensor(talk.speaker.clip(max=SPEAKER_SLOTS - 1)))
        shown, h = talk.shown, {}
        with large_layers(talk.device):
            x = {m: self.project[m](talk.vectors[m][rows]) + added[rows] for m, rows in shown.items()}
            for t in shown:
                ys = [
                    self.pairs[f"{s}_to_{t}"](x[t], x[s], *self._attention(talk, shown[t], shown[s]))
                    for s in shown
                ]
                h[t] = self.reduce[t](torch.cat(ys, 1)).float()
        return h

    def fuse(self, talk: Conversation, enhanced: dict[Modality, Tensor]) -> Tensor:
        h = torch.stack([talk.spread(talk.shown[m], own) for m, own in enhanced.items()], 1)
        return self.head(gated_fusion(h, self.fusion(h), talk.present))

    def converse(self, talk: Conversation) -> Tensor:
        return self.fuse(talk, self.enhance(talk))

    def losses(self, lesson: Lesson) -> Losses:
        talk, options = self.conversation(lesson.batch), self.options
        labels, enhanced = talk.sort(lesson.labels), self.enhance(talk)
        fused = self.fuse(talk, enhanced)
        teacher, unimodal, distilled = fused.detach() if options.detach_teacher else fused, [], []
        for modality, h in enhanced.items():
            if len(rows := talk.shown[modality]):
                own = self.heads[modality](h)
                unimodal.append(self.coding.loss(own, labels[rows]) * len(rows))
                distilled.append(self.coding.disagreement(teacher[rows], own, options.temperature).sum())
        return {
            "task": self.coding.loss(fused, labels),
            "unimodal": mean_of(unimodal, fused) * len(unimodal) / len(labels),
            "distillation": mean_of(distilled, fused) * len(distilled) / len(labels),
        }

    def dialogue_phases(self) -> Iterator[Phase]:
        options, update = self.options, Update(self.losses, self.groups())
        yield Phase("train", [update], options.epochs, options.batch_size, by_dialogue=True)
