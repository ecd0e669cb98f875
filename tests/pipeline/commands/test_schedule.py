import json
import re
from base64 import b64encode
from itertools import pairwise
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pandas as pd
import pytest

from tests.builders.toy import add_clip, descendants, started, toy_workspace, visits, wait_for
from tests.builders.workspace import affectflow


@pytest.mark.long
def test_scheduled_runs_take_up_a_new_clip_never_overlap_and_show_a_failure(tmp_path):
    workspace = toy_workspace(tmp_path)
    settings = {
        "PREFECT_API_URL": "",
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_RUNNER_POLL_FREQUENCY": "2",
        "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "1",
    }
    with started(workspace, "affectflow", "schedule", "--cron", "* * * * * */15", **settings) as process:
        server = wait_for(lambda: re.search(r"http://127\.0\.0\.1:\d+", process.log.read_text()))[0]

        kept = Path(wait_for(lambda: re.search(r"password is in (.+)\n", process.log.read_text()))[1])

        def ask(what, password=None):
            login = b64encode(password or kept.read_bytes()).decode()
            headers = {"Content-Type": "application/json", "Authorization": f"Basic {login}"}
            request = Request(f"{server}/api/{what}/filter", b"{}", headers)
            with urlopen(request, timeout=60) as response:
                return json.load(response)

        def runs(state):
            found = [run for run in ask("flow_runs") if run["deployment_id"] and run["state_type"] == state]
            return sorted(found, key=lambda run: run["start_time"])

        wait_for(lambda: "Report:" in process.log.read_text())
        with pytest.raises(HTTPError, match="401"):
            ask("deployments", b"affectflow:a guess")
        assert kept.stat().st_mode & 0o777 == 0o600
        assert kept.read_text() not in process.log.read_text()
        with urlopen(f"{server}/ui-settings", timeout=60) as dashboard:
            assert json.load(dashboard)["api_url"] == f"{server}/api"
        (workspace / "visits").unlink()
        add_clip(tmp_path / "corpus", 12)
        wait_for(lambda: "level: 1 extracted, 12 from" in process.log.read_text().rpartition("Report:")[0])
        assert visits(workspace) == ["c12"]
        assert len(pd.read_parquet(workspace / "data/table/aligned.parquet")) == 13
        assert "already being served" in affectflow(workspace, "schedule", "--cron", "0 2 * * *", status=1)

        (tmp_path / "corpus").rename(tmp_path / "elsewhere")
        wait_for(lambda: "does not exist" in process.log.read_text())
        failed = wait_for(lambda: runs("FAILED"))
        assert "corpus does not exist" in failed[0]["state"]["message"]
        ended = [*runs("COMPLETED"), failed[0]]
        assert len(ended) >= 3
        assert all(one["end_time"] <= after["start_time"] for one, after in pairwise(ended))
        summaries = {
            artifact["flow_run_id"]: artifact["data"] for artifact in ask("artifacts") if artifact["key"]
        }
        assert "late_fusion" in summaries[ended[0]["id"]]
        assert summaries[failed[0]["id"]].startswith("# Failed")

        process.kill()
        wait_for(lambda: not descendants(process.log), 60)


def test_a_wrong_schedule_is_refused(tmp_path):
    assert "is no schedule" in affectflow(tmp_path, "schedule", "--cron", "nightly", status=1)
