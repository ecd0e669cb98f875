"""Every block and command of the manual is run or, where it cannot be, parsed and validated.

Blocks run as they stand, in the workspace that the first page makes.
"""

import ast
import re
import runpy
import shutil
import subprocess
import sys
from functools import cache, reduce
from importlib import import_module
from importlib.util import find_spec
from operator import getitem

import numpy as np
import pytest
import typer
from dvc.cli import parse_args as parse_dvc
from ruamel.yaml import YAML

from affectflow import open_store
from affectflow.features.media.audio import read_audio
from affectflow.options import parse_options
from affectflow.pipeline.commands.cli import app
from affectflow.pipeline.commands.options import resolved_params
from affectflow.pipeline.corpora.registry import READERS
from affectflow.pipeline.workspace.fingerprints import validate_extractors
from affectflow.pipeline.workspace.methods import check_method
from affectflow.pipeline.workspace.params import with_changes
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.records import Media
from affectflow.training.method import Method
from affectflow.training.methods.registry import METHODS
from tests.builders.manual import PAGES, blocks, commands
from tests.builders.store import train_into
from tests.builders.workspace import affectflow, command, extracted, set_params
from tests.conftest import REPOSITORY

FIRST_PAGE = "getting-started.md"
BLOCKS = [block for page in PAGES for block in blocks(page.name, page.read_text())]
CHECKED_LANGUAGES = {"sh", "python", "yaml", "csv", "latex"}
# What the pages call a recording of the reader's own. Each is a clip of the demo here.
OWN_CLIPS = ["clip.mp4", "scene.mp4", "MOSI/Raw/Video/Segmented/clip.mp4"]
PARAMS = (REPOSITORY / "params.yaml").read_text()
EXAMPLES = REPOSITORY / "examples"


def each(language, where=lambda block: True):
    chosen = [block for block in BLOCKS if block.language == language and where(block)]
    return pytest.mark.parametrize("block", chosen, ids=str)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, prefect_server):
    folder = tmp_path_factory.mktemp("manual")
    first = [b.code for b in BLOCKS if (b.page, b.language, b.runs) == (FIRST_PAGE, "sh", True)]
    output = command(folder, "bash", "-ec", "".join(first))
    assert all(sign in output for sign in ("Report: ", "Comparison: ", "speaker01_1.html", '"prediction": '))
    assert not re.search("WARNING|Note:|lock file|applied to your workspace|dvc push", output), output
    for clip in (folder / "ws" / name for name in OWN_CLIPS):
        clip.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / "ws/raw/demo/speaker01_1.mp4", clip)
    return folder / "ws"


@pytest.fixture(autouse=True)
def examples_are_importable(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


def test_no_block_goes_unchecked():
    assert [str(block) for block in BLOCKS if block.language not in CHECKED_LANGUAGES] == []


def test_blocks_are_found_however_they_are_written():
    page = "# A\n\n    indented\n\n- item\n\n  ~~~text\n  x\n  ~~~\n\n<!-- not run: why -->\n```sh\ny\n```\n"
    found = [(block.language, block.runs) for block in blocks("page", page)]
    assert found == [("", True), ("text", True), ("sh", False)]


@each("sh", lambda block: block.runs and block.page != FIRST_PAGE)
def test_shell_blocks_run(workspace, block):
    assert command(workspace, "bash", "-ec", block.code).strip()


@each("python", lambda block: block.runs)
def test_python_blocks_run_and_a_method_in_one_trains(workspace, block, tmp_path, monkeypatch):
    name = re.sub(r"\W", "_", str(block))
    (tmp_path / f"{name}.py").write_text(block.code)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(workspace)
    for value in list(vars(import_module(name)).values()):
        if (
            getattr(value, "__module__", None) == name
            and isinstance(value, type)
            and issubclass(value, Method)
        ):
            train_into(tmp_path, open_store("data/demo"), f"{name}:{value.__name__}", {"epochs": 1})
            assert (tmp_path / "results/metrics.json").exists()


@each("python")
def test_python_blocks_use_only_names_that_exist(block):
    """This holds for those that cannot run too, and for code that a run does not reach."""
    lint = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", "-"]
    done = subprocess.run(lint, input=block.code, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout
    for node in ast.walk(ast.parse(block.code)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("affectflow"):
            exec(ast.unparse(node), {})


@each("yaml")
def test_yaml_blocks_are_valid_params(block, tmp_path):
    sections = YAML(typ="safe").load(block.code)
    changes = {f"{name}.{key}": value for name, section in sections.items() for key, value in section.items()}
    (tmp_path / "params.yaml").write_text(with_changes(PARAMS, changes))
    workspace = Workspace(tmp_path, REPOSITORY)
    params = workspace.params
    validate_extractors(workspace)
    for name, corpus in params.corpora.items():
        parse_options(READERS.load(corpus.reader).Options, corpus.options, name)
    for method in params.methods:
        check_method(params, method)


@each("csv")
def test_csv_blocks_are_label_tables(block, tmp_path):
    (tmp_path / "labels.csv").write_text(block.code)
    reader = READERS.load("table")
    rows = reader(reader.Options(root=str(tmp_path)), tmp_path).read().utterances
    assert [row.id for row in rows] == [line.partition(",")[0] for line in block.code.splitlines()[1:]]


@each("latex")
def test_latex_blocks_name_files_and_labels_that_the_report_has(workspace, block):
    tables = [(workspace / f"{name}.tex").read_text() for name in re.findall(r"\\input{(.*?)}", block.code)]
    assert tables
    assert all(f"\\label{{{name}}}" in "".join(tables) for name in re.findall(r"\\ref{(.*?)}", block.code))
    assert all((workspace / name).exists() for name in re.findall(r"\\includegraphics.*?{(.*?)}", block.code))


@cache
def every_option():
    return YAML().load(resolved_params(Workspace(REPOSITORY, REPOSITORY)))


def parse_affectflow(arguments):
    if not arguments or arguments in (["--help"], ["--version"]):
        return
    name, *rest = arguments
    subcommand = typer.main.get_command(app).commands[name]
    options = {option for parameter in subcommand.params for option in parameter.opts}
    assert {word for word in rest if word.startswith("--")} <= options
    # Prose may name a command, or one of its options, and leave the rest out.
    given = subcommand.make_context(name, rest, resilient_parsing=True).params
    for method in given.get("method") or ():
        assert method == "NAME" or method in METHODS
    for corpus in given["corpus"] or () if name == "init" else ():
        assert corpus.partition("=")[0] in ["READER", *READERS]
    for target in given.get("targets") or ():
        assert target.partition("@")[0] in YAML().load(REPOSITORY / "dvc.yaml")["stages"]
    for axis in given.get("axes") or ():
        reduce(getitem, axis.partition("=")[0].split("."), every_option())


def parse_command(words):
    match words:
        case ["affectflow", *arguments]:
            parse_affectflow(arguments)
        case ["dvc", *arguments]:
            parse_dvc(arguments)
        case ["make", *arguments]:
            rules = re.findall(r"^([\w.-]+):", (REPOSITORY / "Makefile").read_text(), re.M)
            assert {word for word in arguments if "=" not in word} <= set(rules)
        case ["python" | "python3", "-m", module, *_]:
            assert find_spec(module)
        case ["python" | "pytest" | "pip", *arguments]:
            files = filter(re.compile(r"(tests|benchmarks|examples)/|.*\.txt$").match, arguments)
            assert all((REPOSITORY / file.partition("::")[0]).exists() for file in files)
        case [program, *_]:
            assert program in ("cd", ".", "git"), f"nothing checks `{program}`"


@each("sh", lambda block: not block.runs)
def test_shell_blocks_that_cannot_run_parse(block):
    command(REPOSITORY, "bash", "-nc", block.code)
    for words in commands(block.code):
        parse_command(words)
        if words[0] == "affectflow":  # A block leaves nothing out.
            typer.main.get_command(app).commands[words[1]].make_context(words[1], words[2:])


def named_commands():
    sources = [
        file
        for name in ("core", "features", "pipeline", "training")
        for file in (REPOSITORY / name).rglob("*.py")
    ]
    prose = "".join(page.read_text() for page in PAGES)
    found = re.findall(r"`((?:affectflow|dvc|make|pytest|python) [^`]+)`", prose)
    found += re.findall(r"`(affectflow [^`{\n]+)`", "".join(file.read_text() for file in sources))
    return sorted({" ".join(text.split()) for text in found})


@pytest.mark.parametrize("text", named_commands())
def test_commands_in_prose_and_messages_parse(text):
    for words in commands(text):
        parse_command(words)


@pytest.mark.parametrize(
    "text",
    [
        "affectflow rerun",
        "affectflow run algin",
        "affectflow predict models/a b.mp4 --txt hello",
        "affectflow init ws --method selfmm",
        "affectflow ablate train.seed=1,2",
        "make bnech",
        "pytest tests/test_absent.py",
        "curl somewhere",
    ],
)
def test_a_wrong_command_would_be_noticed(text):
    with pytest.raises((AssertionError, KeyError)):
        parse_command(text.split())


def test_the_example_loop_beats_the_best_constant(workspace, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["own_loop.py", str(workspace / "data/demo")])
    runpy.run_path(str(EXAMPLES / "own_loop.py"))
    labels = open_store(workspace / "data/demo").to_pandas(["label", "split"]).query("split == 'test'").label
    assert float(capsys.readouterr().out.split()[-1]) < (labels - labels.median()).abs().mean()


def test_the_example_extractor_runs_and_is_rerun_when_its_source_changes(workspace, tmp_path):
    folder = shutil.copytree(workspace, tmp_path / "ws")
    source = shutil.copyfile(EXAMPLES / "own_extractor.py", folder / "own_extractor.py")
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
