"""A workspace with the files that the first release's `init` wrote."""

import shutil

import pytest

from affectflow.errors import AffectflowError
from affectflow.pipeline.commands.init.create import create_workspace
from affectflow.pipeline.commands.init.template import TEMPLATE, require_current
from affectflow.pipeline.commands.upgrade import upgrade
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.pipeline.workspace.yaml_files import read_yaml
from tests.builders.workspace import command, set_params
from tests.conftest import REPOSITORY

FIRST = REPOSITORY / "tests/fixtures/first_workspace"
NAMES = {"stages.yaml": "dvc.yaml", "params.yaml": "params.yaml", "dvcignore": ".dvcignore"}
RESULTS = "results/${item.corpus}/${item.method}"
REPORT_STAGE = "".join((FIRST / "stages.yaml").read_text().partition("  report:")[1:])
OWN_STAGES = """
  # A stage of my own.
  publish:
    cmd: "python publish.py 'a b'"
    deps: [report]
  once_more:
    foreach: [lmf]
    do:
      cmd: affectflow stage train other ${item}
      outs:
        - results/other/${item}:
            cache: false
"""


@pytest.fixture
def folder(tmp_path):
    create_workspace(tmp_path, [], ["late_fusion"])
    for source, name in NAMES.items():
        shutil.copyfile(FIRST / source, tmp_path / name)
    return tmp_path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def contents(folder):
    return {name: (folder / name).read_bytes() for name in [*NAMES.values(), ".gitignore"]}


def upgraded(folder, capsys):
    upgrade(Workspace(folder, folder))
    require_current(folder)
    return capsys.readouterr().out


@pytest.mark.parametrize(
    "words",
    [
        "dvc repro",
        "dvc repro --single-item manifest@demo",
        "affectflow run",
        "affectflow run --store-only",
        "affectflow ablate train.seeds=[0],[1]",
        "affectflow check",
        "affectflow schedule --cron @daily",
    ],
)
def test_it_stops_before_anything_is_moved_or_made_and_names_the_command(folder, words):
    kept = [folder / name for name in ("report", "ablation", ".affectflow/rows")]
    for path in kept:
        path.mkdir(parents=True)
    (folder / ".affectflow/fingerprints/corpora").mkdir(parents=True)
    (folder / ".affectflow/fingerprints/corpora/demo.json").write_text("{}")
    output = command(folder, *words.split(), status=None)
    assert "validation.parquet" in output
    assert "Run `affectflow upgrade`" in output
    assert all(path.exists() for path in kept)
    assert not (folder / "data").exists()


def test_it_gets_today_s_stages_keeps_its_params_and_needs_nothing_the_second_time(folder, capsys):
    set_params(folder, {"methods.late_fusion.epochs": 7})
    set_params(
        folder, {"methods.longer": {"kind": "late_fusion", "options_from": "late_fusion", "epochs": 40}}
    )
    before = contents(folder)
    said = upgraded(folder, capsys)
    assert f"dvc.yaml: added {RESULTS}/trials.parquet under `outs` of the stage train" in said
    assert (folder / "dvc.yaml").read_text() == TEMPLATE.read_text()
    assert (folder / "params.yaml").read_bytes() == before["params.yaml"]
    assert {"/.affectflow/fits/", "/.affectflow/resume/"} <= set((folder / ".dvcignore").read_text().split())
    repeated, differing = said.split("differ from the default")
    assert "  timing: model, revision, language, aligner\n" in repeated
    assert "epochs" not in repeated  # Without its own, `longer` would have 7.
    assert "  methods.late_fusion.epochs: 7 (default: 40)\n" in differing
    after = contents(folder)
    assert upgraded(folder, capsys).startswith("The workspace is up to date.")
    assert contents(folder) == after


def test_a_user_s_stages_comments_and_additions_stay(folder, capsys):
    path = folder / "dvc.yaml"
    edit(path, "  train:\n", "  fit:  # renamed\n")
    edit(path, "cmd: affectflow stage train", "cmd: CUDA_VISIBLE_DEVICES=1 affectflow stage train")
    edit(path, "method}.json\n", "method}.json\n      - mine.txt  # why\n")
    edit(path, "history.parquet\n", "history.parquet:\n          cache: false\n")
    path.write_text(path.read_text() + OWN_STAGES)
    before = path.read_text().splitlines()
    upgraded(folder, capsys)
    assert [line for line in path.read_text().splitlines() if line in before] == before
    stages = read_yaml(path)["stages"]
    assert "train" not in stages
    assert f"{RESULTS}/validation.parquet" in stages["fit"]["outs"]
    assert stages["once_more"]["do"]["outs"][0] == "models/other/${item}"
    assert len(stages["once_more"]["do"]["outs"]) == 2  # Its folder of results holds the rest.


def test_a_stage_that_a_script_of_the_user_s_runs_is_still_ours(folder, capsys):
    edit(folder / "dvc.yaml", "affectflow stage train", "./on_cluster.sh")
    with pytest.raises(AffectflowError, match="affectflow upgrade"):
        require_current(folder)
    upgraded(folder, capsys)
    edit(folder / "dvc.yaml", "./on_cluster.sh", "affectflow stage train")
    assert (folder / "dvc.yaml").read_text() == TEMPLATE.read_text()


def test_an_addition_reaches_no_stage_that_shares_the_list(folder, capsys):
    path = folder / "dvc.yaml"
    edit(path, "params: [corpora, methods]", "params: &shared [corpora]")
    path.write_text(path.read_text() + "  mine: {cmd: ls, params: *shared}\n")
    upgraded(folder, capsys)
    stages = read_yaml(path)["stages"]
    assert (stages["report"]["params"], stages["mine"]["params"]) == (["corpora", "methods"], ["corpora"])


def test_files_keep_their_line_ends_modes_and_links(folder, capsys):
    real = (folder / "dvc.yaml").rename(folder / "real.yaml")
    real.write_text(real.read_text(), encoding="utf-8-sig", newline="\r\n")
    real.chmod(0o640)
    (folder / "dvc.yaml").symlink_to(real)
    upgraded(folder, capsys)
    assert (folder / "dvc.yaml").is_symlink()
    assert real.read_bytes() == TEMPLATE.read_bytes().replace(b"\n", b"\r\n")
    assert real.stat().st_mode & 0o777 == 0o640


def test_sections_and_stages_that_are_absent_are_added(folder, capsys):
    for name, start in (("params.yaml", "\ntrain:"), ("dvc.yaml", "  report:")):
        (folder / name).write_text((folder / name).read_text().partition(start)[0] + "\n")
    edit(folder / "params.yaml", "  none: {}\n", "")
    before = read_yaml(folder / "params.yaml")
    upgraded(folder, capsys)
    expected = before | {"train": {}, "extractors": before["extractors"] | {"none": {}}}
    assert read_yaml(folder / "params.yaml") == expected
    assert read_yaml(folder / "dvc.yaml") == read_yaml(TEMPLATE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stages:", "---\nstages:", "would lose the comment `# The stages expand"),
        (REPORT_STAGE, "  report: {cmd: ls}\n", "the stage report does not run"),
        ("  train:", "\ttrain:", "dvc.yaml, line 43"),
    ],
)
def test_nothing_is_written_where_something_would_be_lost(folder, old, new, message):
    edit(folder / "dvc.yaml", old, new)
    before = contents(folder)
    with pytest.raises(AffectflowError, match=message):
        upgrade(Workspace(folder, folder))
    assert contents(folder) == before
