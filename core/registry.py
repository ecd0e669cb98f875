"""Lazy tables from a name to a class."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import cast

from affectflow.errors import AffectflowError
from affectflow.options import suggestion


class Registry[T]:
    """Maps names to `module:Class`. A name that is itself `module:Class` is a user's own class."""

    def __init__(self, noun: str, base: str, members: Mapping[str, str]) -> None:
        self._noun, self._base, self._members = noun, base, members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def target(self, name: str) -> str:
        """The `module:Class` behind a name. Imports nothing."""
        if ":" in name:
            return name
        if name not in self._members:
            hint = "Name your own as module:Class." if "." in name[:-1] else suggestion(name, self._members)
            raise AffectflowError(f"Unknown {self._noun} '{name}'. {hint}")
        return self._members[name]

    def load(self, name: str) -> type[T]:
        try:
            found = _import(self.target(name))
        except (ImportError, AttributeError, SyntaxError) as error:
            module = name.partition(":")[0]
            absent = isinstance(error, ModuleNotFoundError) and error.name == module
            hint = f". Put {module}.py in the workspace." if absent else ""
            raise AffectflowError(f"Cannot load the {self._noun} '{name}': {error}{hint}") from None
        if not (isinstance(found, type) and issubclass(found, _import(self._base))):
            raise AffectflowError(f"The {self._noun} '{name}' must be a subclass of {self._base}.")
        return cast(type[T], found)


def _import(target: str) -> type:
    module, _, name = target.partition(":")
    return getattr(import_module(module), name)
