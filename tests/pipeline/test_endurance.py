"""The long checks of kills, scale, a closed network and installation."""

import csv
import os
import random
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import suppress

import psutil
import pytest

from affectflow import open_store
from benchmarks.extraction import rows_with_video
from tests.builders.fits import digests
from tests.builders.toy import descendants, started, wait_for
from tests.builders.workspace import affectflow, command, make_workspace, store_bytes
from tests.conftest import REPOSITORY

pytestmark = pytest.mark.long
STAGES = ["fingerprint", "manifest", "timing", "bert", "egemaps", "facemesh", "align"]


def running(process):
    line = process.log.read_text().rpartition("Running stage")[2].partition("\n")[0]
    return next((stage for stage in STAGES if stage in line), None)


def wait_into_stage(process, number, seconds):
    """At the latest until the next stage or the last begins, or the build would end."""
    wait_for(lambda: running(process) in STAGES[number:])
    deadline, later = time.monotonic() + seconds, [*STAGES[number + 1 :], STAGES[-1]]
    wait_for(lambda: time.monotonic() > deadline or running(process) in later)


def test_twenty_kills_at_random_moments_end_in_the_same_store(tmp_path):
    undisturbed = make_workspace(tmp_path / "undisturbed", "--method", "late_fusion")
    workspace = shutil.copytree(undisturbed, tmp_path / "ws")
    began = time.monotonic()
    affectflow(undisturbed, "run", "align")
    usual, moments = (time.monotonic() - began) / len(STAGES), random.Random(0)
    last_stages = []
    for first in sorted(moments.choices(range(len(STAGES)), [1, 1, 4, 4, 4, 4, 1], k=20)):
        with started(workspace, "affectflow", "run", "align") as process:
            wait_into_stage(process, first, moments.uniform(0, usual))
            os.killpg(process.pid, signal.SIGKILL)
            assert process.wait() == -signal.SIGKILL
            wait_for(lambda: not descendants(process.log), 30)
            last_stages.append(running(process))
    print("killed in:", *last_stages)
    affectflow(workspace, "run", "align")
    assert store_bytes(workspace) == store_bytes(undisturbed)


def test_twenty_kills_at_random_moments_of_training_end_in_the_same_results(tmp_path):
    search = {"search": {"learning_rate": {"low": 1e-5, "high": 0.01, "log": True}}, "trials": 8}
    methods = {
        "lmf": {"kind": "lmf", "epochs": 120, "patience": None, **search},
        "mmin": {"kind": "mmin", "epochs": 30, "teacher_epochs": 30, "width": 16, "blocks": 1},
    }
    params = {"methods": methods, "train.seeds": [0, 1, 2, 3], "train.protocols": ["P3", "P4"]}
    undisturbed = make_workspace(tmp_path / "undisturbed", params=params)
    affectflow(undisturbed, "run", "align")
    workspace, moments, kept = shutil.copytree(undisturbed, tmp_path / "ws"), random.Random(0), []
    affectflow(undisturbed, "run")

    def begun():
        return {path.stat().st_mtime_ns for path in workspace.glob(".affectflow/fits/*/options.json")}

    def finished(folder):
        """Trials, fits and tests."""
        patterns = ("trial-*.json", "fit.json", "*.npz")
        return sum(
            len({path.parent for path in folder.glob(f".affectflow/fits/*/{each}")}) for each in patterns
        )

    def wait_until(process, count, before):
        def reached():
            return (
                begun() - before and finished(workspace) >= count
            ) or "'report'" in process.log.read_text()

        wait_for(reached)

    for count in sorted(moments.choices(range(finished(undisturbed)), k=20)):
        before, stop = begun(), moments.choice([os.kill, os.killpg])
        with started(workspace, "affectflow", "run") as process:
            wait_until(process, count, before)
            time.sleep(moments.uniform(0, 1.5))
            stop(process.pid, signal.SIGKILL)
            assert process.wait() == -signal.SIGKILL
            wait_for(lambda: not descendants(process.log), 30)
        kept.append([finished(workspace), len(list(workspace.glob(".affectflow/fits/*/*.state")))])
    print(f"finished units of {finished(undisturbed)}, and half-made fits, after each kill:", *kept)
    assert any(half_made for _, half_made in kept)
    affectflow(workspace, "run")
    for pattern in ("results/**/*", "models/**/*"):
        assert digests(workspace, pattern) == digests(undisturbed, pattern)


def repeated_mosi(real_data, root, times):
    """A table of distinct files and distinct texts, so that nothing is found in the cache."""
    root.mkdir()
    with (root / "labels.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "media", "text", "label", "speaker"])
        for row in rows_with_video("mosi", real_data / "mosi"):
            for copy in range(times):
                name = f"{copy}_{row.id}"
                with shutil.copyfile(row.video.path, root / f"{name}.mp4").open("ab") as media:
                    media.write(b"\0\0\0\x09free" + bytes([copy]))  # an MP4 box that players skip
                writer.writerow(
                    [name, f"{name}.mp4", f"{row.text} {'!?;:,.-*()'[copy]}", row.label, row.recording]
                )
    return root


def test_ten_times_the_clips_take_at_most_eleven_times_as_long_and_little_more_memory(real_data, tmp_path):
    costs = []
    for times in (1, 10):
        root = repeated_mosi(real_data, tmp_path / f"corpus{times}", times)
        workspace = make_workspace(
            tmp_path / f"ws{times}", "--corpus", f"table={root}", "--method", "late_fusion"
        )
        began, peak = time.monotonic(), 0
        with started(workspace, "affectflow", "run", "align") as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    parent = psutil.Process(process.pid)
                    peak = max(peak, sum(one.memory_info().rss for one in [parent, *parent.children(True)]))
                time.sleep(0.5)
            assert process.returncode == 0, process.log.read_text()
            assert f"facemesh: {284 * times} extracted" in process.log.read_text()
        assert len(open_store(workspace / "data/table")) == 284 * times
        costs.append((time.monotonic() - began, peak))
        print(f"{times}x: {costs[-1][0]:.0f} s, {peak / 1e9:.2f} GB")
    assert costs[1][0] <= 11 * costs[0][0]
    assert costs[1][1] <= 1.3 * costs[0][1]


def test_a_whole_run_needs_only_loopback(tmp_path):
    if not shutil.which("ip") or subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("needs iproute2 and the right to make a network namespace")
    workspace = make_workspace(tmp_path / "ws", params={"methods.self_mm.epochs": 1})
    affectflow(workspace, "check")  # Downloads the models.
    closed = ["--net", "sh", "-c", "ip link set lo up && affectflow run"]
    assert "Report: " in command(workspace, "unshare", *closed, PREFECT_API_URL="")


@pytest.mark.parametrize("source", ["wheel", "git", "lowest versions"])
def test_an_installed_package_runs_the_demo(tmp_path, source):
    command(tmp_path, "git", "clone", REPOSITORY, "clone")
    command(tmp_path, sys.executable, "-m", "venv", "venv")
    scripts = tmp_path / "venv/bin"
    if source == "wheel":
        command(tmp_path, sys.executable, "-m", "build", "--wheel", "--outdir", ".", "clone")
        package = [next(tmp_path.glob("*.whl"))]
    elif source == "lowest versions":
        project = tomllib.loads((tmp_path / "clone/pyproject.toml").read_text())["project"]
        ranges = [*project["dependencies"], *project["optional-dependencies"]["dask"]]
        package = ["./clone[dask]", *(each.partition(",")[0].replace(">=", "==") for each in ranges)]
    else:
        package = [f"git+{(tmp_path / 'clone').as_uri()}", "--constraint", REPOSITORY / "constraints.txt"]
    command(tmp_path, scripts / "pip", "install", "--quiet", *package)
    shutil.rmtree(tmp_path / "clone")
    script = "affectflow init ws && cd ws && affectflow run"
    output = command(tmp_path, "sh", "-c", script, PATH=f"{scripts}:{os.defpath}", PREFECT_API_URL="")
    assert "Traceback" not in output
    assert "self_mm" in output.partition("MAE")[2]
    assert (tmp_path / "ws/report/index.html").exists()
    shutil.rmtree(tmp_path / "venv")
