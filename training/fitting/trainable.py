"""Whether a method can be trained on the rows that a store really has."""

from collections.abc import Mapping
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.records import SPLITS
from affectflow.training.data.store_data import StoreData
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.fitting.pairing import check_pairing
from affectflow.training.tasks.learnable import check_labels


def check_trainable(data: StoreData, kind: str, options: Mapping[str, Any], train: TrainOptions) -> None:
    store, coverage, target = data.store, data.coverage, data.store.info.corpus.target
    check_pairing(kind, options, train, coverage.modalities, target)
    for number, fold in enumerate(store.folds or [{}]):
        if lacking := [split for split in SPLITS if split not in fold.values()]:
            raise AffectflowError(
                f"Fold {number} has no {' or '.join(lacking)} rows, and training needs all three parts."
            )
    check_labels(dict(zip(store.ids, store.column("label"), strict=True)), store.folds, target)
    absent = " or ".join(modality for modality in coverage.modalities if modality not in coverage.tested)
    cause = f"The training or test rows have no {absent}; problems.parquet says why."
    if not coverage.tested:
        raise AffectflowError(cause)
    try:
        check_pairing(kind, options, train, coverage.tested, None)
    except AffectflowError as error:
        raise AffectflowError(f"{cause}\n{error}") from None
