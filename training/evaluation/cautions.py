"""What a reader must know before quoting a score."""

from collections.abc import Iterator, Sequence

import numpy as np

from affectflow.records import SPLITS, Split
from affectflow.store.store import Store
from affectflow.training.data.coverage import Coverage
from affectflow.training.evaluation.results import Predictions, shown

PART_NAMES: dict[Split, str] = {"train": "training", "valid": "validation", "test": "test"}
LACKING_ABOVE = 0.05  # of a part's rows
OUTLYING_ABOVE = 20  # times a label's usual distance from the median
ERROR_ABOVE = 2  # times the error of always answering the training rows' median


def data_cautions(coverage: Coverage) -> list[str]:
    """Those that hold for every method on a store."""
    store = coverage.store
    found = [*_modalities(coverage), *(_classes if store.info.corpus.target.classes else _scores)(coverage)]
    if store.info.corpus.precut and len(store.info.streams) > 1:
        found.append(
            "These features came already cut into words. Conditions without text still see the number "
            "of words, so they may score higher than on raw recordings."
        )
    return found


def prediction_cautions(predictions: Predictions, store: Store) -> list[str]:
    """Those of one method: fits that learnt nothing, or went astray."""
    found = []
    if predictions.complete:
        complete = predictions.condition_index == predictions.conditions.index(predictions.complete)
        constant = 0
        for rows in predictions.rows_of_fits():
            rows = rows[complete[rows]]
            truths, answers = (np.unique(each[rows]) for each in (predictions.truth, predictions.prediction))
            constant += len(truths) > 1 and len(answers) == 1
        if constant:
            found.append(
                f"In {constant} of {len(predictions.fits)} fits, every test row gets the same prediction. "
                "Check the learning rate and the number of epochs."
            )
    if not predictions.target.classes:
        labels = np.array(store.column("label"))
        plain = [
            np.abs(predictions.truth[rows] - np.median(labels[store.rows("train", fold)])).mean()
            for fold, rows in predictions.rows_of_fold.items()
        ]
        # In a small test set, the median may happen to be very near.
        floor = np.abs(labels - np.median(labels)).mean()
        baseline = np.repeat(np.maximum(plain, floor), len(predictions.seeds))
        errors = {each.name: predictions.values[each.name]["mae"] for each in predictions.conditions}
        if astray := [name for name, values in errors.items() if (values > ERROR_ABOVE * baseline).any()]:
            worst = max(astray, key=lambda name: errors[name].max())
            found.append(
                f"A fit has an MAE of {shown('mae', errors[worst].max())} under '{worst}', over "
                f"{ERROR_ABOVE} times that of always answering the median. Check the learning rate, and "
                "the features for extreme values."
            )
    return found


def _where(folds: Sequence[int], store: Store) -> str:
    return f" in fold {', '.join(map(str, folds))}" * (len(store.folds) > 1)


def _modalities(coverage: Coverage) -> Iterator[str]:
    for modality, has in coverage.present.items():
        if modality not in coverage.tested:
            split: Split = "test" if modality in coverage.trained else "train"
            where = _where(coverage.folds_without(modality, split), coverage.store)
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
                gaps.append(f"{count:,} of {size:,} {PART_NAMES[split]} rows{_where([fold], coverage.store)}")
        if gaps:
            yield f'Even in the "complete" condition, {modality} is absent from {" and ".join(gaps)}.'


def _classes(coverage: Coverage) -> Iterator[str]:
    store = coverage.store
    labels = np.array(store.column("label"))
    train, test = ([set(labels[rows]) for rows in coverage.parts(split)] for split in ("train", "test"))
    for name in store.info.corpus.target.classes:
        if folds := [fold for fold, names in enumerate(train) if name not in names]:
            yield f"The class '{name}' has no training row{_where(folds, store)}, so it cannot be learnt."
        if folds := [fold for fold, names in enumerate(test) if name not in names]:
            yield (
                f"The class '{name}' has no test row{_where(folds, store)}, "
                "so UA leaves it out and Macro-F1 counts it as 0."
            )


def _scores(coverage: Coverage) -> Iterator[str]:
    store = coverage.store
    labels = np.array(store.column("label"))
    if folds := [fold for fold, rows in enumerate(coverage.parts("test")) if len(set(labels[rows])) == 1]:
        yield (
            f"Every test row{_where(folds, store)} has the same label, "
            "so a constant answer could be perfect, and Corr is undefined."
        )
    if store.info.corpus.target.bounds is None:
        distances = np.abs(labels - np.median(labels))
        if distances.any() and distances.max() > OUTLYING_ABOVE * np.median(distances[distances > 0]):
            row = int(distances.argmax())
            yield (
                f"The label of '{store.ids[row]}', {labels[row]:g}, lies far from the others, and may "
                "decide the MAE alone. Check that it is no slip, nor a code for a missing rating."
            )
        yield (
            "The labels' scale is not stated. Scores from -3 to 3 get Acc-7 and Acc-5 "
            "once the corpus has `bounds: [-3, 3]`."
        )
