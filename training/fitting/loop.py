"""The one training loop: phases, epochs, named losses, and the choice of weights on validation rows."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from affectflow.errors import AffectflowError
from affectflow.training.batch import Flags, Lesson, Rows
from affectflow.training.data.streams import Feed
from affectflow.training.evaluation.passes import run_subsets
from affectflow.training.fitting.progress import Reporter
from affectflow.training.masks import Erasure, drop_slots, subsets
from affectflow.training.method import Method, Phase, Update


@dataclass(frozen=True)
class Part:
    """The training or validation rows of a fold. The loop is never given the test rows."""

    feed: Feed
    labels: Tensor


@dataclass(frozen=True)
class Point:
    """One value of a training curve."""

    phase: str
    epoch: int
    name: str
    value: float


def fit(model: Method, train: Part, valid: Part, seed: Sequence[int], reporter: Reporter) -> list[Point]:
    """Run every phase. The model is left with the best weights of the last one."""
    generator = np.random.default_rng(seed)
    history: list[Point] = []
    for phase in model.phases():
        history += _run_phase(model, phase, train, valid, generator, reporter)
    return history


def _run_phase(
    model: Method, phase: Phase, train: Part, valid: Part, generator: np.random.Generator, reporter: Reporter
) -> Iterator[Point]:
    optimisers = [_adam(update) for update in phase.updates]
    schedules = [torch.optim.lr_scheduler.LambdaLR(o, lambda done: _rate(phase, done)) for o in optimisers]
    best = {name: torch.empty_like(value) for name, value in model.state_dict().items()}
    best_rank, best_epoch, best_line = (math.inf, math.inf), 0, ""
    reporter.begin_phase(phase.name, phase.epochs * len(train.feed))
    for epoch in range(1, phase.epochs + 1):
        values = _run_epoch(model, phase, epoch, optimisers, train, generator, reporter)
        if not math.isfinite(values["train_loss"]):
            raise AffectflowError(
                f"The loss is not finite in epoch {epoch} of phase '{phase.name}'. Lower the learning rate."
            )
        name, value, rank = _validate(model, phase, valid)
        yield from (Point(phase.name, epoch, *item) for item in {**values, name: value}.items())
        line = f"epoch {epoch}, {name} {value:.4f}"
        reporter.end_epoch(line)
        if rank < best_rank:
            best_rank, best_epoch, best_line = rank, epoch, line
            for key, weights in model.state_dict().items():
                best[key].copy_(weights)
        elif epoch - best_epoch >= (model.options.patience or math.inf):
            break
        for schedule in schedules:
            schedule.step()
    model.load_state_dict(best)
    reporter.end_phase(f"kept {best_line}")


def _adam(update: Update) -> torch.optim.Adam:
    groups = [
        {"params": parameters, "lr": group.learning_rate, "weight_decay": group.weight_decay}
        for group in update.groups
        if (parameters := [p for p in group.parameters if p.requires_grad])
    ]
    return torch.optim.Adam(groups, betas=(update.beta1, 0.999), fused=True)


def _rate(phase: Phase, epochs_done: int) -> float:
    """The share of the initial learning rate. The last epoch still has some."""
    return min(1.0, (phase.epochs - epochs_done) / (phase.epochs // 2 + 1)) if phase.decays else 1.0


def _run_epoch(
    model: Method,
    phase: Phase,
    epoch: int,
    optimisers: Sequence[torch.optim.Adam],
    train: Part,
    generator: np.random.Generator,
    reporter: Reporter,
) -> dict[str, float]:
    model.train()
    available, erasure = train.feed.available, None
    if not phase.trains_teacher:
        draws = generator.random((*available.shape, 2))
        available = drop_slots(available, model.options.modality_dropout, draws)
        erasure = Erasure.random(available.shape, generator) if model.options.step_erasure else None
    shown = phase.sampler(available, generator)
    totals: dict[str, Any] = defaultdict(float)
    for group in _cut(generator.permutation(len(train.feed)), phase.batch_size * phase.accumulation):
        batches = parts = _cut(group, phase.batch_size)
        if not phase.compares_rows:
            # A sum over rows has the same gradient however they are grouped, and fewer passes are faster.
            parts = train.feed.passes(group, available[group], model.steps_per_pass)
        for update, optimiser in zip(phase.updates, optimisers, strict=True):
            for places in parts:
                lesson = make_lesson(train, places, available[places], shown[places], epoch, erasure)
                terms = update.losses(lesson)
                loss = torch.stack(list(terms.values())).sum()
                (loss * (len(batches) * len(places) / len(group))).backward()
                for name, value in {**terms, **lesson.logged, "train_loss": loss}.items():
                    totals[name] += value.detach() * len(places)
            if update.clip:
                for parameters in optimiser.param_groups:
                    torch.nn.utils.clip_grad_norm_(parameters["params"], update.clip, foreach=True)
            optimiser.step()
            model.zero_grad()
        reporter.advance(len(group))
    return {name: float(total) / len(train.feed) for name, total in totals.items()}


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


def _validate(model: Method, phase: Phase, valid: Part) -> tuple[str, float, tuple[float, float]]:
    """The criterion's name and value, and a rank in which lower is better and the loss breaks ties."""
    keeps = subsets(len(model.spec.modalities))
    keeps = keeps[(keeps <= valid.feed.available.any(0)).all(1)]
    # Judged on complete rows alone, training with modality dropout would stop before it had paid off.
    drops = model.options.modality_dropout and not phase.trains_teacher
    incomplete = keeps[:-1] if len(keeps) > 1 else keeps
    keeps = {"complete": keeps if drops else keeps[-1:], "incomplete": incomplete, "all": keeps}[
        phase.validate_on
    ]
    outputs = np.concatenate(run_subsets(model, valid.feed, keeps, forward=phase.forward))
    labels = valid.labels.cpu().repeat(len(keeps)).numpy()
    judgement = model.spec.labels.judge(outputs, labels, model.options.criterion)
    return f"valid_{judgement.name}", judgement.value, judgement.rank
