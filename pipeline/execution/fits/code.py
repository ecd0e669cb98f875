"""What stands for a method's code and libraries in a key."""

from typing import Any

from affectflow.pipeline.workspace.sources import library_versions, own_source
from affectflow.training.methods.registry import METHODS


def method_code(kind: str, fine_tunes: bool) -> dict[str, Any]:
    """Built-in classes count by their declared versions instead. A build such as `+cpu` does not count."""
    libraries = library_versions(["torch", *["transformers"] * fine_tunes])
    found = {name: version.partition("+")[0] for name, version in libraries.items()}
    return found | {"kind": kind} | own_source(METHODS, kind)
