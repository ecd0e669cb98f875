"""`affectflow upgrade`: adding to a workspace's files what this version needs. Nothing is taken out."""

import re
import shutil
from collections.abc import Iterator, Mapping
from copy import deepcopy
from json import dumps
from pathlib import Path
from typing import Any

from affectflow.errors import AffectflowError
from affectflow.files import atomic_path
from affectflow.pipeline.commands.init.create import IGNORED
from affectflow.pipeline.commands.init.params import EXTRACTOR_ENTRIES, STUDY
from affectflow.pipeline.commands.init.template import TEMPLATE, body, callers, find_lacks, read_stages
from affectflow.pipeline.execution.console import say
from affectflow.pipeline.workspace.defaults import ENTRIES, with_defaults
from affectflow.pipeline.workspace.params import NO_STREAM, OPTION_SECTIONS, read_sections
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.pipeline.workspace.yaml_files import as_yaml, editable

Edit = tuple[str, list[str]]
"""A file's new text, and what has been added to it."""


def upgrade(workspace: Workspace) -> None:
    """Every edit is worked out before the first is written."""
    folder = workspace.folder
    edits = {"params.yaml": _params(folder / "params.yaml"), "dvc.yaml": _stages(folder / "dvc.yaml")}
    edits |= {name: _ignored(folder / name, lines) for name, lines in IGNORED.items()}
    changed = {name: edit for name, edit in edits.items() if edit[1]}
    for name, (text, additions) in changed.items():
        _replace(folder / name, text)
        for addition in additions:
            say(f"{name}: added {addition}")
    say(f"Commit {', '.join(changed)}." if changed else "The workspace is up to date.")
    _compare_with_defaults(workspace)


def _stages(path: Path) -> Edit:
    template = TEMPLATE.read_text()
    if not path.exists():
        return template, ["all stages"]
    found, added = read_stages(path), []
    content = editable(_text(path))
    for name, stage in editable(template)["stages"].items():
        if not any(callers(found, stage)):
            if name in found:
                raise AffectflowError(f"dvc.yaml: the stage {name} does not run `{stage['cmd']}`. Rename it.")
            content["stages"][name] = stage
            added.append(f"the stage {name}")
    for lack in find_lacks(found):
        stage = body(content["stages"][lack.stage])
        # Through an anchor, other stages may share the list.
        listed = stage[lack.field] = deepcopy(stage.get(lack.field) or [])
        listed.insert(min(lack.position, len(listed)), lack.entry)
        added.append(str(lack))
    return _rewritten(path, content, added)


def _params(path: Path) -> Edit:
    read_sections(path)
    content, added = editable(_text(path)), []
    wanted = [(content, section, section) for section in OPTION_SECTIONS]
    if isinstance(content.get("extractors"), dict):
        wanted.append((content["extractors"], NO_STREAM, f"extractors.{NO_STREAM}"))
    for parent, key, name in wanted:
        if key not in parent:
            parent[key] = {}
            added.append(f"{name}, which is empty")
    return _rewritten(path, content, added)


def _rewritten(path: Path, content: Any, added: list[str]) -> Edit:
    """The YAML library drops a comment in a few places, such as above `---`."""
    text = as_yaml(content)
    lost = (comment for comment in re.findall(r"(?<!\S)#.*\S", _text(path)) if comment not in text)
    if added and (comment := next(lost, None)):
        raise AffectflowError(
            f"{path.name}: rewriting it would lose the comment `{comment}`, so nothing was changed.\n"
            f"Move that comment, or add by hand: {'; '.join(added)}."
        )
    return text, added


def _ignored(path: Path, lines: list[str]) -> Edit:
    """Ours go first, since a later line of the user's, such as `!/report/`, then still decides."""
    text = _text(path) if path.exists() else ""
    added = [line for line in lines if line not in text.split()]
    return "".join(f"{line}\n" for line in added) + text, added


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="surrogateescape")


def _replace(path: Path, text: str) -> None:
    """A link stays a link, and the file keeps its mode and its line ends."""
    newline = "\r\n" if path.exists() and b"\r\n" in path.read_bytes() else "\n"
    with atomic_path(path.resolve()) as partial:
        partial.write_text(text, encoding="utf-8", errors="surrogateescape", newline=newline)
        if path.exists():
            shutil.copymode(path, partial)


def _compare_with_defaults(workspace: Workspace) -> None:
    """Only the user knows whether a written option was chosen, so none is changed."""
    sections = read_sections(workspace.folder / "params.yaml")
    params = workspace.params
    entries = {f"{name}.{key}": entry for name in ENTRIES for key, entry in sections[name].items()}
    entries |= {f"extractors.{name}": params.written_out(name) for name in params.extractors}
    repeated, differing = [], []
    for key, written in (entries | {name: sections[name] for name in OPTION_SECTIONS}).items():
        if "options_from" in (written or {}):
            continue  # What it leaves out comes from another entry, and not from the defaults.
        try:
            now, same = with_defaults(key, written), []
        except AffectflowError as error:
            say(f"{key} was not compared with its defaults: {error}")
            continue
        for name, without in _without_each(key, written or {}):
            if without == now:
                same.append(name)
            elif without[name] != now[name]:
                differing.append(f"  {key}.{name}: {dumps(now[name])} (default: {dumps(without[name])})")
        repeated += [f"  {key}: {', '.join(same)}"] * bool(same)
    for heading, lines in (
        ("These options repeat a default. Delete them, and later defaults will reach you:", repeated),
        ("These options differ from the default. Keep those that you chose:", differing),
    ):
        if lines:
            say("\n".join(["", heading, *lines]))


def _without_each(key: str, written: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """What the entry resolves to without each option that has a default, but for those that `init` writes."""
    ours = {"train": STUDY, **{f"extractors.{name}": entry for name, entry in EXTRACTOR_ENTRIES.items()}}
    for name, value in written.items():
        if (name, value) in ours.get(key, {}).items() or name == "kind":
            continue
        try:
            without = with_defaults(key, {other: written[other] for other in written if other != name})
        except AffectflowError:
            continue
        yield name, without
