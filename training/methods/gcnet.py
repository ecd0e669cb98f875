"""GCNet. Lian, Chen, Sun, Liu and Tao: GCNet: Graph Completion Network for Incomplete Multimodal Learning in
Conversation. IEEE TPAMI 2023.

Two graphs join each turn to its neighbours, one by time and one by speaker. From what they gather, one head
predicts the label and another restores the turn's hidden modalities.
"""

from collections.abc import Iterator

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from affectflow.training.batch import Lesson, Rows, Stream
from affectflow.training.method import Dropout, Losses, Phase
from affectflow.training.methods.dialogue import DialogueMethod, MixedOptions
from affectflow.training.nn.conversation import Conversation
from affectflow.training.nn.losses import EXCLUDED_LOGIT, divergence, task_loss
from affectflow.training.spec import Spec

TIME_RELATIONS = 3  # earlier, itself and later


def neighbours(talk: Conversation, window: int) -> tuple[Rows, Rows]:
    """The edges: each row, and a row of its dialogue that is at most `window` places away."""
    places = talk.place[:, None] + np.arange(-window, window + 1)
    rows, offsets = np.nonzero((places >= 0) & (places < talk.counts[talk.dialogue, None]))
    return rows, rows + offsets - window


class OverTurns(nn.Module):
    """Two bidirectional LSTM layers over each dialogue. They never meet padding."""

    def __init__(self, columns: int, width: int, dropout: float) -> None:
        super().__init__()
        self.first, self.second = (nn.LSTM(size, width, bidirectional=True) for size in (columns, 2 * width))
        self.dropout = nn.Dropout(dropout)  # cuDNN's own has a state that a resumed fit could not restore.

    def forward(self, values: Tensor, talk: Conversation) -> Tensor:
        padded = talk.padded(values)
        turns = pack_padded_sequence(padded.values, talk.counts.tolist(), True, enforce_sorted=False)
        states = self.second(PackedSequence(self.dropout(self.first(turns)[0].data), *turns[1:]))[0]
        return Stream(pad_packed_sequence(states, batch_first=True)[0], padded.mask).packed()


class Branch(nn.Module):
    def __init__(self, relations: int, options: GCNet.Options) -> None:
        super().__init__()
        state, graph = 2 * options.width, options.width // 2
        self.relations, width = relations, state + graph
        self.own, self.by_relation = nn.Linear(state, graph), nn.Linear(state, relations * graph, bias=False)
        self.own_again, self.summed = nn.Linear(graph, graph), nn.Linear(graph, graph, bias=False)
        self.over_turns = OverTurns(width, width, options.dropout)
        self.match = nn.Linear(2 * width, 2 * width) if options.attention else None
        self.output = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU())

    def gather(self, h: Tensor, talk: Conversation, rows: Rows, others: Rows, relation: Rows) -> Tensor:
        """v [N, graph width], over the edges from `others` to `rows`."""
        groups, to = rows * self.relations + relation, talk.tensor(rows)
        sent = self.by_relation(h).view(len(h) * self.relations, -1)
        sent = sent.index_select(0, talk.tensor(others * self.relations + relation))
        u = self.own(h).index_add(0, to, sent / talk.tensor(np.bincount(groups)[groups, None]))
        return self.own_again(u).index_add(0, to, self.summed(u).index_select(0, talk.tensor(others)))

    def forward(self, h: Tensor, talk: Conversation, *edges: Rows) -> Tensor:
        o = self.over_turns(torch.cat([h, self.gather(h, talk, *edges)], 1), talk)
        if self.match:
            turns = talk.padded(o)
            scores = (self.match(turns.values) @ turns.values.mT).tanh()
            weights = scores.where(turns.mask[:, None], EXCLUDED_LOGIT).softmax(2)
            o = Stream(weights @ turns.values, turns.mask).packed()
        return self.output(o)


class GCNet(DialogueMethod):
    version = 1

    class Options(MixedOptions):
        epochs: PositiveInt = 100
        width: int = Field(200, gt=0, multiple_of=2)
        """Of the first LSTM, in each direction. The other widths follow it."""
        window: PositiveInt = 2
        dropout: Dropout = 0.5
        attention: bool = False
        reconstruction_weight: NonNegativeFloat = 1.0

    search_on = "all"

    def __init__(self, options: Options, spec: Spec) -> None:
        super().__init__(options, spec)
        columns, width = sum(self.widths.values()), 2 * options.width + options.width // 2
        self.over_turns = OverTurns(columns, options.width, options.dropout)
        self.by_time = Branch(TIME_RELATIONS, options)
        self.by_speaker = Branch({1: 1, 2: 4}.get(spec.most_speakers, 2), options)
        self.head, self.restore = nn.Linear(width, spec.outputs), nn.Linear(width, columns)

    def speaker_relation(self, own: Rows, other: Rows) -> Rows:
        """The ordered pair if no training dialogue has more than two speakers, and else same or other."""
        if self.spec.most_speakers > 2:
            return (own != other).astype(np.int64)
        last = self.spec.most_speakers - 1
        return 2 * own.clip(max=last) + other.clip(max=last)

    def represent(self, talk: Conversation) -> Tensor:
        h = self.over_turns(torch.cat(list(talk.vectors.values()), 1), talk)
        rows, others = neighbours(talk, self.options.window)
        speakers = self.speaker_relation(talk.speaker[rows], talk.speaker[others])
        by_time = self.by_time(h, talk, rows, others, np.sign(others - rows) + 1)
        return by_time + self.by_speaker(h, talk, rows, others, speakers)

    def converse(self, talk: Conversation) -> Tensor:
        return self.head(self.represent(talk))

    def reconstruction_loss(self, restored: Tensor, talk: Conversation, whole: Conversation) -> Tensor:
        pairs = zip(restored.split(list(self.widths.values()), 1), whole.vectors.values(), strict=True)
        errors = torch.stack([divergence("mse", *pair) for pair in pairs], 1)
        return (errors * (whole.present & ~talk.present)).sum(1).mean()

    def losses(self, lesson: Lesson) -> Losses:
        talk = whole = self.conversation(lesson.batch)
        if not torch.equal(lesson.available, lesson.batch.present):
            whole = self.conversation(lesson.view(lesson.available))
        b = self.represent(talk)
        return {
            "task": task_loss(self.head(b), talk.sort(lesson.labels), squared=True),
            "reconstruction": self.options.reconstruction_weight
            * self.reconstruction_loss(self.restore(b), talk, whole),
        }

    def dialogue_phases(self) -> Iterator[Phase]:
        yield self.mixed_phase("train", self.losses)
