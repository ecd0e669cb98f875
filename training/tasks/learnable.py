"""Whether a corpus's labels can be learnt, decided from its rows and folds alone."""

from collections import Counter
from collections.abc import Mapping, Sequence

from affectflow.errors import AffectflowError
from affectflow.records import Label, Target
from affectflow.store.tables import Fold
from affectflow.training.tasks.registry import task_of


def check_labels(labels: Mapping[str, Label], folds: Sequence[Fold], target: Target) -> None:
    """`labels` is by id."""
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
        task_of(target).check_parts(train, test, where)
