"""The one training loop: phases, epochs, and the choice of weights on validation rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.optim import Optimizer

from affectflow.records import Modality
from affectflow.training.evaluation.passes import Diverged, run_subsets
from affectflow.training.fitting.averaging import Average
from affectflow.training.fitting.entry import ValidateOn
from affectflow.training.fitting.epoch import Part, run_epoch
from affectflow.training.fitting.optimisers import make_optimiser
from affectflow.training.fitting.resume import Snapshots, capture, restore
from affectflow.training.fitting.search import Referee
from affectflow.training.masks import subsets
from affectflow.training.method import Method, Phase
from affectflow.training.tasks.base import Judgement

Validated = ValidateOn | tuple[Modality, ...]
Point = tuple[str, int, str, float]
"""One value of a training curve: the phase, the epoch, its name and the value."""
Report = Callable[[str, float, str], None]
"""Is told the phase, the share of its epochs that is done, and the last validation."""


class Hopeless(Exception):
    """The referee has stopped this trial."""


@dataclass
class _Standing:
    """Where a phase is."""

    best: dict[str, Tensor] = field(default_factory=dict)
    best_rank: tuple[float, ...] = (math.inf,)
    best_epoch: int = 0
    best_line: str = ""
    epoch: int = 0
    line: str = ""

    def keep(self, model: Method) -> None:
        self.best_epoch, self.best_line = self.epoch, self.line
        for key, weights in model.state_dict().items():
            self.best[key] = weights.clone()


class Loop:
    """Runs every phase. The model is left with the best weights of the last one."""

    def __init__(
        self,
        model: Method,
        train: Part,
        valid: Part,
        seed: Sequence[int],
        snapshots: Snapshots,
        report: Report,
        referee: Referee | None = None,
        epochs: Sequence[int] = (),
    ) -> None:
        """With `epochs`, each phase ends after so many, and nothing is validated."""
        self._model, self._train, self._valid, self._epochs = model, train, valid, epochs
        self._snapshots, self._report, self._referee = snapshots, report, referee
        self._generator = np.random.default_rng(seed)
        self._rest = (model, self._generator, train.feed.source.device)
        self._saved = saved = snapshots.load() or {}
        self._ended: list[dict[str, Any]] = saved.get("ended", [])
        self.history: list[Point] = saved.get("history", [])
        self.curve: list[float] = saved.get("curve", [])
        """For the referee."""

    def run(self) -> list[str]:
        """Gives a line on each phase."""
        for number, phase in enumerate(self._model.phases()):
            if number < len(self._ended):
                restore(self._ended[number]["rest"], *self._rest)
            else:
                standing = self._run_phase(phase, self._epochs[number] if self._epochs else None)
                line = f"{phase.name}: kept {standing.best_line}"
                self._ended.append(
                    {
                        "weights": standing.best,
                        "rest": capture(*self._rest),
                        "line": line,
                        "epoch": standing.best_epoch,
                    }
                )
            self._model.load_state_dict(self._ended[number]["weights"])
        return [each["line"] for each in self._ended]

    @property
    def kept_epochs(self) -> tuple[int, ...]:
        return tuple(each["epoch"] for each in self._ended)

    def judge(self, criterion: str, on: Validated, forward: Callable[..., Tensor] | None = None) -> Judgement:
        """Of the model as it is, on the validation rows."""
        return self._model.spec.labels.judge(*self.validated(on, forward), criterion)

    def validated(
        self, on: Validated, forward: Callable[..., Tensor] | None = None
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """The outputs and encoded labels of the validation rows, condition after condition."""
        keeps = subsets(len(self._model.spec.modalities))
        keeps = keeps[(keeps <= self._valid.feed.available.any(0)).all(1)]
        if isinstance(on, tuple):
            keeps = np.isin(self._model.spec.modalities, on)[None]
        elif on != "all":
            keeps = keeps[:-1] if on == "incomplete" and len(keeps) > 1 else keeps[-1:]
        outputs = np.concatenate(run_subsets(self._model, self._valid.feed, keeps, forward=forward))
        return outputs, np.concatenate([self._valid.labels.cpu().numpy()] * len(keeps))

    def _run_phase(self, phase: Phase, fixed: int | None) -> _Standing:
        model, optimisers, now = self._model, list(map(make_optimiser, phase.updates)), _Standing()
        if saved := self._saved.pop("phase", {}):
            now = _Standing(**saved["standing"])
            model.load_state_dict(saved["weights"])
            for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
                optimiser.load_state_dict(state)
            restore(saved["rest"], *self._rest)
        average = Average(model, model.options.weight_averaging, saved.get("average"))

        def advance(share: float) -> None:
            self._report(phase.name, (now.epoch - 1 + share) / (fixed or phase.epochs), now.line)

        while now.epoch < (fixed or min(phase.epochs, now.best_epoch + (model.options.patience or math.inf))):
            now.epoch += 1
            losses = run_epoch(
                model, phase, now.epoch, optimisers, self._train, self._generator, advance, average
            )
            if not math.isfinite(losses["train_loss"]):
                raise Diverged(
                    f"The loss is not finite in epoch {now.epoch} of phase '{phase.name}'. "
                    "Lower the learning rate."
                )
            self.history += [(phase.name, now.epoch, *each) for each in losses.items()]
            with average.in_place():
                if not fixed:
                    self._validate(phase, now)
                elif now.epoch == fixed:
                    now.line = f"epoch {fixed}"
                    now.keep(model)
            if self._snapshots.is_due(model):
                self._save(now, optimisers, average)
        return now

    def _save(self, now: _Standing, optimisers: Sequence[Optimizer], average: Average) -> None:
        phase = {
            "standing": vars(now),
            "average": average.state,
            "weights": self._model.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in optimisers],
            "rest": capture(*self._rest),
        }
        if all(each["rest"] for each in (*self._ended, phase)):
            self._snapshots.save(
                {"ended": self._ended, "history": self.history, "curve": self.curve, "phase": phase}
            )

    def _validate(self, phase: Phase, now: _Standing) -> None:
        options, judge = self._model.options, cache(partial(self.judge, forward=phase.forward))
        # Judged on complete rows alone, training with modality dropout would stop before it had paid off.
        drops = options.modality_dropout and not phase.trains_teacher and phase.validate_on == "complete"
        found = judge(options.criterion, "all" if drops else phase.validate_on)
        name = f"valid_{found.name}"
        self.history.append((phase.name, now.epoch, name, float(found.value)))
        now.line = f"epoch {now.epoch}, {name} {found.value:.4f}"
        if (rank := tuple(map(float, found.rank))) < now.best_rank:
            now.best_rank = rank
            now.keep(self._model)
        if (referee := self._referee) and not (phase.trains_teacher or phase.forward):
            self.curve.append(float(judge(referee.criterion, referee.on).rank[0]))
            if referee.is_hopeless(self.curve):
                raise Hopeless
