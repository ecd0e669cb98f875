"""One method on one store: training and testing a single seed and fold."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from affectflow.device import has_fast_bfloat16, pick_device
from affectflow.errors import AffectflowError
from affectflow.options import parse_options
from affectflow.records import Split
from affectflow.store.store import Store
from affectflow.training.batch import Flags, Rows
from affectflow.training.data.coverage import Coverage
from affectflow.training.data.streams import Feed, Streams
from affectflow.training.evaluation.passes import run_conditions
from affectflow.training.evaluation.protocols import RandomProtocols, fixed_conditions
from affectflow.training.evaluation.rates import Rated, condition_name, parse_condition, repeats
from affectflow.training.fitting import checkpoint
from affectflow.training.fitting.loop import Part, fit
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.fitting.precision import reduced_precision
from affectflow.training.fitting.progress import Reporter
from affectflow.training.method import Method
from affectflow.training.methods.registry import METHODS
from affectflow.training.spec import Spec, TextSource
from affectflow.training.tasks.registry import task_of


class Trainer:
    def __init__(self, store: Store, kind: str, options: Mapping[str, Any], settings: TrainOptions) -> None:
        self.store, self.kind, self.settings = store, kind, settings
        self.method = METHODS.load(kind)
        corpus = store.info.corpus
        self.options = parse_options(self.method.Options, dict(options), kind).for_corpus(
            corpus.known_as or corpus.reader
        )
        if settings.train_under:
            self.options = self.options.for_damaged_rows()
        self.device = pick_device()
        self.reduced = settings.precision == "auto" and has_fast_bfloat16(self.device)
        self.coverage = Coverage(store, settings.streams)
        fine_tunes = "text" in self.coverage.trained and self.method.fine_tunes(self.options)
        self.text_model = TextSource.of(store.info) if fine_tunes else None
        self.prepared = self.method.prepare(self.options, store.info)
        self._labels = store.column("label")

    @cached_property
    def source(self) -> Streams:
        return Streams(self.store, self.settings.streams, self.text_model, self.device, self.coverage.trained)

    @cached_property
    def repeats(self) -> dict[Rated, Rated]:
        """The rates that are not scored, each with the one that it would repeat."""
        return repeats(self.settings.rated_conditions(), self.coverage.test_rows())

    def unlisted(self) -> list[str]:
        """The conditions that are scored only because `train_under` names them."""
        listed = self.settings.listed_conditions()
        wanted = {self.repeats.get(rated, rated) for rated in listed}
        return [
            condition_name(*rated)
            for rated in self.settings.rated_conditions()
            if rated not in {*wanted, *listed}
        ]

    def set_up(self, seed: int, fold: int) -> tuple[Method, Part, Part]:
        """An untrained model, with its training and validation rows."""
        train_rows, train_keep = self._usable("train", seed, fold)
        spec = Spec(
            widths=self.source.widths,
            labels=task_of(self.store.info.corpus.target).coding(self._labels_of(train_rows)),
            training_ids=tuple(self._ids_of(train_rows)),
            normalisers=self.source.fit_normalisers(train_rows, train_keep),
            text_model=self.text_model,
            vocabulary=self.source.tokens.vocabulary(train_rows) if self.source.tokens else (),
            prepared=self.prepared,
        )
        if unseen := [modality for modality in spec.modalities if modality not in spec.normalisers]:
            raise AffectflowError(
                f"With seed {seed}, no training row of fold {fold} is left with {unseen[0]}. "
                f"Lower the rate of train.train_under, or set streams.{unseen[0]} to none."
            )
        train, valid = (
            Part(
                Feed(self.source, rows, spec.normalisers, keep),
                torch.as_tensor(spec.labels.encode(self._labels_of(rows)), device=self.device),
            )
            for rows, keep in ((train_rows, train_keep), self._usable("valid", seed, fold))
        )
        torch.manual_seed(int(np.random.SeedSequence([seed, fold]).generate_state(1)[0]))
        return self.method(self.options, spec).to(self.device), train, valid

    def run(self, seed: int, fold: int, model_dir: Path, reporter: Reporter) -> dict[str, pd.DataFrame]:
        """Train, save the model, and return the result tables by name."""
        model, train, valid = self.set_up(seed, fold)
        with reduced_precision(self.reduced):
            history = fit(model, train, valid, (seed, fold), reporter)
        card = checkpoint.Card(
            kind=self.kind,
            options=self.options.model_dump(mode="json"),
            settings=self.settings.model_copy(update={"seeds": (seed,)}),
            seed=seed,
            fold=fold,
            recipe=self.store.info,
            spec=model.spec,
        )
        checkpoint.save(model_dir, card, model)
        tables = {"predictions": self._test(model, seed, fold), "history": pd.DataFrame(map(asdict, history))}
        if generated := self._generated(model, train.feed.rows):
            tables["generated_labels"] = pd.concat(generated)
        for table in tables.values():
            first = int("id" in table)
            table.insert(first, "seed", seed)
            table.insert(first + 1, "fold", fold)
        return tables

    def present(self, rows: Rows) -> Flags:
        """[rows, M]: the modalities that the store has for these rows."""
        return self.source.lengths(rows, np.ones((len(rows), len(self.source.modalities)), bool)) > 0

    def _usable(self, split: Split, seed: int, fold: int) -> tuple[Rows, Flags]:
        """The rows that have any modality, and what `train_under` leaves them."""
        rows = self.store.rows(split, fold)
        present = self.present(rows)
        keep = np.ones_like(present)
        if self.settings.train_under:
            protocols = RandomProtocols(seed, self._ids_of(rows), self.source.modalities, present)
            keep = protocols.condition(*parse_condition(self.settings.train_under)).keep
        usable = present.any(1)
        if not usable.any():
            raise AffectflowError(f"No {split} row of fold {fold} has any modality. See problems.parquet.")
        return rows[usable], keep[usable]

    def _test(self, model: Method, seed: int, fold: int) -> pd.DataFrame:
        rows, modalities = self.store.rows("test", fold), self.source.modalities
        ids, truth = self._ids_of(rows), self._labels_of(rows)
        absent = [modality for modality in modalities if modality not in self.coverage.tested]
        allowed = np.tile([modality not in absent for modality in modalities], (len(rows), 1))
        feed = Feed(self.source, rows, model.spec.normalisers, allowed)
        protocols = RandomProtocols(seed, ids, modalities, feed.available)
        rated = sorted(set(self.settings.rated_conditions()) - self.repeats.keys())
        conditions = fixed_conditions(modalities, len(rows), absent)
        conditions += [protocols.condition(protocol, rate) for protocol, rate in rated]
        return pd.concat(
            pd.DataFrame(
                {
                    "id": ids,
                    "condition": condition.name,
                    "truth": truth,
                    **model.spec.labels.columns(outputs),
                    "protocol": condition.protocol,
                    "rate": np.nan if condition.rate is None else condition.rate,
                    "realised_rate": feed.erased_share(condition.erasure)
                    if condition.erasure
                    else condition.realised_rate(feed.available),
                }
            )
            for condition, outputs in zip(conditions, run_conditions(model, feed, conditions), strict=True)
        )

    def _generated(self, model: Method, train_rows: Rows) -> list[pd.DataFrame]:
        """Where labels are classes, the generated one is the class with the highest score."""
        tables = []
        for modality, (places, labels) in model.generated_labels().items():
            if len(rows := train_rows[places.cpu().numpy()]):
                columns = {
                    "id": self._ids_of(rows),
                    "modality": modality,
                    "truth": self._labels_of(rows),
                    "generated": model.spec.labels.decode(labels.double().cpu().numpy()),
                }
                tables.append(pd.DataFrame(columns))
        return tables

    def _ids_of(self, rows: Rows) -> list[str]:
        return [self.store.ids[row] for row in rows]

    def _labels_of(self, rows: Rows) -> Sequence[Any]:
        return [self._labels[row] for row in rows]
