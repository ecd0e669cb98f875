"""The one place that tells the kinds of label apart."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from affectflow.records import Target
from affectflow.training.tasks.base import LabelCoding, Task
from affectflow.training.tasks.classes import Classes
from affectflow.training.tasks.dimensions import Dimensions
from affectflow.training.tasks.flags import MultiLabel
from affectflow.training.tasks.scores import Scores

if TYPE_CHECKING:
    from torch import Tensor

# Of the key metrics that a result has, the first in this order is its headline.
TASKS: tuple[type[Task], ...] = (Dimensions, Scores, Classes, MultiLabel)

_TRAINED: ContextVar[LabelCoding | None] = ContextVar("trained", default=None)


def task_of(target: Target) -> Task:
    if target.outputs:
        return MultiLabel(target) if target.flags else Dimensions(target)
    return Classes(target) if target.classes else Scores(target)


def read_coding(stored: Any) -> Any:
    """A checkpoint's `spec.labels`, as the coding of its task."""
    if not isinstance(stored, dict):
        return stored
    kind = {name: stored[name] for name in ("classes", "outputs", "flags") if name in stored}
    return task_of(Target("", **kind)).Coding.model_validate(stored)


@contextmanager
def training_with(coding: LabelCoding) -> Iterator[None]:
    """Within this block, `task_loss` has the coding's options."""
    token = _TRAINED.set(coding)
    try:
        yield
    finally:
        _TRAINED.reset(token)


def coding_of(outputs: Tensor, labels: Tensor) -> LabelCoding:
    """For a caller that has only tensors. A side task on labels of another form gets the plain loss."""
    one, several = (Scores, Dimensions) if labels.is_floating_point() else (Classes, MultiLabel)
    kind, trained = (several if labels.ndim > 1 else one).Coding, _TRAINED.get()
    if trained and type(trained) is kind and len(trained.prior) == outputs.shape[1]:
        return trained
    return kind(prior=())
