"""The manual's `sh` and `python` blocks run as they stand, in the workspace that its first page makes."""

import re
import shutil
import sys

import numpy as np
import pytest

from affectflow import open_store
from affectflow.features.media.audio import read_audio
from affectflow.records import Media
from tests.builders.workspace import affectflow, command, extracted, set_params
from tests.conftest import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (REPOSITORY / "docs" / page).read_text(), re.M | re.S)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    output = command(folder, "bash", "-ec", "".join(blocks("getting-started.md", "sh")))
    assert all(sign in output for sign in ("Report: ", "Comparison: ", "speaker01_1.html", '"prediction": '))
    return folder / "ws"


@pytest.mark.parametrize(("page", "printed"), [("store.md", "Loudness"), ("text.md", "(4, 768)")])
def test_the_python_examples_run(workspace, page, printed):
    assert printed in command(workspace, sys.executable, "-c", "".join(blocks(page, "python")))


def test_the_example_loop_runs(workspace):
    assert "epoch 4" in command(workspace, sys.executable, REPOSITORY / "examples/own_loop.py", "data/demo")


def test_the_example_extractor_runs_and_is_rerun_when_its_source_changes(workspace, tmp_path):
    folder = shutil.copytree(workspace, tmp_path / "ws")
    source = shutil.copyfile(REPOSITORY / "examples/own_extractor.py", folder / "own_extractor.py")
    entry = {"kind": "own_extractor:Loudness", "seconds": 0.05}
    set_params(folder, {"streams.audio": "loudness", "extractors.loudness": entry})
    power = np.mean(read_audio(Media(str(folder / "raw/demo/speaker01_1.mp4"))).samples[8000:8800] ** 2)
    for expected in (np.sqrt(power), power):
        assert extracted(affectflow(folder, "run", "align")) == {"loudness": 60}
        found = open_store(folder / "data/demo").stream("audio", "frames")[0].values[10, 0]
        assert found == pytest.approx(expected, rel=1e-5)
        source.write_text(source.read_text().replace("np.sqrt(", "("))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
