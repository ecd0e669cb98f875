"""Running the stages' flows in the command that started them, so that Prefect is loaded and started once.

A stage sends its units, and is told of each as it ends. Without a host it runs its flow itself.
"""

import os
import secrets
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from importlib import import_module
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from threading import Thread
from time import monotonic
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.cluster import DASK_SCHEDULER
from affectflow.pipeline.execution.pool import close_pools, pool_for
from affectflow.pipeline.execution.server import connected, load_server
from affectflow.pipeline.execution.work import Finished, Work

HOST = "AFFECTFLOW_FLOW_HOST"  # its port and its key
LOOPBACK = "127.0.0.1"
STOP_SECONDS, POLL_SECONDS = 8, 0.1


def run_hosted(work: Work, units: Sequence[Any], finished: Finished) -> None:
    if HOST not in os.environ:
        _warm_up(work, units)
        from affectflow.pipeline.execution.flow import run_flow

        with connected():
            run_flow(work, units, finished)
        return
    with _call(os.environ[HOST]) as host:
        host.send((work, units, dict(os.environ)))
        while isinstance(message := host.recv(), tuple):
            host.send(_outcome(lambda answer: list(finished(answer) or ()), *message))
    if message:
        raise message


def announce_flow() -> None:
    """Have the host load Prefect while this stage loads torch, as each takes seconds."""
    if HOST in os.environ:
        with _call(os.environ[HOST]) as host:
            host.send(dict(os.environ))


def _warm_up(work: Work, units: Sequence[Any]) -> None:
    """Workers load their libraries while Prefect starts, as each takes seconds."""
    if not os.environ.get(DASK_SCHEDULER):
        pool_for(work).warm_up(len(units))


@contextmanager
def hosting() -> Iterator[None]:
    """Processes that are started within send their flows here. Prefect starts when the first one does."""
    key = secrets.token_hex()
    with Listener((LOOPBACK, 0), authkey=key.encode()) as listener:
        os.environ[HOST] = f"{listener.address[1]}:{key}"
        thread = Thread(target=copy_context().run, args=(_serve, listener), daemon=True)
        thread.start()
        try:
            yield
        finally:
            Thread(target=_dismiss, args=(os.environ.pop(HOST),), daemon=True).start()
            deadline = monotonic() + STOP_SECONDS
            while thread.is_alive() and monotonic() < deadline:
                close_pools()  # If a stage was killed, its flow is still running, or just starting.
                thread.join(POLL_SECONDS)
            close_pools()


def _call(host: str) -> Connection:
    port, key = host.split(":")
    return Client((LOOPBACK, int(port)), authkey=key.encode())


def _dismiss(host: str) -> None:
    with suppress(OSError, EOFError), _call(host) as connection:
        connection.send(None)


def _serve(listener: Listener) -> None:
    with listener, ExitStack() as server:
        url = ""

        def run(stage: Connection, work: Work, units: Sequence[Any], settings: Mapping[str, str]) -> None:
            nonlocal url

            def finished(answer: Any) -> Any:
                stage.send((answer,))
                if isinstance(more := stage.recv(), Exception):
                    raise more
                return more

            with _in_force(settings):
                _warm_up(work, units)
                url = url or server.enter_context(connected())
                from affectflow.pipeline.execution.flow import run_flow

                run_flow(work, units, finished, more_to_come=True)

        while True:
            # A stage may be killed at any point of its call.
            with (
                suppress(AuthenticationError, EOFError, ConnectionError),
                listener.accept() as stage,
                suppress(OSError),
            ):
                if (request := stage.recv()) is None:
                    return
                if isinstance(request, dict):
                    _outcome(_load_prefect, request)  # The flow meets any failure again, and reports it.
                else:
                    stage.send(_outcome(run, stage, *request))


def _load_prefect(settings: Mapping[str, str]) -> None:
    with _in_force(settings):
        import_module("affectflow.pipeline.execution.flow")
        load_server()


@contextmanager
def _in_force(settings: Mapping[str, str]) -> Iterator[None]:
    """A stage's command may set variables, such as the number of workers, for that stage alone."""
    before = {name: os.environ.get(name) for name in settings if os.environ.get(name) != settings[name]}
    os.environ.update({name: settings[name] for name in before})
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _outcome(action: Callable[..., Any], *arguments: object) -> Any:
    """What an action gave, or what it raised, in a form that can be sent."""
    try:
        return action(*arguments)
    except (AffectflowError, OSError) as error:
        return AffectflowError(str(error))
    except BaseException:
        return RuntimeError(traceback.format_exc())
