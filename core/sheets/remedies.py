"""The lines of `params.yaml` that a reader offers when it refuses to guess."""

import io
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML

Remedy = tuple[str, Mapping[str, Any]]
"""When it applies, such as "If they are classes", and the corpus's options that it sets."""


def offer(*remedies: Remedy) -> str:
    """The end of a message. Each line holds an option's whole value, so that it can be pasted."""
    lines = ["", "In params.yaml, set this under its entry, in place of any line with the same key."]
    for when, options in remedies:
        lines += [f"{when}:", *(f"    {_line(key, value)}" for key, value in options.items())]
    return "\n".join(lines)


def _line(key: str, value: Any) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width, yaml.sort_base_mapping_type_on_output = True, 10**6, False  # type: ignore[assignment]
    text = io.StringIO()
    yaml.dump({key: value}, text)
    return text.getvalue().strip()[1:-1]
