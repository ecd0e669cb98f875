import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from affectflow.pipeline.execution.server import connected
from tests.builders.fits import METHOD
from tests.builders.store import CLASSES, make_rows, write_store, write_text_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

REPOSITORY = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings and reference outputs, which may not be redistributed."""
    folder = Path(os.environ.get("AFFECTFLOW_TEST_DATA", REPOSITORY.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the real test data: set AFFECTFLOW_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session", autouse=True)
def own_settings(tmp_path_factory):
    """Prefect gets a database of its own, and none of the user's servers is used."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("AFFECTFLOW_DEVICE", "cpu")  # A test that may use a GPU clears this.
        for name in ("PREFECT_API_URL", "DVC_ROOT", "AFFECTFLOW_DASK_SCHEDULER"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def prefect_server(own_settings):
    """One real server for all tests that run flows."""
    from prefect.settings import PREFECT_API_AUTH_STRING

    with connected() as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_API_URL", url)
        patch.setenv("PREFECT_API_AUTH_STRING", PREFECT_API_AUTH_STRING.value())
        yield url


@pytest.fixture(scope="session")
def text_model(tmp_path_factory):
    return write_text_model(tmp_path_factory.mktemp("tiny-bert"))


@pytest.fixture(scope="session")
def score_store(tmp_path_factory, text_model):
    return write_store(tmp_path_factory.mktemp("scores"), make_rows(), text_model=text_model)


@pytest.fixture(scope="session")
def class_store(tmp_path_factory, text_model):
    rows = make_rows(target=CLASSES)
    return write_store(tmp_path_factory.mktemp("classes"), rows, CLASSES, text_model=text_model)


@pytest.fixture
def epochs(monkeypatch, tmp_path):
    """The epochs that were run. Each call is killed after one epoch while `epochs.fragile` holds."""
    from affectflow.training.fitting import loop
    from affectflow.training.fitting.resume import Snapshots

    class Epochs(list):
        fragile = has_run = False

    def run_epoch(model, phase, epoch, *rest):
        if seen.fragile and seen.has_run:
            seen.has_run = False
            raise KeyboardInterrupt
        seen.has_run = True
        seen.append((phase.name, epoch))
        return real(model, phase, epoch, *rest)

    seen, real = Epochs(), loop.run_epoch
    monkeypatch.setattr(loop, "run_epoch", run_epoch)
    monkeypatch.setattr(Snapshots, "is_due", lambda *_: True)
    (tmp_path / "moody.py").write_text(METHOD)
    monkeypatch.syspath_prepend(tmp_path)
    yield seen
    sys.modules.pop("moody", None)
