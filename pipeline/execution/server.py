"""A Prefect server on loopback, in a thread, so that it cannot outlive its process."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any
from urllib.request import urlopen

from affectflow.errors import AffectflowError

START_SECONDS = 300
STOP_SECONDS = 10


@contextmanager
def connected(port: int = 0, *, full: bool = False) -> Iterator[str]:
    """Point Prefect at the user's own server, or else at a new one, and give the API's address.

    A `full` server has the scheduler and the dashboard.
    """
    # A proxy that the environment names cannot reach this machine's loopback.
    os.environ["no_proxy"] = f"{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))},127.0.0.1"
    from prefect.settings import PREFECT_API_URL, temporary_settings

    if configured := PREFECT_API_URL.value():
        _require_answer(configured)
        yield configured
        return
    with _local_server(port, full) as url, temporary_settings({PREFECT_API_URL: url}):
        yield url


def _require_answer(url: str) -> None:
    from prefect.client.orchestration import get_client

    try:
        with get_client(sync_client=True) as client:
            error = client.api_healthcheck()
    except RuntimeError as failure:  # Entering the client asks for the server's version.
        error = failure
    if error:
        raise AffectflowError(
            f"No Prefect server answers at {url}, which PREFECT_API_URL or your Prefect profile names.\n"
            "Start it, or unset that to use a local one."
        )


@contextmanager
def _local_server(port: int, full: bool) -> Iterator[str]:
    from prefect.events.worker import EventsWorker
    from prefect.settings import PREFECT_UI_API_URL, temporary_settings

    try:
        listening = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise AffectflowError(f"Cannot start a Prefect server on port {port}: {error.strerror}") from None
    url = f"http://127.0.0.1:{listening.getsockname()[1]}/api"
    # The dashboard reads this from the settings in force, and otherwise calls port 4200.
    dashboard: Any = {PREFECT_UI_API_URL: url}
    with temporary_settings(dashboard):
        server = _uvicorn(full)

    def serve() -> None:
        with listening, temporary_settings(dashboard):
            server.run([listening])

    thread = Thread(target=serve, daemon=True)
    thread.start()
    try:
        _await_answer(url)
        yield url
    finally:
        # Tasks' states go to the server in the background, and the last would find it gone.
        EventsWorker.drain_all(STOP_SECONDS)
        server.should_exit = True
        thread.join(STOP_SECONDS)


def _uvicorn(full: bool) -> Any:
    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    settings.home.mkdir(parents=True, exist_ok=True)

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            # Two servers that migrate a new database at once break it.
            with FileLock(settings.home / "affectflow.lock"):
                await super().startup(sockets)

    app = create_app(settings, ephemeral=not full)
    return Server(uvicorn.Config(app, log_level="critical", log_config=None, timeout_graceful_shutdown=1))


def _await_answer(url: str) -> None:
    try:
        urlopen(f"{url}/health", timeout=START_SECONDS).close()
    except OSError as error:
        raise AffectflowError(f"The local Prefect server did not start: {error}") from None
