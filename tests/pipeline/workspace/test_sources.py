"""A user's class is rerun when any of their code that it imports changes, wherever that code is kept."""

import sys
from importlib.machinery import PathFinder
from types import SimpleNamespace

import pytest

from affectflow.pipeline.workspace.sources import own_modules, source_digest

LAZY = "def run():\n    from helper import x\n"


@pytest.fixture
def digest(tmp_path_factory, monkeypatch):
    def digest(module, files, within="", make_importable=monkeypatch.syspath_prepend):
        folder = tmp_path_factory.mktemp("code") / within
        for name, source in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(source)
        make_importable(folder)
        return source_digest(module)

    return digest


def test_source_counts_with_what_it_imports_and_without_its_comments(digest):
    first = digest("mine", {"mine.py": LAZY, "helper.py": "x = 1"})
    assert digest("mine", {"mine.py": f"# a comment\n{LAZY}", "helper.py": "x  =  1"}) == first
    assert digest("mine", {"mine.py": LAZY, "helper.py": "x = 2"}) != first


def test_a_workspace_under_python_s_prefix_counts(digest, tmp_path_factory, monkeypatch):
    """As /usr/src/app is, with Debian's Python."""
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path_factory.getbasetemp()))
    assert len({digest("mine", {"mine.py": LAZY, "helper.py": f"x = {x}"}) for x in (1, 2)}) == 2


def test_an_installed_plug_in_counts_with_its_own_modules_and_without_other_libraries(digest):
    def installed(own, library):
        files = {"plug/__init__.py": "", "plug/main.py": "import library\nfrom . import part"}
        return digest("plug.main", files | {"plug/part.py": own, "library.py": library}, "site-packages")

    assert installed("x = 1", "x = 1") == installed("x = 1", "x = 2") != installed("x = 2", "x = 2")


def test_an_editable_install_that_is_not_on_the_path_counts(digest, monkeypatch):
    def hook(folder):
        finder = SimpleNamespace(find_spec=lambda name, *_: PathFinder.find_spec(name, [str(folder)]))
        monkeypatch.setattr(sys, "meta_path", [finder, *sys.meta_path])

    assert len({digest("mine", {"mine.py": f"x = {x}"}, make_importable=hook) for x in (1, 2)}) == 2


@pytest.mark.parametrize("module", ["mine", "lab.tools"])
def test_the_package_of_an_imported_module_counts(digest, module):
    files = {"mine.py": "import lab.tools", "lab/tools.py": ""}
    assert len({digest(module, files | {"lab/__init__.py": f"SCALE = {x}"}) for x in (1, 2)}) == 2


def test_affectflow_is_not_among_a_user_s_packages(digest):
    digest("mine", {"mine.py": "import helper\nfrom affectflow import records", "helper.py": "import json"})
    assert own_modules("mine").keys() == {"mine", "helper"}
