import json
from types import SimpleNamespace

from affectflow.pipeline.workspace import stage_versions


def test_a_stage_reruns_for_a_release_or_a_commit_and_not_for_another_place(monkeypatch):
    def installed(release, origin=None):
        found = SimpleNamespace(version=release, read_text=lambda _: origin and json.dumps(origin))
        monkeypatch.setattr(stage_versions, "distribution", lambda _: found)
        return stage_versions.stage_version("align")

    assert installed("1.0") == installed("1.0", {"url": "file:///elsewhere"}) != installed("1.1")
    one, other = (installed("1.0", {"vcs_info": {"commit_id": commit}}) for commit in "ab")
    assert one != other
