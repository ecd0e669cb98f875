"""Reaching the user's Dask cluster, and keeping Prefect's secrets off a connection that is not encrypted."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.console import say
from affectflow.pipeline.execution.server import OWN_USER

DASK_SCHEDULER = "AFFECTFLOW_DASK_SCHEDULER"
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


def dask_runner() -> Any:
    """None if no cluster is named."""
    if not (address := os.environ.get(DASK_SCHEDULER)):
        return None
    _client(address).close()
    from prefect_dask import DaskTaskRunner

    return DaskTaskRunner(address=address)


def has_bfloat16() -> bool:
    """Whether fits would run on hardware that computes in it: here, or on every worker of the cluster."""
    if not (address := os.environ.get(DASK_SCHEDULER)):
        from affectflow.device import has_fast_bfloat16, pick_device

        return has_fast_bfloat16(pick_device())
    with _client(address) as client:
        if not client.nthreads():
            say(f"Waiting for a worker to join {address}.")
            client.wait_for_workers(1)
        return all(client.run(_probe).values())


@cache
def _probe() -> bool:
    """In a process of its own, so that the Dask worker holds neither torch nor a GPU."""
    code = "from affectflow.device import *; print(has_fast_bfloat16(pick_device()))"
    return subprocess.run([sys.executable, "-P", "-c", code], capture_output=True).stdout.strip() == b"True"


def _client(address: str) -> Any:
    """Dask takes the certificates for `tls://` from its own configuration."""
    try:
        version("prefect-dask")
        from distributed import Client

        return Client(address, set_as_default=False)
    except ImportError:
        raise AffectflowError(f"{DASK_SCHEDULER} needs affectflow's `dask` extra. Install it.") from None
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        advice = "\nSet `ca-file`, `client.cert` and `client.key` under Dask's `distributed.comm.tls`."
        raise AffectflowError(
            f"No Dask scheduler answers at {address}, which {DASK_SCHEDULER} names: "
            f"{str(error).partition(chr(10))[0]}{advice * _is_encrypted(address)}"
        ) from None


@contextmanager
def secrets_withheld() -> Iterator[None]:
    """Prefect sends its settings and its profile with every task that is submitted within.

    A worker that is sent no key takes the one in its own environment or profile.
    """
    address = os.environ.get(DASK_SCHEDULER)
    if not address or _is_encrypted(address):
        yield
        return
    from prefect.context import SettingsContext
    from prefect.settings import Profile, get_current_settings

    api = get_current_settings().api
    if urlsplit(api.url or "").password:
        raise AffectflowError(
            f"PREFECT_API_URL holds a password, which would reach {address} unencrypted. "
            "Put it in PREFECT_API_AUTH_STRING, or use a tls:// scheduler."
        )
    sent: dict[str, Any] = {"url": api.url}
    password = api.auth_string.get_secret_value() if api.auth_string else ""
    # That of our own server lasts for one run, and here it does not leave the machine.
    if password.startswith(f"{OWN_USER}:") and _host(address) in LOOPBACK_HOSTS:
        sent["auth_string"] = password

    class Withheld(SettingsContext):
        def serialize(self, include_secrets: bool = True) -> dict[str, Any]:
            logging = {"level": self.settings.logging.level}
            return {"profile": {"name": "affectflow"}, "settings": {"api": sent, "logging": logging}}

    with Withheld(profile=Profile(name="affectflow"), settings=get_current_settings()):
        yield


def _is_encrypted(address: str) -> bool:
    return address.startswith(("tls://", "wss://"))


def _host(address: str) -> str | None:
    return urlsplit(address if "://" in address else f"//{address}").hostname
