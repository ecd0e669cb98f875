import ast
import re
import subprocess
import sys

import pytest

from tests.conftest import REPOSITORY

FORBIDDEN = {
    "core": ("affectflow.features", "affectflow.training", "affectflow.pipeline", "prefect", "dvc"),
    "features": ("affectflow.training", "affectflow.pipeline", "prefect", "dvc", "pyarrow"),
    "training": ("affectflow.features", "affectflow.pipeline", "prefect", "dvc", "pyarrow"),
    "pipeline": ("pyarrow",),
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_imports_go_one_way(folder):
    banned = tuple(f"{name}." for name in FORBIDDEN[folder])
    files = list((REPOSITORY / folder).rglob("*.py"))
    assert files
    assert [(path, name) for path in files for name in imported(path) if f"{name}.".startswith(banned)] == []


def test_one_module_calls_into_dvc():
    """By the text, since code for another process may be in a string."""
    files = [path for folder in FORBIDDEN for path in (REPOSITORY / folder).rglob("*.py")]
    calling = [path for path in files if re.search(r"\b(from|import) dvc(_\w+)?\b", path.read_text())]
    assert calling == [REPOSITORY / "pipeline/workspace/dvc_calls.py"]


@pytest.mark.parametrize(
    ("folder", "modules", "packages"),
    [
        ("pipeline", "__main__", "commands corpora demo execution stages workspace"),
        (
            "training",
            "batch masks method metrics predict spec",
            "data evaluation fitting methods nn report tasks",
        ),
    ],
)
def test_the_top_of_a_package_holds_only_what_users_import(folder, modules, packages):
    top = REPOSITORY / folder
    assert {path.stem for path in top.glob("*.py")} == {"__init__", *modules.split()}
    assert {path.parent.name for path in top.glob("*/__init__.py")} == set(packages.split())


def loaded_by(code):
    listing = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules)"
    return set(subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True).stdout.split())


def test_help_imports_no_heavy_library():
    modules = loaded_by("from affectflow.pipeline.commands.cli import app; app(['--help'])")
    assert "typer" in modules
    assert not modules & {"torch", "prefect", "dvc", "numpy", "pyarrow", "pydantic"}


def test_naming_every_extractor_and_reader_imports_no_heavy_library():
    modules = loaded_by(
        "from affectflow.features.registry import EXTRACTORS as E;"
        "from affectflow.pipeline.corpora.registry import READERS as R;"
        "[table.load(name) for table in (E, R) for name in table]"
    )
    assert "affectflow.pipeline.corpora.readers.meld" in modules
    assert not modules & {"torch", "prefect", "transformers", "pandas", "numba", "cv2"}


def test_telemetry_is_off_unless_the_user_turns_it_on():
    code = "import affectflow, os; print(os.environ['DVC_NO_ANALYTICS'], os.environ['DO_NOT_TRACK'])"
    done = subprocess.run(
        [sys.executable, "-c", code], env={"DO_NOT_TRACK": "0"}, capture_output=True, text=True
    )
    assert done.stdout.split() == ["1", "0"]
