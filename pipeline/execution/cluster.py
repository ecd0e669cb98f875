"""Reaching the user's Dask cluster, and keeping Prefect's secrets off a connection that is not encrypted."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.server import OWN_USER

DASK_SCHEDULER = "AFFECTFLOW_DASK_SCHEDULER"
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


def dask_runner() -> Any:
    """None if no cluster is named. Dask takes the certificates for `tls://` from its own configuration."""
    if not (address := os.environ.get(DASK_SCHEDULER)):
        return None
    try:
        from distributed import Client
        from prefect_dask import DaskTaskRunner

        Client(address, set_as_default=False).close()
    except ImportError:
        raise AffectflowError(f"{DASK_SCHEDULER} needs affectflow's `dask` extra. Install it.") from None
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        advice = "\nSet `ca-file`, `client.cert` and `client.key` under Dask's `distributed.comm.tls`."
        raise AffectflowError(
            f"No Dask scheduler answers at {address}, which {DASK_SCHEDULER} names: "
            f"{str(error).partition(chr(10))[0]}{advice * _is_encrypted(address)}"
        ) from None
    return DaskTaskRunner(address=address)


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
