"""What identifies a piece of code: its source, the source that it imports, and library versions."""

import ast
import json
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

import affectflow
from affectflow.errors import AffectflowError
from affectflow.files import atomic_path, bytes_digest, file_digest, file_stamp, value_digest

_CORE = Path(affectflow.__file__).parent
_SUBPACKAGES = ("features", "pipeline", "training")
INSTALLED = {"site-packages", "dist-packages"}
# These decide where work runs and how a mistake is worded, and never what a result is.
_NEUTRAL = (
    "affectflow.pipeline.execution.",
    "affectflow.pipeline.workspace.paths",
    "affectflow.pipeline.workspace.params",
)


def source_digest(*modules: str) -> str:
    """A hash of the modules and of what they import from affectflow, their package or the user's files.

    Nothing is imported, and comments and layout do not count.
    """
    return value_digest(_sources(modules))


def own_packages(module: str) -> set[str]:
    """The top-level names of the user's code that a module is or imports."""
    return {name.partition(".")[0] for name in _sources([module])} - {"affectflow"}


def is_own(kind: str) -> bool:
    return ":" in kind and not kind.startswith("affectflow.")


def _sources(modules: Collection[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    waiting = list(modules)
    packages = {module.partition(".")[0] for module in modules}
    while waiting:
        module = waiting.pop()
        if module not in found and (path := _locate(module, packages)):
            found[module], imported = _read(path, module, file_stamp(path))
            waiting += [name for name in imported if not name.startswith(_NEUTRAL)]
        if "." in module.strip(".") and not module.startswith("affectflow."):
            waiting.append(module.rpartition(".")[0])  # Importing a module runs its package too.
    return found


def library_versions(names: Iterable[str]) -> dict[str, str]:
    try:
        return {name: version(name) for name in names}
    except PackageNotFoundError as error:
        raise AffectflowError(f"The package '{error.name}' is not installed.") from None


def _locate(module: str, packages: Collection[str]) -> Path | None:
    """A module's source, unless it belongs to Python or to an installed library outside `packages`."""
    top, *rest = module.split(".")
    if top == "affectflow":
        # In a checkout, the subpackages lie beside the core and not inside it.
        beside = rest and rest[0] in _SUBPACKAGES and not (_CORE / rest[0]).is_dir()
        roots = [_CORE.parent if beside else _CORE]
    elif top and top not in sys.stdlib_module_names and (spec := find_spec(top)):
        places = map(Path, spec.submodule_search_locations or ([] if rest else [spec.origin or ""]))
        roots = [place for place in places if top in packages or INSTALLED.isdisjoint(place.parts)]
    else:
        return None
    stems = (root.joinpath(*rest) for root in roots)
    files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
    return next((file for file in files if file.is_file()), None)


@cache
def _read(path: Path, module: str, _stamp: object) -> tuple[str, list[str]]:
    """Every stage needs a hundred modules' hashes, so each is kept by the bytes that it came from."""
    source = path.read_bytes()
    key = value_digest([bytes_digest(source), path.name, module, sys.version, _own_digest()])
    note = user_cache_path("affectflow") / "sources" / key
    with suppress(OSError, ValueError):
        digest, imported = json.loads(note.read_bytes())
        return digest, imported
    found = _parse(source, path, module)
    with suppress(OSError), atomic_path(note) as partial:
        partial.write_text(json.dumps(found))
    return found


@cache
def _own_digest() -> str:
    return file_digest(__file__)


def _parse(source: bytes, path: Path, module: str) -> tuple[str, list[str]]:
    """The hash of a module's syntax tree, and what it imports."""
    try:
        tree = ast.parse(source, path)
    except SyntaxError as error:
        raise AffectflowError(f"{path}, line {error.lineno}: {error.msg}") from None
    package = module.split(".") if path.name == "__init__.py" else module.split(".")[:-1]
    imported = []
    waiting: list[ast.AST] = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else []
            base = ".".join(filter(None, [*above, node.module]))
            names = [f"{base}.{alias.name}" for alias in node.names]
            imported += names if base == "affectflow" else [base, *names]
        elif not (isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"):
            waiting += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
    return value_digest(ast.dump(tree)), imported
