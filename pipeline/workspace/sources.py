"""What identifies code that declares no version: a user's source, and the versions of libraries."""

import ast
import sys
from collections.abc import Collection, Iterable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.files import file_stamp, value_digest
from affectflow.registry import Registry

INSTALLED = {"site-packages", "dist-packages"}


def source_digest(*modules: str) -> str:
    """A hash of a user's modules, and of what they import from their package or the user's files.

    Nothing is imported, and comments and layout do not count. Nor does affectflow's own source.
    """
    return value_digest({name: digest for name, (_, digest) in _sources(modules).items()})


def own_source(table: Registry[Any], kind: str) -> dict[str, str]:
    """A user's class in a key. The module that `kind` names need not be the one that defines it."""
    if not is_own(kind):
        return {}
    return {"source": source_digest(kind.partition(":")[0], table.load(kind).__module__)}


def own_modules(module: str) -> dict[str, Path]:
    """The user's code that a module is, or that its import statements lead to."""
    return {name: path for name, (path, _) in _sources([module]).items()}


def is_own(kind: str) -> bool:
    return ":" in kind and not kind.startswith("affectflow.")


def _sources(modules: Collection[str]) -> dict[str, tuple[Path, str]]:
    found: dict[str, tuple[Path, str]] = {}
    waiting = list(modules)
    packages = {module.partition(".")[0] for module in modules}
    while waiting:
        module = waiting.pop()
        if module not in found and (path := _locate(module, packages)):
            digest, imported = _parse(path, module, file_stamp(path))
            found[module] = path, digest
            waiting += imported
        if "." in module.strip("."):
            waiting.append(module.rpartition(".")[0])  # Importing a module runs its package too.
    return found


def library_versions(names: Iterable[str]) -> dict[str, str]:
    try:
        return {name: version(name) for name in names}
    except PackageNotFoundError as error:
        raise AffectflowError(f"The package '{error.name}' is not installed.") from None


def _locate(module: str, packages: Collection[str]) -> Path | None:
    """A module's source, unless it is Python's, affectflow's or an installed library's outside `packages`."""
    top, *rest = module.split(".")
    if top in ("", "affectflow") or top in sys.stdlib_module_names or not (spec := find_spec(top)):
        return None
    places = map(Path, spec.submodule_search_locations or ([] if rest else [spec.origin or ""]))
    roots = [place for place in places if top in packages or INSTALLED.isdisjoint(place.parts)]
    stems = (root.joinpath(*rest) for root in roots)
    files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
    return next((file for file in files if file.is_file()), None)


@cache
def _parse(path: Path, module: str, _stamp: object) -> tuple[str, list[str]]:
    """The hash of a module's syntax tree, and what it imports."""
    try:
        tree = ast.parse(path.read_bytes(), path)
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
            imported += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        elif not (isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"):
            waiting += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
    return value_digest(ast.dump(tree)), imported
