"""The stages that this version needs, and what a workspace's `dvc.yaml` lacks of them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.pipeline.workspace.yaml_files import read_yaml

# Under its own name, DVC would find the template in a workspace's virtual environment.
TEMPLATE = Path(__file__).with_name("stages.yaml")
OUTPUTS = ("outs", "metrics", "plots")  # DVC tracks a path under any of these
VARIABLE = re.compile(r"\$\{item\.\w+\}")


@dataclass(frozen=True)
class Lack:
    stage: str
    field: str
    entry: str
    position: int
    """Of the entry in the template's list."""

    def __str__(self) -> str:
        return f"{self.entry} under `{self.field}` of the stage {self.stage}"


def require_current(folder: Path) -> None:
    """DVC would neither rerun for a dependency that it is not told of, nor restore such an output."""
    if (path := folder / "dvc.yaml").is_file() and (lack := next(find_lacks(read_stages(path)), None)):
        raise AffectflowError(
            f"dvc.yaml lacks what this version needs, such as {lack}.\n"
            "Run `affectflow upgrade`, which keeps your values and comments."
        )


def read_stages(path: Path) -> dict[str, Any]:
    content = read_yaml(path)
    stages = content.get("stages") if isinstance(content, dict) else None
    if not (isinstance(stages, dict) and all(isinstance(stage, dict) for stage in stages.values())):
        raise AffectflowError(f"{path.name} has no stages as DVC writes them. `dvc status` names the fault.")
    return stages


def find_lacks(stages: Mapping[str, Any]) -> Iterator[Lack]:
    for ours in read_stages(TEMPLATE).values():
        for name, arguments in callers(stages, ours):
            for field in ("params", "deps", *OUTPUTS):
                fields = OUTPUTS if field in OUTPUTS else (field,)
                listed = [entry for each in fields for entry in _entries(body(stages[name]).get(each), each)]
                within = "." if field == "params" else "/"
                for position, entry in enumerate(ours.get(field, ())):
                    for variable, argument in arguments.items():
                        entry = entry.replace(variable, argument)
                    if not any(f"{entry}{within}".startswith(f"{had}{within}") for had in listed):
                        yield Lack(name, field, entry, position)


def callers(stages: Mapping[str, Any], ours: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, str]]]:
    """The stages that stand for one of ours, under whatever name, and what each gives its variables."""
    own_name, variables = ours["cmd"].split()[2], VARIABLE.findall(ours["cmd"])
    pattern = rf"affectflow\S*\s+stage\s+{own_name}" + r"\s+([\w${}.-]+)" * len(variables) + r"(?![\w-])"
    for name, stage in stages.items():
        if found := re.search(pattern, str(body(stage).get("cmd"))):
            yield name, dict(zip(variables, found.groups(), strict=True))
        elif name == own_name and ours["outs"][0] in _entries(stage.get("outs"), "outs"):
            yield name, {}  # A script of the user's runs our command.


def body(stage: Any) -> Any:
    """A `foreach` stage has its fields under `do`."""
    return stage.get("do", stage)


def _entries(listed: Any, field: str) -> Iterator[str]:
    """An output with flags is `{path: flags}`, and params may be given as `{file: keys}`."""
    for entry in listed or ():
        if not isinstance(entry, dict):
            yield str(entry).removeprefix("./").rstrip("/")
        else:
            yield from _entries(entry.get("params.yaml") if field == "params" else list(entry), field)
