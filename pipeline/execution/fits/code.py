"""What stands for a method's code and libraries in a key."""

from typing import Any

from affectflow.pipeline.workspace.sources import is_own, library_versions, source_digest


def method_code(kind: str, fine_tunes: bool) -> dict[str, Any]:
    """Built-in classes count by their declared versions instead. A build such as `+cpu` does not count."""
    libraries = library_versions(["torch", *["transformers"] * fine_tunes])
    found = {name: version.partition("+")[0] for name, version in libraries.items()}
    return (
        found | {"kind": kind} | ({"source": source_digest(kind.partition(":")[0])} if is_own(kind) else {})
    )
