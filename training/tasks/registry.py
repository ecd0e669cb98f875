"""The one place that tells the kinds of label apart."""

from typing import TYPE_CHECKING, Any

from affectflow.records import Target
from affectflow.training.tasks.base import LabelCoding, Task
from affectflow.training.tasks.classes import Classes
from affectflow.training.tasks.scores import Scores

if TYPE_CHECKING:
    from torch import Tensor

TASKS: tuple[type[Task], ...] = (Scores, Classes)


def task_of(target: Target) -> Task:
    return Classes(target) if target.classes else Scores(target)


def read_coding(stored: Any) -> Any:
    """A checkpoint's `spec.labels`, as the coding of its task."""
    if not isinstance(stored, dict):
        return stored
    return task_of(Target("", tuple(stored.get("classes", ())))).Coding.model_validate(stored)


def coding_of(labels: Tensor) -> type[LabelCoding]:
    """For a caller that has only encoded labels."""
    return (Scores if labels.is_floating_point() else Classes).Coding
