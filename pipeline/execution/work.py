"""What passes between a stage, its flow and the workers."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.workspace.own_files.ledger import Places
from affectflow.records import Clip, Frames, Media


@dataclass(frozen=True)
class Work:
    """What all batches of a flow share."""

    job: Job
    cache: Path
    batches: int
    places: Places = field(default_factory=lambda: Places(Path.cwd(), Path.cwd()))
    search_path: tuple[str, ...] = field(default_factory=lambda: tuple(sys.path))
    """What relative paths and a user's own modules mean to the process that asks for the work."""
    token: str = field(default_factory=lambda: uuid4().hex)

    def make_importable(self) -> None:
        sys.path += [folder for folder in self.search_path if folder not in sys.path]


@dataclass(frozen=True)
class Done:
    """What came of a batch."""

    files: list[Path] = field(default_factory=list)
    failures: dict[str, Frames] = field(default_factory=dict)
    """Clips whose failure may pass, and so is not cached."""


def main_media(clip: Clip) -> Media | None:
    return clip.video or clip.audio or clip.text_features
