"""What passes between a stage, its flow and the workers. A *unit* is what one Prefect task does."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar
from uuid import uuid4

from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.resources import Needs
from affectflow.pipeline.workspace.own_files.ledger import Places

if TYPE_CHECKING:
    from affectflow.pipeline.execution.pool import Worker


class UnitFailed(AffectflowError):
    """Fails one Prefect task and not its flow. Its arguments are the unit's key and the cause."""


Finished = Callable[[Any], Iterable[Any] | None]
"""Is told each unit's answer, or its `UnitFailed`. It may give more units, or stop the flow by raising."""


@dataclass(frozen=True, kw_only=True)
class Work:
    """What all units of a flow share. Unpickling it or a unit must import neither torch nor a user's code."""

    flow: ClassVar[str]
    name: str
    kind: str
    needs: Needs
    places: Places = field(default_factory=lambda: Places(Path.cwd(), Path.cwd()))
    search_path: tuple[str, ...] = field(default_factory=lambda: tuple(sys.path))
    """What relative paths and a user's own modules mean to the process that asks for the work."""
    token: str = field(default_factory=lambda: uuid4().hex)

    def start(self) -> Callable[[Any], Any]:
        """Called once in each worker process. Gives what answers a unit there."""
        raise NotImplementedError

    def perform(self, worker: Worker, unit: Any) -> Any:
        """Have a worker answer a unit, and say what losing that worker means."""
        raise NotImplementedError

    def title(self, unit: Any) -> str:
        """Of the unit's Prefect task."""
        return self.name


Runner = Callable[[Work, Sequence[Any], Finished], None]
