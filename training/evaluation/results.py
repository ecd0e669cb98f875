"""The files of a result, and its predictions scored by condition and fit."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError
from affectflow.files import value_digest
from affectflow.records import Target
from affectflow.training.evaluation.conditions import Condition
from affectflow.training.metrics import from_tallies, tally
from affectflow.training.tasks.base import Floats, Indices
from affectflow.training.tasks.registry import task_of

if TYPE_CHECKING:
    from affectflow.store.parquet import ParquetFile

PREDICTIONS_FILE = "predictions.parquet"
VALIDATION_FILE = "validation.parquet"
TRIALS_FILE = "trials.parquet"
HISTORY_FILE = "history.parquet"
GENERATED_LABELS_FILE = "generated_labels.parquet"
METRICS_FILE = "metrics.json"

SCORED_COLUMNS = ["id", "seed", "fold", "condition", "truth", "prediction", "realised_rate"]


def mean_name(protocol: str) -> str:
    return f"{protocol}@mean"


class Predictions:
    """A result's predictions for its test rows or its validation rows, with labels as numbers."""

    def __init__(self, results_dir: Path, target: Target, name: str = PREDICTIONS_FILE) -> None:
        file = _open(results_dir / name)
        frame, self.truth, self.prediction = task_of(target).read_table(file, SCORED_COLUMNS)
        if frame.empty:
            raise AffectflowError(f"{results_dir / name} has no rows. Rebuild it with `affectflow run`.")
        self.target = target
        self.about: dict[str, Any] = file.about or {}
        self.id_index, ids = frame["id"].factorize(sort=True)
        self.ids: list[str] = ids.tolist()
        self._seed_index, seeds = frame["seed"].factorize(sort=True)
        self.seeds: list[int] = seeds.tolist()
        self.rows_of_fold: dict[int, Indices] = {
            int(fold): rows for fold, rows in sorted(frame.groupby("fold").indices.items())
        }
        codes, names = frame["condition"].factorize()
        found = list(map(Condition.parse, names))
        self.conditions = sorted(found, key=lambda condition: condition.order)
        self.condition_index: Indices = np.array(list(map(self.conditions.index, found)))[codes]
        realised = frame["realised_rate"].astype(float).groupby(codes).mean()
        self.realised_rates: dict[Condition, float] = dict(zip(found, realised, strict=True))

    @property
    def fits(self) -> list[tuple[int, int]]:
        """Seed and fold, in the order of `values`."""
        return [(seed, fold) for fold in self.rows_of_fold for seed in self.seeds]

    def rows_of_fits(self) -> Iterator[Indices]:
        """In the order of `fits`."""
        for rows in self.rows_of_fold.values():
            yield from (rows[self._seed_index[rows] == seed] for seed in range(len(self.seeds)))

    @property
    def own_rate(self) -> str | None:
        """The condition that the models were trained under."""
        name = self.about.get("settings", {}).get("train_under")
        return name and Condition.parse(name).name

    @property
    def complete(self) -> Condition:
        """The condition in which nothing is taken away. P1 is always scored."""
        return self.conditions[0]

    @property
    def is_complete(self) -> NDArray[np.bool_]:
        """For each row, whether it is of the complete condition."""
        return self.condition_index == 0

    @cached_property
    def views(self) -> dict[str, list[int]]:
        """Each condition and each protocol's mean, as the conditions that it averages.

        The mean of P1 leaves the complete condition out. A mean over rates includes rate 0, and leaves out a
        rate that only `train_under` names, so that it is the same mean for every model.
        """
        views = {condition.name: [index] for index, condition in enumerate(self.conditions)}
        unlisted = self.about.get("unlisted", ())
        for index, condition in sorted(enumerate(self.conditions), key=lambda pair: pair[1].name in unlisted):
            if condition != self.complete:
                members = views.setdefault(mean_name(condition.protocol), [])
                if not members or condition.name not in unlisted:
                    members.append(index)
        return views

    def tallies(self, fold: int, groups: Indices | int = 0, count: int = 1) -> Floats:
        """[conditions, seeds, count, sums]. `groups` has one entry for each of `rows_of_fold[fold]`."""
        rows = self.rows_of_fold[fold]
        cells = (self.condition_index[rows] * len(self.seeds) + self._seed_index[rows]) * count + groups
        shape = (len(self.conditions), len(self.seeds), count)
        sums = tally(self.truth[rows], self.prediction[rows], self.target, cells, int(np.prod(shape)))
        return sums.reshape(*shape, -1)

    @cached_property
    def values(self) -> dict[str, dict[str, Floats]]:
        """By view and metric, each fit's value."""
        tallies = np.concatenate([self.tallies(fold)[:, :, 0] for fold in self.rows_of_fold], axis=1)
        metrics = from_tallies(tallies, self.target)
        return {
            view: {metric: values[members].mean(axis=0) for metric, values in metrics.items()}
            for view, members in self.views.items()
        }


def validation_digest(results_dir: Path) -> str:
    """The same for results that were validated on the same rows and labels, with the same seeds."""
    file = _open(results_dir / VALIDATION_FILE)
    columns = [name for name in ("seed", "fold", "id", "output", "truth") if name in file.schema.names]
    rows = file.table(columns).to_pandas().drop_duplicates()
    return value_digest(rows.sort_values(columns).to_numpy().tolist())


def _open(path: Path) -> ParquetFile:
    """Arrow is loaded late, since a command that reads only `metrics.json` needs none."""
    from affectflow.store.parquet import ParquetFile

    return ParquetFile(path)
