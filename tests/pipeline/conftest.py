import pytest

from tests.builders.splits import Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def shared_server(prefect_server):
    """Spares each stage and command the seconds that a server of its own would take to start."""
