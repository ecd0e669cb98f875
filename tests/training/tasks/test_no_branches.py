"""Only the tasks, and `Target` itself, may ask which kind a label is."""

import ast
import re

import pytest

from affectflow.training.tasks.registry import TASKS
from tests.conftest import REPOSITORY

KINDS = {kind.__name__ for task in TASKS for kind in (task, task.Coding)}
LABEL = re.compile(r"label|truth|prediction|\btarget\b")
TYPE_OF_VALUE = {"str", "float", "int", "Real", "Number"}
TYPE_OF_ARRAY = {"dtype", "dtypes"}


def name_of(node):
    """The last word of a name, an attribute or a constant key."""
    if isinstance(node, ast.Subscript):
        return getattr(node.slice, "value", None)
    return getattr(node, "id", None) or getattr(node, "attr", None)


def conditions(node):
    """The expressions that a node takes as true or false, or compares."""
    match node:
        case ast.If() | ast.IfExp() | ast.While() | ast.Assert():
            return [node.test]
        case ast.BoolOp():
            return node.values
        case ast.UnaryOp(op=ast.Not()):
            return [node.operand]
        case ast.comprehension():
            return node.ifs
        case ast.Match():
            return [node.subject]
        case ast.Compare(ops=[ast.In() | ast.NotIn()]):
            return []
        case ast.Compare():
            return [node.left, *node.comparators]
        case ast.Call(func=ast.Name(id="bool" | "any" | "iter")):
            return node.args
    return []


def is_classes(node, aliases):
    match node:
        case ast.NamedExpr(value=inner) | ast.Call(func=ast.Name(id="len" | "tuple" | "list"), args=[inner]):
            return is_classes(inner, aliases)
        case ast.Name(id=name) if name in aliases:
            return True
    of_a_target = isinstance(node, ast.Attribute) and name_of(node.value) in ("target", "labels")
    return name_of(node) == "classes" or (of_a_target and node.attr in ("outputs", "flags"))


def aliases_in(tree):
    """The names that are ever given a target's classes."""
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign):
            sides = [getattr(side, "elts", [side]) for side in (node.targets[0], node.value)]
            found |= {name_of(to) for to, value in zip(*sides, strict=False) if is_classes(value, ())}
    return found


def asks_type(node):
    match node:
        case ast.Attribute(attr="is_floating_point"):
            return True
        case ast.Attribute(attr=attribute, value=value) if attribute in TYPE_OF_ARRAY:
            return bool(LABEL.search(ast.unparse(value)))
        case ast.Call(func=ast.Name(id="isinstance"), args=[value, kinds]):
            named = set(map(name_of, ast.walk(kinds)))
            return bool(named & TYPE_OF_VALUE and LABEL.search(ast.unparse(value)))
        case ast.Call(func=ast.Name(id="type"), args=[value]):
            return bool(LABEL.search(ast.unparse(value)))
    # Nothing outside has a reason to name one kind, in `isinstance`, `match` or anywhere else.
    return name_of(node) in KINDS and not isinstance(node, ast.Subscript)


def branches(source):
    """The numbers of the lines that ask."""
    tree = ast.parse(source)
    tree.body = [node for node in tree.body if getattr(node, "name", "") != "Target"]
    aliases = aliases_in(tree)
    nodes = [node for node in ast.walk(tree) if asks_type(node)]
    nodes += [each for node in ast.walk(tree) for each in conditions(node) if is_classes(each, aliases)]
    return sorted({node.lineno for node in nodes})


@pytest.mark.parametrize(
    "snippet",
    [
        "if target.classes: pass",
        "if info.corpus.target.outputs: pass",
        "kind = 'a' if target.flags else 'b'",
        "width = len(spec.labels.classes) or 1",
        "names = info.corpus.target.classes or POLARITIES",
        "kind = 'a' if not coding.classes else 'b'",
        "many = len(target.classes) > 0",
        "none = target.classes == ()",
        "names, rows = target.classes, 1\nif names: pass",
        "if found := about['target']['classes']: pass",
        "first = next(iter(target.classes), 0.0)",
        "rows = [row for row in rows if bool(target.classes)]",
        "soft = y.is_floating_point()",
        "soft = torch.is_floating_point(y)",
        "named = isinstance(row.label, str)",
        "plain = isinstance(labels[0], int | float)",
        "named = type(row.label) is str",
        "whole = lesson.labels.dtype == torch.int64",
        "whole = frame['truth'].dtype.kind in 'iu'",
        "named = isinstance(task, Classes)",
        "named = isinstance(spec.labels, classes.ClassCoding)",
        "match task:\n    case Scores(): pass",
    ],
)
def test_the_detector_sees_each_way_of_asking(snippet):
    assert branches(snippet) == [snippet.count("\n") + 1]


@pytest.mark.parametrize(
    "snippet",
    [
        "for name in target.classes: pass",
        "if code in classes: pass",
        "loss = task_of(target).coding(labels).loss(outputs, labels)",
        "scaled = mask.to(values.dtype)",
        "text = isinstance(value, str)",
    ],
)
def test_the_detector_leaves_other_code_alone(snippet):
    assert branches(snippet) == []


def test_no_code_outside_the_tasks_branches_on_the_kind_of_label():
    files = [
        path
        for folder in ("core", "features", "training", "pipeline", "examples")
        for path in (REPOSITORY / folder).rglob("*.py")
        if path.parent != REPOSITORY / "training/tasks"
    ]
    assert len(files) > 200
    found = [
        f"{path.relative_to(REPOSITORY)}:{line}" for path in files for line in branches(path.read_text())
    ]
    assert found == []
