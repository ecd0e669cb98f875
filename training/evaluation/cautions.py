"""What a reader must know before quoting a metric."""

from collections.abc import Iterator

import numpy as np

from affectflow.records import SPLITS, Split
from affectflow.store.store import Store
from affectflow.training.data.coverage import Coverage
from affectflow.training.evaluation.results import Predictions
from affectflow.training.tasks.base import in_folds
from affectflow.training.tasks.registry import task_of

PART_NAMES: dict[Split, str] = {"train": "training", "valid": "validation", "test": "test"}
LACKING_ABOVE = 0.05  # of a part's rows


def data_cautions(coverage: Coverage) -> list[str]:
    """Those that hold for every method on a store."""
    store = coverage.store
    found = [*_modalities(coverage), *task_of(store.info.corpus.target).label_cautions(store)]
    if store.info.corpus.precut and len(store.info.streams) > 1:
        found.append(
            "These features came already cut into words. Conditions without text still see the number "
            "of words, so they may score higher than on raw recordings."
        )
    return found


def prediction_cautions(predictions: Predictions, store: Store) -> list[str]:
    """Those of one method: fits that learnt nothing, or went astray."""
    complete, constant, found = predictions.is_complete, 0, []
    for rows in predictions.rows_of_fits():
        rows = rows[complete[rows]]
        truths, answers = (
            np.unique(each[rows], axis=0) for each in (predictions.truth, predictions.prediction)
        )
        constant += len(truths) > 1 and len(answers) == 1
    if constant:
        found.append(
            f"In {constant} of {len(predictions.fits)} fits, every test row gets the same prediction. "
            "Check the learning rate and the number of epochs."
        )
    return [*found, *task_of(predictions.target).error_cautions(predictions, store)]


def _modalities(coverage: Coverage) -> Iterator[str]:
    for modality, has in coverage.present.items():
        if modality not in coverage.tested:
            split: Split = "test" if modality in coverage.trained else "train"
            where = in_folds(coverage.folds_without(modality, split), coverage.store)
            rows = f"{PART_NAMES[split]} row{where}" if has.any() else "row"
            yield (
                f"No {rows} has {modality}, so no condition includes it: "
                f'"complete" means {" and ".join(coverage.tested)}.'
            )
            continue
        gaps = []
        for split in SPLITS:
            lacking = [
                (count / len(rows), count, len(rows), fold)
                for fold, rows in enumerate(coverage.parts(split))
                if (count := int((~has[rows]).sum())) > LACKING_ABOVE * len(rows)
            ]
            if lacking:
                _, count, size, fold = max(lacking)
                gaps.append(
                    f"{count:,} of {size:,} {PART_NAMES[split]} rows{in_folds([fold], coverage.store)}"
                )
        if gaps:
            yield f'Even in the "complete" condition, {modality} is absent from {" and ".join(gaps)}.'
