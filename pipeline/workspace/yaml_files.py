"""Reading a workspace's YAML files as DVC reads them, and writing YAML as a person would."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.representer import RoundTripRepresenter, SafeRepresenter

from affectflow.errors import AffectflowError


class _Representer(RoundTripRepresenter):
    """Spells null out, and puts a new list on one line."""


_Representer.add_representer(type(None), SafeRepresenter.represent_none)
_Representer.add_representer(
    list, lambda self, items: self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)
)


def read_yaml(path: Path) -> Any:
    try:
        return YAML(typ="safe").load(path.read_text(encoding="utf-8"))
    except UnicodeDecodeError:
        raise AffectflowError(f"{path.name} is not UTF-8, which DVC needs. Save it again as UTF-8.") from None
    except YAMLError as error:
        raise AffectflowError(f"{path.name}{_fault(error)}") from None


def editable(text: str) -> Any:
    """Values that keep their comments, quotes and anchors through `as_yaml`."""
    return _round_trip().load(text)


def as_yaml(values: Any) -> str:
    text = io.StringIO()
    _round_trip().dump(values, text)
    return text.getvalue()


def _round_trip() -> YAML:
    yaml = YAML()
    yaml.Representer, yaml.preserve_quotes, yaml.width = _Representer, True, 10**6
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _fault(error: YAMLError) -> str:
    if not (mark := getattr(error, "problem_mark", None)):
        return f": {error}"
    problem = str(getattr(error, "problem", error))
    if isinstance(error, DuplicateKeyError):
        return f", line {mark.line + 1}: {problem.partition(' with value')[0]}. Merge it into the first."
    return f", line {mark.line + 1}: {problem}. Check the indentation and colons there and just above."
