"""A Prefect server on loopback, in a thread, so that it cannot outlive its process."""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from threading import Thread
from typing import Any
from urllib.request import urlopen

from affectflow.errors import AffectflowError

START_SECONDS = 300
STOP_SECONDS = 10
OWN_USER = "affectflow"  # before the colon of a password that we make


@contextmanager
def connected(port: int = 0, *, full: bool = False) -> Iterator[str]:
    """Point Prefect at the user's own server, or else at a new one, and give the API's address.

    A `full` server has the scheduler and the dashboard.
    """
    # A proxy that the environment names cannot reach this machine's loopback.
    os.environ["no_proxy"] = f"{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))},127.0.0.1"
    from prefect.settings import PREFECT_API_URL

    if configured := PREFECT_API_URL.value():
        _require_answer(configured)
        yield configured
        return
    with _local_server(port, full) as url:
        yield url


def load_server() -> None:
    """Import what `connected` will need, and start nothing."""
    from prefect.settings import PREFECT_API_URL

    if not PREFECT_API_URL.value():
        import_module("prefect.server.api.server")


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
    from prefect.settings import temporary_settings

    try:
        listening = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise AffectflowError(f"Cannot start a Prefect server on port {port}: {error.strerror}") from None
    url = f"http://127.0.0.1:{listening.getsockname()[1]}/api"
    settings = _own_settings(url)
    with temporary_settings(settings):
        server = _uvicorn(full)

    def serve() -> None:
        with listening, temporary_settings(settings):
            server.run([listening])

    thread = Thread(target=serve, daemon=True)
    thread.start()
    try:
        _await_answer(url)
        with temporary_settings(settings):
            yield url
    finally:
        # Tasks' states go to the server in the background, and the last would find it gone.
        EventsWorker.drain_all(STOP_SECONDS)
        server.should_exit = True
        thread.join(STOP_SECONDS)


def _own_settings(url: str) -> dict[Any, Any]:
    """Any account on this machine can reach loopback, and the user's own database holds their secrets."""
    import prefect
    from platformdirs import user_state_path
    from prefect import settings

    # An older Prefect cannot open a database that a newer one has migrated.
    home = user_state_path("affectflow") / f"prefect-{prefect.__version__}"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    password = settings.PREFECT_SERVER_API_AUTH_STRING.value() or f"{OWN_USER}:{secrets.token_urlsafe()}"
    return {
        settings.PREFECT_HOME: home,
        settings.PREFECT_API_DATABASE_CONNECTION_URL: f"sqlite+aiosqlite:///{home}/prefect.db",
        settings.PREFECT_MEMO_STORE_PATH: home / "memo_store.toml",
        settings.PREFECT_SERVER_API_AUTH_STRING: password,
        settings.PREFECT_API_AUTH_STRING: password,
        settings.PREFECT_API_KEY: None,
        settings.PREFECT_API_URL: url,
        settings.PREFECT_UI_API_URL: url,  # Otherwise the dashboard calls port 4200.
    }


def _uvicorn(full: bool) -> Any:
    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    settings = get_current_settings()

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
