"""Making the folder, its git repository and its DVC project."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.options import parse_options
from affectflow.pipeline import demo
from affectflow.pipeline.commands.init.params import first_params
from affectflow.pipeline.commands.init.template import TEMPLATE
from affectflow.pipeline.corpora.registry import READERS
from affectflow.pipeline.workspace.git import git
from affectflow.pipeline.workspace.paths import FITS, STATE, STREAMS

DEMO_ROOT = "raw/demo"
DEFAULT_METHODS = ("self_mm", "late_fusion")
# The demo has fewer training rows than one of Self-MM's usual steps takes.
DEMO_OPTIONS = {"self_mm": {"batch_size": 8, "accumulation": 1, "epochs": 8}}

# Runs write these, and DVC deletes an output before it makes it anew.
OUTPUTS = ("data", "models", "results", "report", "ablation", "inspect", "dvc_plots")
IGNORED = {
    ".gitignore": [*(f"/{name}/" for name in (STATE, *OUTPUTS)), "__pycache__/", "/.venv/"],
    ".dvcignore": [*(f"/{STATE}/{name}/" for name in ("rows", FITS, STREAMS)), ".*.partial"],
}
FILES = {
    **{name: "".join(f"{line}\n" for line in lines) for name, lines in IGNORED.items()},
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
    ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
}


def create_workspace(folder: Path, corpora: Sequence[str], methods: Sequence[str]) -> None:
    """`corpora` are `READER=PATH`. Nothing is written unless all is in order, and nothing is overwritten."""
    named = _corpora(corpora) or {"demo": ("table", {"root": DEMO_ROOT, "bounds": [-3, 3]})}
    files = FILES | {
        "params.yaml": first_params(named, methods or DEFAULT_METHODS, {} if corpora else DEMO_OPTIONS),
        "dvc.yaml": TEMPLATE.read_text(),
    }
    names = [*files, *([] if corpora else [DEMO_ROOT])]
    if taken := [name for name in [*OUTPUTS, *names] if name != ".gitignore" and (folder / name).exists()]:
        raise AffectflowError(f"{folder} already has {taken[-1]}. Choose another folder.")
    (folder / ".dvc").mkdir(parents=True, exist_ok=True)
    existing = (folder / ".git").exists()
    git(folder, "init", "--quiet")
    for name, content in files.items():
        with (folder / name).open("a", encoding="utf-8") as file:
            file.write(f"\n{content}" if file.tell() else content)
    if not corpora:
        shutil.copytree(demo.CORPUS, folder / DEMO_ROOT, copy_function=shutil.copyfile)
    # Experiments need a first commit. A repository that was there keeps its history as the user has it.
    if not existing:
        git(folder, "add", "--", *names)
        git(folder, "commit", "--quiet", "--no-gpg-sign", "--message", "Start an affectflow workspace")


def _corpora(given: Sequence[str]) -> dict[str, tuple[str, dict[str, Any]]]:
    corpora: dict[str, tuple[str, dict[str, Any]]] = {}
    for text in given:
        kind, _, path = text.partition("=")
        if not path:
            raise AffectflowError(f"--corpus takes READER=PATH, such as mosi=/data/MOSI, not '{text}'.")
        reader, root = READERS.load(kind), str(Path(path).expanduser().resolve())
        reader(parse_options(reader.Options, {"root": root}, kind), Path.cwd())  # Refuses a wrong root.
        name = stem = kind.rpartition(":")[2].lower()
        while name in corpora:
            name = f"{stem}_{len(corpora) + 1}"
        corpora[name] = (kind, {"root": root})
    return corpora
