"""`affectflow ablate`: one DVC experiment per variant of the params, and one comparison."""

import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from ruamel.yaml import YAML, YAMLError

from affectflow.errors import AffectflowError
from affectflow.files import write_whole
from affectflow.pipeline.commands.ablate.scratch_clone import make_clone
from affectflow.pipeline.commands.run import stage_environment
from affectflow.pipeline.execution.console import say, show_table
from affectflow.pipeline.stages.fingerprint import fingerprints
from affectflow.pipeline.workspace.git import git, with_identity
from affectflow.pipeline.workspace.outdated import set_aside
from affectflow.pipeline.workspace.params import Params, with_changes
from affectflow.pipeline.workspace.paths import ABLATED, SCRATCH_PREFIX, Workspace
from affectflow.training.evaluation.summary import CAUTION
from affectflow.training.report import Result
from affectflow.training.report.comparison import COMPARED_FILES, Comparison, variant_title

MAX_COMBINATIONS = 256
# Given a token, DVC would post params and metrics to Studio. It may also be set to push each experiment.
STAY_HERE = {"DVC_STUDIO_OFFLINE": "true", "DVC_EXP_AUTO_PUSH": "false"}
# DVC in a process of its own, which ends if this one is killed.
DVC = (
    "from affectflow.pipeline.execution.processes import end_with_parent; end_with_parent();"
    "from affectflow.pipeline.workspace.dvc_calls import run_dvc; raise SystemExit(run_dvc())"
)


def ablate(workspace: Workspace, axes: Sequence[str]) -> None:
    combinations = _combinations(axes)
    workspace.params  # noqa: B018  A mistake in the file itself is named as such.
    # Read once, so that editing the file meanwhile cannot make the variants differ in anything else.
    text = (workspace.folder / "params.yaml").read_text(encoding="utf-8-sig")
    tag = uuid4().hex[:6]
    variants, failed = [], []
    with (
        workspace.at_work(),
        TemporaryDirectory(dir=workspace.state, prefix=SCRATCH_PREFIX) as scratch,
        stage_environment(),
    ):
        clone = Workspace(make_clone(workspace.folder, Path(scratch, "clone")), workspace.home)
        _refuse_idle_keys(combinations[0], [_apply(clone, text, each).params for each in combinations])
        for variant in combinations:  # A misspelt value is refused before anything runs.
            fingerprints(_apply(clone, text, variant))
        set_aside(workspace, "ablation")
        for number, variant in enumerate(combinations, 1):
            name = f"ablate-{tag}-{number}"
            title = variant_title(variant)
            say(f"Experiment {number} of {len(combinations)}, {name}: {title}")
            changed = _apply(clone, text, variant)
            if _run_experiment(changed, name):
                variants.append((variant, _keep_results(changed, Path(scratch, name))))
            else:
                failed.append(title)
        if variants:
            comparison = Comparison(variants)
            header, *rows = comparison.lines()
            show_table(header, rows)
            say(comparison.legend)
            for caution in comparison.cautions():
                say(f"{CAUTION} {caution}")
            say(f"Comparison: {comparison.write(workspace.folder / 'ablation')}")
    if failed:
        raise AffectflowError(f"These experiments failed, as said above: {'; '.join(failed)}")


def _combinations(axes: Sequence[str]) -> list[dict[str, str]]:
    choices: dict[str, list[str]] = {}
    count = 1
    for axis in axes:
        key, _, text = axis.partition("=")
        values = _split_values(text)
        if not (key and all(values)) or key in choices:
            raise AffectflowError(f"Give each key once, as in streams.audio=egemaps,covarep, not '{axis}'.")
        choices[key] = list(dict.fromkeys(values))
        count *= len(choices[key])
    if count > MAX_COMBINATIONS:
        raise AffectflowError(f"That makes {count} experiments, and the limit is {MAX_COMBINATIONS}.")
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def _split_values(text: str) -> list[str]:
    """At commas, except those inside a list such as `[0,1]` or a mapping."""
    values: list[str] = []
    for piece in text.split(","):
        if values and sum(map(values[-1].count, "[{")) > sum(map(values[-1].count, "]}")):
            values[-1] += f",{piece}"
        else:
            values.append(piece.strip())
    return values


def _refuse_idle_keys(keys: Iterable[str], variants: Sequence[Params]) -> None:
    """Options that are never used would give equal metrics, as if they did not matter."""
    used = {
        each for params in variants for name in params.used.values() for each in (name, *params.parts(name))
    }
    for key in keys:
        match key.split("."):
            case ["extractors", name, *_] if name not in used:
                raise AffectflowError(
                    f"{key} would change nothing, since no stream is '{name}'. Name it under `streams` too."
                )
            case ["methods", name, option] if all(
                option in (each.methods[name].search or ()) for each in variants
            ):
                raise AffectflowError(
                    f"{key} would change nothing, since that entry searches it. Vary it in an entry with "
                    f"`options_from: {name}`."
                )


def _apply(clone: Workspace, text: str, variant: Mapping[str, str]) -> Workspace:
    """The clone, with a variant's values in the params of `text`."""
    changes = {key: _parsed(key, value) for key, value in variant.items()}
    write_whole(clone.folder / "params.yaml", with_changes(text, changes))
    return Workspace(clone.folder, clone.home)


def _parsed(key: str, value: str) -> Any:
    try:
        return YAML(typ="safe").load(value)
    except YAMLError:
        raise AffectflowError(f"{key} cannot be set to '{value}'.") from None


def _run_experiment(clone: Workspace, name: str) -> bool:
    """Its record goes to the workspace, where `dvc exp show` lists it and `dvc exp apply` takes it."""
    environment = STAY_HERE | with_identity(clone.folder) | {ABLATED: str(clone.home)}
    # With the report, or `dvc exp apply` would put the workspace's old one beside the new results.
    command = [sys.executable, "-P", "-c", DVC, "exp", "run", "--name", name, "report"]
    if subprocess.run(command, cwd=clone.folder, env=environment).returncode:
        return False
    for ref in git(clone.folder, "for-each-ref", "--format=%(refname)", f"refs/exps/**/{name}").split():
        git(clone.home, "fetch", "--quiet", "--no-write-fetch-head", clone.folder, f"{ref}:{ref}")
    return True


def _keep_results(clone: Workspace, folder: Path) -> list[Result]:
    results = []
    for corpus, method in clone.pairs():
        kept = folder / corpus / method
        kept.mkdir(parents=True)
        for name in COMPARED_FILES:
            shutil.copyfile(clone.results(corpus, method) / name, kept / name)
        results.append(Result(corpus, method, clone.store(corpus).folder, kept))
    return results
