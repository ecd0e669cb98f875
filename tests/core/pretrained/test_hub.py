"""Fetching models, from a stand-in for the hub on this machine."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from huggingface_hub import constants

from affectflow.errors import AffectflowError
from affectflow.pretrained.hub import fetch

COMMIT = "a" * 40
FILES = {"config.json": b'{"width": 3}', "model.safetensors": b"weights", "pytorch_model.bin": b"a pickle"}
REFUSALS = {"nobody": (401, "RepoNotFound"), "gated": (403, "GatedRepo"), "v9": (404, "RevisionNotFound")}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        parts = self.path.partition("?")[0].split("/")
        status, code = next((REFUSALS[part] for part in parts if part in REFUSALS), (200, ""))
        if "resolve" in parts:
            body = FILES[parts[-1]]
            status = 404 if parts[-1] in self.server.lost else status
        elif "tree" in parts:
            listing = [
                {"type": "file", "path": name, "size": len(FILES[name]), "oid": name} for name in FILES
            ]
            body = json.dumps(listing).encode()
        else:
            body = json.dumps({"id": "some/model", "sha": COMMIT}).encode()
        self.send_response(status)
        etag = parts[-1].encode().hex().ljust(40, "0")
        headers = {"X-Error-Code": code, "X-Repo-Commit": COMMIT, "ETag": etag, "Content-Length": len(body)}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.lost = 0, []
        Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        template = constants.ENDPOINT + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        fetch.cache_clear()
        yield server
        server.shutdown()
    fetch.cache_clear()


def test_a_model_is_downloaded_once_with_no_pickle_and_no_bar_in_a_log(hub, capfd):
    model = fetch("some/model")
    assert model.revision == COMMIT
    assert sorted(file.name for file in model.path.iterdir()) == ["config.json", "model.safetensors"]
    assert (model.config("config"), model.config("absent")) == ({"width": 3}, {})
    assert capfd.readouterr().err == ""
    hub.requests = 0
    fetch.cache_clear()
    assert fetch("some/model") == fetch("some/model", COMMIT) == model
    assert hub.requests == 0


def test_a_download_that_was_cut_off_is_finished_later(hub):
    hub.lost = ["config.json"]
    with pytest.raises(AffectflowError, match="Cannot download"):
        fetch("some/model")
    hub.lost = []
    assert fetch("some/model").config("config") == {"width": 3}


@pytest.mark.parametrize(
    ("name", "revision", "advice"),
    [
        ("nobody/model", None, "Check its name"),
        ("./models/absent", None, "no such folder"),
        ("gated/model", None, "Accept its terms"),
        ("some/model", "v9", "no revision 'v9'"),
    ],
)
def test_a_model_that_cannot_be_had_gets_two_lines_that_say_what_to_do(hub, capfd, name, revision, advice):
    with pytest.raises(AffectflowError, match=advice) as refusal:
        fetch(name, revision)
    assert len(str(refusal.value).splitlines()) == 2
    assert capfd.readouterr().err == ""


def test_damaged_weights_are_named_in_one_line(tmp_path):
    from transformers import AutoModel

    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    (tmp_path / "model.safetensors").write_bytes(b"cut off")
    with pytest.raises(AffectflowError, match=r"^Cannot load the model .*$"):
        fetch(str(tmp_path)).load_model(AutoModel)


def test_with_no_network_the_way_round_is_named(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(AffectflowError, match=r"HF_HUB_OFFLINE is set\.\n.*`hf download some/model"):
        fetch("some/model")


def test_a_timeout_of_years_is_no_error(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 1_500_000_000)
    assert fetch("some/model").config("config") == {"width": 3}
