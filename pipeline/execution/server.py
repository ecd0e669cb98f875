"""A Prefect server on loopback, in a thread, so that it cannot outlive its process."""

import os
import select
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Event, Thread
from typing import Any
from urllib.request import urlopen

from affectflow.errors import AffectflowError

SHARED_SERVER = "AFFECTFLOW_SHARED_SERVER"
START_SECONDS = 300
POLL_SECONDS = 0.05
STOP_SECONDS = 10


class _Server(Thread):
    def __init__(self, port: int, full: bool) -> None:
        super().__init__(daemon=True)
        self.socket = socket.create_server(("127.0.0.1", port))
        self.url = f"http://127.0.0.1:{self.socket.getsockname()[1]}/api"
        self.stopping = Event()
        self.uvicorn: Any = None
        self._full = full

    def run(self) -> None:
        with self.socket:
            # Starting takes seconds, so it waits for a first caller: a run with nothing to do has none.
            while not select.select([self.socket], [], [], POLL_SECONDS)[0]:
                if self.stopping.is_set():
                    return
            from prefect.settings import PREFECT_UI_API_URL, temporary_settings

            # The dashboard reads this from the settings in force, and otherwise calls port 4200.
            with temporary_settings({PREFECT_UI_API_URL: self.url}):
                self._serve()

    def _serve(self) -> None:
        import uvicorn
        from filelock import FileLock
        from prefect.server.api.server import create_app
        from prefect.settings import get_current_settings

        settings = get_current_settings()
        settings.home.mkdir(parents=True, exist_ok=True)
        # Two servers that migrate a new database at once break it.
        lock = FileLock(settings.home / "affectflow.lock")

        class Server(uvicorn.Server):
            async def startup(self, sockets: list[socket.socket] | None = None) -> None:
                with lock:
                    await super().startup(sockets)

        app = create_app(settings, ephemeral=not self._full)
        self.uvicorn = Server(
            uvicorn.Config(app, log_level="critical", log_config=None, timeout_graceful_shutdown=1)
        )
        self.uvicorn.run([self.socket])


@contextmanager
def local_server(port: int = 0, *, full: bool = False) -> Iterator[str]:
    """Give the API's address. A `full` server has the scheduler and the dashboard."""
    # Otherwise any web page open in a browser on this machine could call it.
    os.environ.setdefault("PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS", "http://127.0.0.1")
    try:
        server = _Server(port, full)
    except OSError as error:
        raise AffectflowError(f"Cannot start a Prefect server on port {port}: {error.strerror}") from None
    server.start()
    try:
        yield server.url
    finally:
        server.stopping.set()
        if server.uvicorn:
            server.uvicorn.should_exit = True
        server.join(STOP_SECONDS)


@contextmanager
def connected(port: int = 0, *, full: bool = False) -> Iterator[str]:
    """Point Prefect at the user's own server, else the one that `affectflow run` shares, else a new one."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    if configured := PREFECT_API_URL.value():
        yield configured
        return
    with ExitStack() as stack:
        url = os.environ.get(SHARED_SERVER) or stack.enter_context(local_server(port, full=full))
        # A proxy that the environment names cannot reach this machine's loopback.
        os.environ["no_proxy"] = f"{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))},127.0.0.1"
        try:
            urlopen(f"{url}/health", timeout=START_SECONDS).close()
        except OSError as error:
            raise AffectflowError(f"The local Prefect server did not start: {error}") from None
        with temporary_settings({PREFECT_API_URL: url}):
            yield url
