"""Whether a corpus's labels can be learnt, decided from its rows and folds alone."""

from collections import Counter
from collections.abc import Mapping, Sequence

from affectflow.errors import AffectflowError
from affectflow.store.tables import Fold


def check_labels(labels: Mapping[str, float | str], folds: Sequence[Fold]) -> None:
    """`labels` is by id. One stray test row of a class that is never trained gets only a caution."""
    for number, fold in enumerate(folds):
        where = f" of fold {number}" * (len(folds) > 1)
        train, test = (
            Counter(label for id_, label in labels.items() if fold.get(id_) == split)
            for split in ("train", "test")
        )
        if len(train) == 1:
            raise AffectflowError(
                f"Every training row{where} has the label {next(iter(train))!r}, so there is nothing to "
                "learn. Check the corpus's labels, its `target` and its split."
            )
        for name, count in test.items():
            if isinstance(name, str) and name not in train and count > 1:
                raise AffectflowError(
                    f"The class '{name}' has {count} test rows but no training row{where}, so no model can "
                    "predict it. Correct the label, choose a split that trains on the class, or remove "
                    "its rows."
                )
