"""What travels to a Dask cluster."""

import pickle
import socket
from contextlib import contextmanager, suppress
from threading import Thread
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import dask
import pytest
from distributed import Security
from prefect.context import SettingsContext, serialize_context
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_KEY,
    PREFECT_API_URL,
    Profile,
    get_current_settings,
    temporary_settings,
)

from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.cluster import DASK_SCHEDULER, secrets_withheld
from tests.builders.cluster import dask_cluster

KEY = "pnu_the_users_own_key"


@contextmanager
def with_key():
    """In the settings and in the profile, as after `prefect cloud login`."""
    with temporary_settings({PREFECT_API_KEY: KEY}):
        profile = Profile(name="cloud", settings={PREFECT_API_KEY: KEY})
        with SettingsContext(profile=profile, settings=get_current_settings()):
            yield


@contextmanager
def tapped(address):
    """Another address for the scheduler, and all the bytes that are sent to it."""
    protocol, _, port = address.partition("://127.0.0.1:")
    heard = bytearray()

    def relay(source, sink, log):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                log += data
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def serve():
        with suppress(OSError):
            while True:
                near, far = server.accept()[0], socket.create_connection(("127.0.0.1", int(port)))
                Thread(target=relay, args=(near, far, heard), daemon=True).start()
                Thread(target=relay, args=(far, near, bytearray()), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        Thread(target=serve, daemon=True).start()
        yield f"{protocol}://127.0.0.1:{server.getsockname()[1]}", heard


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cluster").mkdir()
    return tmp_path / "cluster"


def test_no_key_crosses_a_plain_connection(run, levels, folder, monkeypatch):
    with dask_cluster(folder, 1) as (address, _), tapped(address) as (tap, heard), with_key():
        monkeypatch.setenv(DASK_SCHEDULER, tap)
        assert run() == levels
    assert PREFECT_API_URL.value().encode() in heard
    assert KEY.encode() not in heard


def test_a_cluster_that_demands_tls_is_reached_with_dask_s_own_settings(run, levels, folder, monkeypatch):
    security, key, certificate = Security.temporary(), folder / "key.pem", folder / "certificate.pem"
    key.write_text(security.tls_client_key)
    certificate.write_text(security.tls_ca_file)
    files = {"ca-file": str(certificate)}
    for role in ("client", "scheduler", "worker"):
        files |= {f"{role}.cert": str(certificate), f"{role}.key": str(key)}
    variables = {
        f"DASK_DISTRIBUTED__COMM__TLS__{name.upper().replace('.', '__').replace('-', '_')}": path
        for name, path in files.items()
    }
    with dask_cluster(folder, 1, "tls", **variables) as (address, _), with_key():
        monkeypatch.setenv(DASK_SCHEDULER, address)
        with pytest.raises(AffectflowError, match=r"distributed\.comm\.tls"):
            run()
        with dask.config.set({f"distributed.comm.tls.{name}": path for name, path in files.items()}):
            assert run() == levels


@pytest.mark.parametrize(
    ("address", "password", "travels"),
    [
        ("tcp://127.0.0.1:1", "admin:theirs", False),
        ("tcp://node.invalid:1", "affectflow:ours", False),
        ("node.invalid:1", "admin:theirs", False),
        ("tcp://127.0.0.1:1", "affectflow:ours", True),
        ("tls://node.invalid:1", "admin:theirs", True),
    ],
)
def test_a_password_travels_only_encrypted_or_if_it_is_ours_and_stays_here(
    monkeypatch, address, password, travels
):
    """Nothing is contacted: this is what Prefect would send with a task."""
    monkeypatch.setenv(DASK_SCHEDULER, address)
    with temporary_settings({PREFECT_API_AUTH_STRING: password}), secrets_withheld():
        assert (password.encode() in pickle.dumps(serialize_context())) == travels


def test_our_server_refuses_a_caller_with_no_password(prefect_server):
    request = Request(f"{prefect_server}/block_documents/filter", b"{}", {"Content-Type": "application/json"})
    with pytest.raises(HTTPError, match="401"):
        urlopen(request, timeout=60)
