"""What stands for a component's code and options in a cache key."""

from typing import Any

from pydantic import BaseModel


def declared_versions(component: type) -> list[int]:
    """The `version` of each of affectflow's classes that this one is or extends, its own first."""
    ours = (vars(base) for base in component.__mro__ if base.__module__.startswith("affectflow."))
    return [members["version"] for members in ours if "version" in members]


def departures(options: BaseModel) -> dict[str, Any]:
    """The options that are not at their default, so that a new option changes no key.

    A new default therefore needs a new version.
    """
    return options.model_dump(mode="json", exclude_defaults=True)
