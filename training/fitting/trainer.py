"""One method with its options on one store: what decides a fit, and making it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python

from affectflow.device import deterministic_kernels, full_float32
from affectflow.errors import AffectflowError
from affectflow.files import value_digest
from affectflow.identity import chosen_fields, declared_versions
from affectflow.options import parse_options
from affectflow.records import Modality, Split
from affectflow.training.batch import Flags, Rows
from affectflow.training.data.feed import Feed
from affectflow.training.data.normalisers import fit_normalisers, with_gains
from affectflow.training.data.store_data import StoreData
from affectflow.training.evaluation.passes import Diverged, run_subsets
from affectflow.training.evaluation.protocols import Protocols
from affectflow.training.fitting.epoch import Part
from affectflow.training.fitting.loop import Hopeless, Loop, Point, Report
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.fitting.precision import reduced_precision
from affectflow.training.fitting.randomness import own_draws, seed_all
from affectflow.training.fitting.resume import Snapshots
from affectflow.training.fitting.search import Outcome, Referee
from affectflow.training.masks import subsets
from affectflow.training.method import Method
from affectflow.training.methods.registry import METHODS
from affectflow.training.nn.statistics import standardise_statistics
from affectflow.training.spec import Spec, TextSource
from affectflow.training.tasks.registry import task_of, training_with

ROUNDING = 1e-5  # of outputs, which are about 1 in size


class Trained(BaseModel):
    """All that training gives besides the weights."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    spec: Spec
    device: str
    summary: list[str]
    history: list[Point]
    epochs: tuple[int, ...]
    """Of each phase, the one whose weights were kept."""
    generated: dict[Modality, tuple[list[int], list[list[float]]]]
    """As `Method.generated_labels` gives them."""
    whole: bool
    """Whether building the class and loading the weights gives this model again."""

    def calibrated_as(self, other: Trained) -> Trained:
        labels = self.spec.labels.calibrated_as(other.spec.labels)
        return self.model_copy(update={"spec": self.spec.with_labels(labels)})


Made = tuple[Method, Trained]


class Trainer:
    def __init__(self, data: StoreData, kind: str, options: Mapping[str, Any], train: TrainOptions) -> None:
        self.data, self.train, self.method = data, train, METHODS.load(kind)
        self._recipe = recipe = data.store.info
        self.task = task_of(recipe.corpus.target)
        self.options = parse_options(self.method.Options, dict(options), kind).for_corpus(
            recipe.corpus.known_as or recipe.corpus.reader
        )
        if train.train_under:
            self.options = self.options.for_damaged_rows()
        fine_tunes = "text" in data.coverage.trained and self.method.fine_tunes(self.options)
        self.text_model = TextSource.of(recipe) if fine_tunes else None

    @cached_property
    def prepared(self) -> dict[str, Any]:
        return to_jsonable_python(self.method.prepare(self.options, self._recipe))

    def digest(self, rows: Rows) -> str:
        """A hash of all the input that this method can be given of these rows."""
        found = self.data.digest(rows, self.text_model, self.train.by_speaker)
        return (
            value_digest([found, self.data.dialogues.described(rows)]) if self.method.by_dialogue else found
        )

    def identity(self, fold: int) -> dict[str, Any]:
        """All that decides a fit of this fold but its seed, its precision and code that is not ours."""
        parts = [self.data.store.rows(split, fold) for split in ("train", "valid")]
        return {
            "rows": [(self.digest(rows), self.data.labels(rows)) for rows in parts],
            "target": {n: v for n, v in chosen_fields(self._recipe.corpus.target).items() if n != "name"},
            "fold": fold,
            "options": self.options.departures(),
            "train_under": self.train.own_condition and self.train.own_condition.name,
            "text_model": self.text_model and self.text_model.model_dump(),
            "prepared": {name: value for name, value in self.prepared.items() if name != "notes"},
            "versions": declared_versions(self.method),
            **self.task.chosen(self.train.task),
            # A refit joins the two parts of a dialogue.
            **({"turns": self.data.dialogues.described(np.hstack(parts))} if self.method.by_dialogue else {}),
        }

    def set_up(self, seed: int, fold: int, refit: bool = False) -> tuple[Method, Part, Part]:
        """An untrained model, with its training and validation rows. A refit trains on both."""
        data, streams = self.data, self.data.streams(self.text_model)
        parts = [self._usable(split, seed, fold) for split in ("train", "valid")]
        train_rows, train_keep = map(np.concatenate, zip(*parts[: 1 + refit], strict=True))
        spec = Spec(
            widths=streams.widths,
            labels=self.task.coding(data.labels(train_rows)).with_options(
                **self.task.chosen(self.train.task)
            ),
            training_ids=tuple(data.ids(train_rows)),
            normalisers=with_gains(fit_normalisers(streams, train_rows, train_keep), self.options),
            by_speaker=self.train.by_speaker,
            text_model=self.text_model,
            vocabulary=streams.tokens.vocabulary(train_rows) if streams.tokens else (),
            most_speakers=data.dialogues.most_speakers(train_rows) if self.method.by_dialogue else 1,
            prepared=self.prepared,
        )
        if unseen := [modality for modality in spec.modalities if modality not in spec.normalisers]:
            raise AffectflowError(
                f"With seed {seed}, no training row of fold {fold} is left with {unseen[0]}. "
                f"Lower the rate of train.train_under, or set streams.{unseen[0]} to none."
            )
        train, valid = (
            Part(
                Feed(streams, rows, spec.normalisers, keep, spec.by_speaker),
                torch.as_tensor(spec.labels.encode(data.labels(rows)), device=streams.device),
            )
            for rows, keep in ((train_rows, train_keep), parts[1])
        )
        seed_all(int(np.random.SeedSequence([seed, fold]).generate_state(1)[0]), streams.device)
        model = self.method(self.options, spec).to(streams.device)
        standardise_statistics(model, train.feed)
        return model, train, valid

    def fit(
        self,
        seed: int,
        fold: int,
        bfloat16: bool,
        snapshots: Snapshots,
        report: Report,
        referee: Referee | None = None,
        epochs: Sequence[int] = (),
    ) -> tuple[Made | None, Outcome | None]:
        """The model, and for a trial its outcome. A trial that is stopped or diverges gives no model.

        With `epochs`, one for each phase, it is a refit.
        """
        model, train, valid = self.set_up(seed, fold, refit=bool(epochs))
        loop, outcome = Loop(model, train, valid, (seed, fold), snapshots, report, referee, epochs), None
        try:
            with reduced_precision(bfloat16), training_with(model.spec.labels):
                summary = loop.run()
            if referee:
                found = loop.judge(referee.criterion, referee.on)
                scored = tuple(map(float, found.rank)), float(found.value), found.name, found.higher_is_better
                outcome = Outcome("finished", tuple(loop.curve), *scored)
        except (Hopeless, Diverged) as error:
            if not referee:
                raise
            return None, Outcome("stopped" if isinstance(error, Hopeless) else "diverged", tuple(loop.curve))
        if (coding := model.spec.labels).calibrates and not epochs:
            model.spec = model.spec.with_labels(coding.calibrated(*loop.validated("complete")))
        generated = {
            m: (rows.tolist(), made.tolist()) for m, (rows, made) in model.generated_labels().items()
        }
        device = train.feed.source.device.type
        trained = Trained(
            spec=model.spec,
            device=device,
            summary=summary,
            history=loop.history,
            epochs=loop.kept_epochs,
            generated=generated,
            whole=self._is_whole(model, valid.feed),
        )
        return (model, trained), outcome

    def _is_whole(self, model: Method, feed: Feed) -> bool:
        """A user's `forward` may read what no `state_dict` holds. Tests see to affectflow's own classes."""
        if type(model).__module__.startswith("affectflow."):
            return True
        with own_draws(feed.source.device):
            again = self.method(self.options, model.spec).to(feed.source.device)
        keeps = subsets(len(model.spec.modalities))
        expected = run_subsets(model, feed, keeps)
        try:
            again.load_state_dict(model.state_dict())
            return np.allclose(run_subsets(again, feed, keeps), expected, rtol=0, atol=ROUNDING)
        except Exception:  # Such as for a module or an attribute that only training adds.
            return False

    def _usable(self, split: Split, seed: int, fold: int) -> tuple[Rows, Flags]:
        """The rows that have any modality, and what `train_under` leaves them."""
        rows, streams = self.data.store.rows(split, fold), self.data.streams(self.text_model)
        keep = np.ones((len(rows), len(streams.modalities)), bool)
        present = streams.lengths(rows, keep) > 0
        if condition := self.train.own_condition:
            keep = Protocols(seed, self.data.ids(rows), streams.modalities, present).damage(condition).keep
        usable = present.any(1)
        if not usable.any():
            raise AffectflowError(f"No {split} row of fold {fold} has any modality. See problems.parquet.")
        return rows[usable], keep[usable]


@contextmanager
def repeatable(method: type[Method], device: torch.device) -> Iterator[None]:
    """Have a GPU use exact and deterministic kernels."""
    with deterministic_kernels(device) if method.deterministic else nullcontext(), full_float32(device):
        yield
