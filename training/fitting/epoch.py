"""One pass over the training rows: what each row shows, the named losses, and the optimisers' steps."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from affectflow.training.batch import Flags, Lesson, Rows
from affectflow.training.data.feed import Feed
from affectflow.training.fitting.averaging import Average
from affectflow.training.fitting.optimisers import set_rate
from affectflow.training.masks import Erasure, drop_slots
from affectflow.training.method import Method, Phase

Step = tuple[int, list[Rows]]
"""Of the optimisers: how many batches it adds up, and the places of each pass in which they are computed."""


@dataclass(frozen=True)
class Part:
    """The training or validation rows of a fold. The loop is never given the test rows."""

    feed: Feed
    labels: Tensor


def run_epoch(
    model: Method,
    phase: Phase,
    epoch: int,
    optimisers: Sequence[torch.optim.Adam],
    train: Part,
    generator: np.random.Generator,
    advance: Callable[[float], None],
    average: Average | None = None,
) -> dict[str, float]:
    """Gives the mean of each named loss. After each step, `advance` is told the share that is done."""
    model.train()
    available, erasure = train.feed.available, None
    if not phase.trains_teacher:
        draws = generator.random((*available.shape, 2))
        available = drop_slots(available, model.options.modality_dropout, draws)
        erasure = Erasure.random(available.shape, generator) if model.options.step_erasure else None
    draw = _draw_dialogues if phase.by_dialogue else _draw_rows
    shown, steps = draw(model, phase, train.feed, available, generator)
    totals: dict[str, Any] = defaultdict(float)
    for optimiser in optimisers:
        set_rate(optimiser, phase, epoch)
    for done, (batches, parts) in enumerate(steps, 1):
        for update, optimiser in zip(phase.updates, optimisers, strict=True):
            for places in parts:
                lesson = make_lesson(train, places, available[places], shown[places], epoch, erasure)
                terms = update.losses(lesson)
                loss = torch.stack(list(terms.values())).sum()
                (loss * (batches * len(places) / sum(map(len, parts)))).backward()
                for name, value in {**terms, **lesson.logged, "train_loss": loss}.items():
                    totals[name] += value.detach() * len(places)
            if update.clip:
                for parameters in optimiser.param_groups:
                    torch.nn.utils.clip_grad_norm_(parameters["params"], update.clip, foreach=True)
            optimiser.step()
            model.zero_grad()
        if average:
            average.update()
        advance(done / len(steps))
    return {name: float(total) / len(train.feed) for name, total in totals.items()}


def _draw_rows(
    model: Method, phase: Phase, feed: Feed, available: Flags, generator: np.random.Generator
) -> tuple[Flags, list[Step]]:
    """What each row shows in an epoch, and the epoch's steps."""
    shown, steps = phase.sampler(available, generator), []
    for group in _cut(generator.permutation(len(feed)), phase.batch_size * phase.accumulation):
        batches = parts = _cut(group, phase.batch_size)
        if model.independent_rows and _is_a_sum(model, phase):
            parts = feed.passes(group, available[group], model.steps_per_pass)
        steps.append((len(batches), parts))
    return shown, steps


def _draw_dialogues(
    model: Method, phase: Phase, feed: Feed, available: Flags, generator: np.random.Generator
) -> tuple[Flags, list[Step]]:
    shown, steps, dialogues = available.copy(), [], feed.dialogues
    for places in dialogues:
        shown[places] = phase.sampler(available[places], generator)
    for group in _cut(generator.permutation(len(dialogues)), phase.batch_size * phase.accumulation):
        batches = parts = [np.concatenate([dialogues[n] for n in b]) for b in _cut(group, phase.batch_size)]
        if _is_a_sum(model, phase):
            parts = feed.dialogue_passes([dialogues[n] for n in group], available, model.steps_per_pass)
        steps.append((len(batches), parts))
    return shown, steps


def _is_a_sum(model: Method, phase: Phase) -> bool:
    """A sum over rows has the same gradient however they are grouped, and fewer passes are faster."""
    return not (phase.compares_rows or model.spec.labels.compares_rows)


def _cut(places: Rows, size: int) -> list[Rows]:
    return np.split(places, range(size, len(places), size))


def make_lesson(
    part: Part, places: Rows, available: Flags, shown: Flags, epoch: int, erasure: Erasure | None = None
) -> Lesson:
    feed, device = part.feed, part.feed.source.device
    rows = torch.as_tensor(places, device=device)
    return Lesson(
        feed.batch(places, shown, erasure),
        part.labels[rows],
        rows,
        torch.as_tensor(available, device=device),
        lambda keep: feed.batch(places, keep.cpu().numpy() & available, erasure),
        epoch,
    )
