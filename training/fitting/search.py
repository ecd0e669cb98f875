"""The search for one fold's options, by Optuna's ask and tell.

Trials run in rounds, and each learns only from earlier rounds. So a search gives the same trials however
many run at once, and is resumed, or extended, by telling it the finished ones again.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, product
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from affectflow.errors import AffectflowError
from affectflow.options import Options, parse_options
from affectflow.training.fitting.entry import MethodEntry, Range, Space, ValidateOn, first_values

if TYPE_CHECKING:
    from optuna import Study

SMALLEST_ROUND = 4  # trials; a later round is half as large as all before it
RANDOM_TRIALS = 8  # before draws follow the results
KEPT_PERCENTILE = 75.0  # a trial is hopeless if this many per cent of the finished ones did better so far
GRACE_EPOCHS = 3
LISTED_UP_TO = 100_000  # combinations, among which no trial repeats another


@dataclass(frozen=True)
class Outcome:
    """What came of a trial."""

    state: Literal["finished", "stopped", "diverged"]
    curve: tuple[float, ...]
    """The criterion after each epoch, with the sign that makes lower better."""
    rank: tuple[float, ...] = (math.inf,)
    score: float | None = None
    metric: str = ""
    higher_is_better: bool = False


@dataclass(frozen=True)
class Referee:
    """Judges every trial of a search alike, whatever the trial's own options say of validation."""

    criterion: str
    on: ValidateOn
    rivals: tuple[Outcome, ...] = ()

    def is_hopeless(self, curve: Sequence[float]) -> bool:
        if not self.rivals:
            return False
        from optuna.trial import TrialState, create_trial

        study = _study_of(self.rivals)
        trial = create_trial(state=TrialState.RUNNING, intermediate_values=dict(enumerate(curve, 1)))
        return study.pruner.prune(study, trial)

    def verdict(self, known: Outcome) -> Outcome | None:
        """What running the trial against these rivals would give, if an earlier run of it shows that."""
        for epochs in range(1, len(known.curve) + 1):
            if self.is_hopeless(known.curve[:epochs]):
                return Outcome("stopped", known.curve[:epochs])
        return None if known.state == "stopped" else known


@lru_cache(1)
def _study_of(rivals: tuple[Outcome, ...]) -> Study:
    from optuna.pruners import PercentilePruner
    from optuna.trial import create_trial

    study = _study(pruner=PercentilePruner(KEPT_PERCENTILE, n_startup_trials=2, n_warmup_steps=GRACE_EPOCHS))
    longest = max(len(rival.curve) for rival in rivals)
    for rival in rivals:
        # One that patience ended stays a rival, at its best.
        bests = accumulate((*rival.curve, *rival.curve[-1:] * (longest - len(rival.curve))), min)
        study.add_trial(create_trial(value=rival.rank[0], intermediate_values=dict(enumerate(bests, 1))))
    return study


def _study(**parts: Any) -> Study:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.create_study(direction="minimize", **parts)


def check_space(space: Space, model: type[Options], fixed: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Refuse a value that its option does not take. Gives Optuna's distributions, with lists by position."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    def parsed(name: str, value: Any) -> Any:
        return getattr(parse_options(model, {**fixed, **first_values(space), name: value}, where), name)

    found: dict[str, Any] = {}
    for name, values in sorted(space.items()):
        if not isinstance(values, Range):
            found[name] = CategoricalDistribution(range(len([parsed(name, value) for value in values])))
            continue
        low, high, step = parsed(name, values.low), parsed(name, values.high), values.step
        if isinstance(low, int):
            try:
                found[name] = IntDistribution(low, high, values.log, parsed(name, low + (step or 1)) - low)
            except AffectflowError as error:
                raise AffectflowError(
                    f"{error}\nIts range has that value. Give a list, or another `step`."
                ) from None
        else:
            found[name] = FloatDistribution(low, high, values.log, step)
    return found


class Search:
    def __init__(
        self, entry: MethodEntry, model: type[Options], fixed: Mapping[str, Any], referee: Referee
    ) -> None:
        from optuna.samplers import TPESampler

        self._space, self.referee = entry.search or {}, referee
        self._distributions = check_space(self._space, model, fixed, "search")
        sampler = TPESampler(seed=entry.search_seed, n_startup_trials=RANDOM_TRIALS, constant_liar=True)
        self._study = _study(sampler=sampler)
        self._untried = _combinations(self._distributions, entry.search_seed)
        self.count = entry.trials if self._untried is None else min(entry.trials, len(self._untried))
        self._asked: list[Any] = []
        self.values: list[dict[str, Any]] = []
        self.outcomes: list[Outcome] = []

    def rounds(self) -> Iterator[tuple[range, Referee]]:
        """Each round's trials, by their place in `values`. `tell` them all before asking for the next."""
        while (done := len(self.outcomes)) < self.count:
            numbers = range(done, min(self.count, done + max(SMALLEST_ROUND, done // 2)))
            self.values += [self._ask() for _ in numbers]
            rivals = tuple(outcome for outcome in self.outcomes if outcome.state == "finished")
            yield numbers, replace(self.referee, rivals=rivals)

    def tell(self, outcome: Outcome) -> None:
        """Of the next trial in order."""
        from optuna.trial import TrialState

        trial = self._asked[len(self.outcomes)]
        self.outcomes.append(outcome)
        for epoch, value in enumerate(outcome.curve, 1):
            trial.report(value, epoch)
        if outcome.state == "finished":
            self._study.tell(trial, outcome.rank[0])
        else:
            self._study.tell(trial, state=TrialState.PRUNED)

    @property
    def best(self) -> int:
        return min(range(len(self.outcomes)), key=lambda number: self.outcomes[number].rank)

    def _ask(self) -> dict[str, Any]:
        from optuna.trial import TrialState

        trial = self._study.ask(self._distributions)
        if self._untried is not None:
            if _rounded(trial.params) not in self._untried:
                self._study.tell(trial, state=TrialState.FAIL)
                self._study.enqueue_trial(
                    dict(zip(self._distributions, next(iter(self._untried)), strict=True))
                )
                trial = self._study.ask(self._distributions)
            del self._untried[_rounded(trial.params)]
        self._asked.append(trial)
        drawn = zip(self._distributions, _rounded(trial.params), strict=True)
        return {n: v if isinstance(listed := self._space[n], Range) else listed[v] for n, v in drawn}


def _rounded(values: Mapping[str, Any]) -> tuple[Any, ...]:
    """To twelve digits, so that three steps of 0.1 are 0.3."""
    return tuple(float(f"{v:.12g}") if isinstance(v, float) else v for _, v in sorted(values.items()))


def _combinations(distributions: Mapping[str, Any], seed: int) -> dict[tuple[Any, ...], None] | None:
    """All of them in a random order, where they can be listed."""
    axes = []
    for each in distributions.values():
        if hasattr(each, "choices"):
            axes.append(list(each.choices))
        elif each.step and (steps := round((each.high - each.low) / each.step)) < LISTED_UP_TO:
            axes.append([each.low + number * each.step for number in range(steps + 1)])
        else:
            return None
    if math.prod(map(len, axes)) > LISTED_UP_TO:
        return None
    listed = [_rounded(dict(zip(distributions, values, strict=True))) for values in product(*axes)]
    return dict.fromkeys(listed[place] for place in np.random.default_rng(seed).permutation(len(listed)))
