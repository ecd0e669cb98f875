"""`affectflow ablate`: one DVC experiment per combination of settings, and one comparison."""

import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from ruamel.yaml import YAML, YAMLError

from affectflow.errors import AffectflowError
from affectflow.files import atomic_path
from affectflow.pipeline.commands.ablate.scratch_clone import make_clone
from affectflow.pipeline.commands.run import stage_environment
from affectflow.pipeline.execution.console import say, show_table
from affectflow.pipeline.stages.fingerprint import fingerprints
from affectflow.pipeline.workspace.git import git, with_identity
from affectflow.pipeline.workspace.outdated import set_aside
from affectflow.pipeline.workspace.params import Params, with_changes
from affectflow.pipeline.workspace.paths import ABLATED, SCRATCH_PREFIX, Workspace
from affectflow.training.evaluation.results import METRICS_FILE
from affectflow.training.evaluation.summary import CAUTION
from affectflow.training.report import Result, comparison_cautions, comparison_rows, write_comparison

MAX_COMBINATIONS = 256
# Given a token, DVC would post params and metrics to Studio. It may also be set to push each experiment.
STAY_HERE = {"DVC_STUDIO_OFFLINE": "true", "DVC_EXP_AUTO_PUSH": "false"}
# DVC in a process of its own, which ends if this one is killed.
DVC = (
    "from affectflow.pipeline.execution.processes import end_with_parent; end_with_parent();"
    "from affectflow.pipeline.workspace.chatter import hide_dvc_chatter; hide_dvc_chatter();"
    "from dvc.cli import main; raise SystemExit(main())"
)


def ablate(workspace: Workspace, axes: Sequence[str]) -> None:
    combinations = _combinations(axes)
    workspace.params  # noqa: B018  A mistake in the file itself is named as such.
    # Read once, so that editing the file meanwhile cannot make the variants differ in anything else.
    text = (workspace.folder / "params.yaml").read_text(encoding="utf-8-sig")
    batch = uuid4().hex[:6]
    variants, failed = [], []
    with (
        workspace.at_work(),
        TemporaryDirectory(dir=workspace.state, prefix=SCRATCH_PREFIX) as scratch,
        stage_environment(),
    ):
        clone = Workspace(make_clone(workspace.folder, Path(scratch, "clone")), workspace.home)
        _refuse_idle_keys(combinations[0], [_apply(clone, text, each).params for each in combinations])
        for settings in combinations:  # A misspelt value is refused before anything runs.
            fingerprints(_apply(clone, text, settings))
        set_aside(workspace, "ablation")
        for number, settings in enumerate(combinations, 1):
            name = f"ablate-{batch}-{number}"
            title = _title(settings)
            say(f"Experiment {number} of {len(combinations)}, {name}: {title}")
            variant = _apply(clone, text, settings)
            if _run_experiment(variant, name):
                variants.append((settings, _keep_scores(variant, Path(scratch, name))))
            else:
                failed.append(title)
        if variants:
            header, *rows = comparison_rows(variants)
            show_table(header, rows)
            for caution in [*comparison_cautions(variants), *_idle_variants(variants)]:
                say(f"{CAUTION} {caution}")
            say(f"Comparison: {write_comparison(variants, workspace.folder / 'ablation')}")
    if failed:
        raise AffectflowError(f"These experiments failed, as said above: {'; '.join(failed)}")


def _title(settings: Mapping[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in settings.items())


def _idle_variants(variants: Sequence[tuple[Mapping[str, str], Sequence[Result]]]) -> Iterator[str]:
    """Equal rows of a table would be read as a finding."""
    first: dict[tuple[bytes, ...], Mapping[str, str]] = {}
    for settings, runs in variants:
        other = first.setdefault(tuple((run.results / METRICS_FILE).read_bytes() for run in runs), settings)
        if other is not settings:
            yield (
                f"{_title(settings)} gave exactly the metrics of {_title(other)}. "
                "What differs between them may not be in use."
            )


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
    """Options of an extractor that never runs would give equal scores, as if they did not matter."""
    used = {name for params in variants for name in params.used.values()}
    for key in keys:
        match key.split("."):
            case ["extractors", name, *_] if name not in used:
                raise AffectflowError(
                    f"{key} would change nothing, since no stream is '{name}'. Name it under `streams` too."
                )


def _apply(clone: Workspace, text: str, settings: Mapping[str, str]) -> Workspace:
    """The clone, with these settings in the params of `text`."""
    with atomic_path(clone.folder / "params.yaml") as path:
        changes = {key: _parsed(key, value) for key, value in settings.items()}
        path.write_text(with_changes(text, changes), encoding="utf-8")
    return Workspace(clone.folder, clone.home)


def _parsed(key: str, value: str) -> Any:
    try:
        return YAML(typ="safe").load(value)
    except YAMLError:
        raise AffectflowError(f"{key} cannot be set to '{value}'.") from None


def _run_experiment(variant: Workspace, name: str) -> bool:
    """Its record goes to the workspace, where `dvc exp show` lists it and `dvc exp apply` takes it."""
    environment = STAY_HERE | with_identity(variant.folder) | {ABLATED: str(variant.home)}
    # With the report, or `dvc exp apply` would put the workspace's old one beside the new results.
    command = [sys.executable, "-P", "-c", DVC, "exp", "run", "--name", name, "report"]
    if subprocess.run(command, cwd=variant.folder, env=environment).returncode:
        return False
    for ref in git(variant.folder, "for-each-ref", "--format=%(refname)", f"refs/exps/**/{name}").split():
        git(variant.home, "fetch", "--quiet", "--no-write-fetch-head", variant.folder, f"{ref}:{ref}")
    return True


def _keep_scores(variant: Workspace, folder: Path) -> list[Result]:
    runs = []
    for corpus, method in variant.runs():
        kept = folder / corpus / method
        kept.mkdir(parents=True)
        shutil.copyfile(variant.results(corpus, method) / METRICS_FILE, kept / METRICS_FILE)
        runs.append(Result(corpus, method, variant.store(corpus).folder, kept))
    return runs
