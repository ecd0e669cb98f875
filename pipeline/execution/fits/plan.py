"""Which fits an entry under `methods` needs, by their keys, and which of them the cache lacks."""

from collections import defaultdict
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.files import value_digest
from affectflow.pipeline.execution.fits.cache import CachedFit, read_tested
from affectflow.pipeline.execution.fits.code import method_code
from affectflow.pipeline.execution.fits.units import Fit, ToTest, ToTrain, Unit
from affectflow.pipeline.workspace.own_files.ledger import Places
from affectflow.records import Split
from affectflow.training.data.store_data import StoreData
from affectflow.training.evaluation import testing
from affectflow.training.evaluation.conditions import Condition
from affectflow.training.fitting.entry import MethodEntry, first_values, given_options, lineage, open_space
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.fitting.search import Referee, Search
from affectflow.training.fitting.trainer import Trainer
from affectflow.training.methods.registry import METHODS

SCORED: tuple[Split, ...] = ("valid", "test")

type Waiting[T] = Generator[list[Unit], None, T]
"""Yields units that can run at once, and goes on when they are all in the cache."""
type Chain = Waiting[list[Chain]]
"""Ends by giving the chains that follow it."""


def advance(chain: Chain) -> list[tuple[Chain, list[Unit]]]:
    """Go as far as the cache does. Gives each chain that then waits, with the units that it waits for."""
    try:
        while not (units := next(chain)):
            pass
    except StopIteration as end:
        return [waiting for following in end.value for waiting in advance(following)]
    return [(chain, units)]


@dataclass(frozen=True)
class Scoring:
    """The fit that scores a part's rows, with the file of its outputs in each condition."""

    cached: CachedFit
    files: dict[Condition, Path]


@dataclass
class FoldPlan:
    """Filled in as the fold's steps go on."""

    to_come: int
    chosen: dict[str, Any] = field(default_factory=dict)
    search: Search | None = None
    """The entry's own."""
    fits: dict[CachedFit, dict[Split, Scoring]] = field(default_factory=dict)
    """One for each seed. Its refit, if there is one, scores the test rows."""


class Plan:
    def __init__(
        self,
        data: StoreData,
        entries: Mapping[str, MethodEntry],
        train: TrainOptions,
        bfloat16: bool,
        cache_root: Path,
        places: Places,
    ) -> None:
        """`entries` is the entry's `lineage`."""
        self.data, self.train, self.bfloat16, self.cache, self.places = (
            data,
            train,
            bfloat16,
            cache_root,
            places,
        )
        self.entries, (self.name, self.entry) = entries, list(entries.items())[-1]
        self.conditions = testing.Conditions(data.coverage, train)
        self.most = len(train.seeds) * (1 + train.refit) + sum(
            entry.trials for entry in entries.values() if entry.search
        )
        """Fits of one fold."""
        self.folds = [FoldPlan(self.most) for _ in data.store.folds]
        self.met: dict[str, CachedFit] = {}
        """Every fit and trial so far."""
        self.used: set[Path] = set()
        """Their files that are needed."""
        self._trainers: dict[str, Trainer] = {}
        self._code = cache(lambda fine_tunes: method_code(self.entry.kind, fine_tunes))

    def trainer(self, options: Mapping[str, Any]) -> Trainer:
        if (key := repr(sorted(options.items()))) not in self._trainers:
            self._trainers[key] = Trainer(self.data, self.entry.kind, options, self.train)
        return self._trainers[key]

    def code(self, trainer: Trainer) -> dict[str, Any]:
        return self._code(trainer.text_model is not None)

    def unmet(self) -> int:
        """At most so many fits wait for a search to go on."""
        return sum(plan.to_come for plan in self.folds)

    def steps(self, fold: int) -> Chain:
        """The searches, then a fit for each seed, and only then anything that meets a test row."""
        options: dict[str, Any] = {}
        plan = self.folds[fold]
        for name, entry in self.entries.items():
            options |= entry.options
            plan.search = None
            plan.chosen = {key: value for key, value in plan.chosen.items() if key not in entry.options}
            if entry.search:
                plan.search = yield from self._search(name, entry, options, fold)
                plan.chosen |= plan.search.values[plan.search.best]
                options |= plan.chosen
        fits = [
            self._fit(f"{self.name} seed{seed}-fold{fold}", options, seed, fold) for seed in self.train.seeds
        ]
        plan.to_come, plan.fits = len(fits) * self.train.refit, {each: {} for each in fits}
        return list(map(self._train_and_test, fits))

    def _train_and_test(self, first: CachedFit) -> Chain:
        fit, final = first.fit, first
        weights = {first: (yield from self._train(first))}
        if self.train.refit:
            epochs = first.trained().epochs
            key = value_digest([fit.key, "refit", epochs])
            final = self._meet(replace(fit, key=key, name=f"{fit.name}-refit", epochs=epochs))
            weights[final] = yield from self._train(final)
        scored = self.folds[fit.fold].fits[first]
        wanted: dict[CachedFit, dict[Split, dict[Condition, Path]]] = defaultdict(dict)
        for split, cached in zip(SCORED, (first, final), strict=True):
            scored[split] = Scoring(cached, files := self._outputs(cached, weights[cached], split))
            if lacking := {condition: path for condition, path in files.items() if not read_tested(path)}:
                wanted[cached][split] = lacking
        yield [ToTest(cached.fit, paths) for cached, paths in wanted.items()]
        return []

    def _train(self, cached: CachedFit) -> Waiting[str]:
        """Gives the hash of its weights."""
        self.used.update((cached.weights, cached.record, cached.snapshot(None)))
        if not (weights := cached.weights_digest()):
            yield [ToTrain(cached.fit)]
        if not (weights := weights or cached.weights_digest()):
            raise AffectflowError(f"{cached.fit.name} was removed from the cache meanwhile. Run again.")
        return weights

    def _search(self, name: str, entry: MethodEntry, fixed: Mapping[str, Any], fold: int) -> Waiting[Search]:
        search = Search(entry, METHODS.load(entry.kind).Options, fixed, self._referee(name))
        for numbers, referee in search.rounds():
            trials = [
                self._fit(
                    f"{name} fold{fold}-trial{n}", {**fixed, **search.values[n]}, entry.search_seed, fold
                )
                for n in numbers
            ]
            self.used.update(
                path for each in trials for path in (each.trial(referee), each.snapshot(referee))
            )
            lacking = {each.fit.key: each.fit for each in trials if not each.outcome(referee)}
            yield [ToTrain(fit, referee) for fit in lacking.values()]
            for each in trials:
                if not (outcome := each.outcome(referee)):
                    raise AffectflowError(f"{each.fit.name} was removed from the cache meanwhile. Run again.")
                search.tell(outcome)
        if search.outcomes[search.best].state != "finished":
            raise AffectflowError(
                f"Every trial of '{name}' diverged in fold {fold}. Lower the learning rate, or its range."
            )
        return search

    def _referee(self, name: str) -> Referee:
        """The same in every fold, so nothing that a fold has chosen decides it."""
        entries = lineage(self.entries, name)
        space = {option: values for option, values in open_space(entries).items() if option != "criterion"}
        first = self.trainer(given_options(entries) | first_values(space))
        drops = first.options.modality_dropout or "modality_dropout" in space
        return Referee(
            first.options.criterion, entries[name].search_on or ("all" if drops else first.method.search_on)
        )

    def _fit(self, name: str, options: Mapping[str, Any], seed: int, fold: int) -> CachedFit:
        trainer = self.trainer(options)
        key = value_digest([trainer.identity(fold), seed, self.bfloat16, self.code(trainer)])
        return self._meet(
            Fit(key, name, seed, fold, trainer.options.model_dump(mode="json"), trainer.prepared)
        )

    def _meet(self, fit: Fit) -> CachedFit:
        cached = CachedFit(self.cache, fit, self.places)
        if fit.key not in self.met and cached.is_outdated():
            cached.clear()
        self.met[fit.key] = cached
        self.folds[fit.fold].to_come -= 1
        self.used.add(cached.options)
        return cached

    def _outputs(self, cached: CachedFit, weights: str, split: Split) -> dict[Condition, Path]:
        data, fit = self.data, cached.fit
        rows = data.store.rows(split, fit.fold)
        digest = self.trainer(fit.options).digest(rows)
        key = [weights, digest, data.coverage.tested, testing.VERSION]
        files = {each: cached.outputs([key, each.name]) for each in self.conditions.scored}
        self.used.update(files.values())
        return files
