"""What stands for a component's code and options in a cache key."""

from annotationlib import Format, get_annotations
from dataclasses import fields
from typing import Any

from pydantic import BaseModel


def declared_versions(component: type) -> list[int]:
    """The `version` of each of affectflow's classes that this one is or extends, its own first."""
    return [vars(base)["version"] for base in component.__mro__ if _is_ours(base) and "version" in vars(base)]


def departures(options: BaseModel) -> dict[str, Any]:
    """The options that are not at affectflow's default, so that a new option of ours changes no key.

    A new default therefore needs a new version. An option that a user's class declares always counts,
    since its default may come from outside the source that is hashed, such as from the environment.
    """
    own = {
        name
        for base in type(options).__mro__
        if not _is_ours(base)
        for name in get_annotations(base, format=Format.STRING)
    }
    chosen = options.model_dump(mode="json", exclude_defaults=True)
    return chosen | options.model_dump(mode="json", include=own)


def chosen_fields(record: Any) -> dict[str, Any]:
    """A dataclass's fields that are not at their default, so that a new field changes no key."""
    values = ((each, getattr(record, each.name)) for each in fields(record))
    return {each.name: value for each, value in values if value != each.default}


def _is_ours(base: type) -> bool:
    return base.__module__.startswith("affectflow.")
