import sys

import pytest

from affectflow.files import file_digest
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.rows import extract_rows
from affectflow.records import Clip, Media
from tests.builders.toy import add_clip, level, write_extractor

COUNT = 6


@pytest.fixture
def levels():
    return [pytest.approx(level(number), abs=1e-4) for number in range(COUNT)]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Extracts six clips, and gives each one's level or else its problem."""
    write_extractor(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("AFFECTFLOW_WORKERS", "1")
    paths = [add_clip(tmp_path / "corpus", number) for number in range(COUNT)]

    def run(watch=None):
        clips = [Clip(audio=Media(str(path), digest=file_digest(path))) for path in paths]
        rows = extract_rows(Job.create("level", "toy:Level", {}), clips, tmp_path / "rows", watch)
        return [row.problems[0].reason if row.problems else row.values[0, 0] for row in rows]

    yield run
    sys.modules.pop("toy", None)
