"""The command line. Each command imports what it needs, so that `--help` is quick."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from affectflow.errors import AffectflowError

if TYPE_CHECKING:
    from affectflow.pipeline.workspace.paths import Workspace

# Some of MOSEI's ids start with a dash.
DASHED_ARGUMENTS = {"ignore_unknown_options": True}

app = typer.Typer(
    help="Raw video to word-aligned feature stores, trained models and missing-modality metrics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _workspace() -> Workspace:
    from affectflow.pipeline.workspace.paths import Workspace

    return Workspace.current()


def _current_workspace() -> Workspace:
    """For the commands that run stages, or promise that they will run."""
    from affectflow.pipeline.commands.init.template import require_current

    workspace = _workspace()
    require_current(workspace.folder)
    return workspace


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"affectflow {version('affectflow')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="DIR")],
    corpus: Annotated[
        list[str] | None, Option(metavar="READER=PATH", help="Repeatable. By default, the demo.")
    ] = None,
    method: Annotated[
        list[str] | None, Option(metavar="NAME", help="Repeatable. By default, self_mm and late_fusion.")
    ] = None,
) -> None:
    """Make a workspace: git, DVC, dvc.yaml and params.yaml."""
    from affectflow.pipeline.commands.init.create import create_workspace

    sys.path += [str(folder.absolute()), str(Path.cwd())]
    create_workspace(folder, corpus or [], [name for names in method or [] for name in names.split(",")])
    print(f"Made {folder}. In it, look over params.yaml, then: affectflow check && affectflow run")


@app.command()
def run(
    targets: Annotated[
        list[str] | None, Argument(metavar="[TARGET]...", help="Stages, such as align.")
    ] = None,
    store_only: Annotated[
        bool,
        Option("--store-only", help="Train on the store as it is, as after `dvc pull` with no raw video."),
    ] = False,
) -> None:
    """Rebuild what changed, and show the metrics.

    This is `dvc repro` with one Prefect server shared by all stages.
    """
    from affectflow.pipeline.commands.metrics import show_results
    from affectflow.pipeline.commands.run import reproduce

    workspace = _current_workspace()
    if status := reproduce(workspace, targets or [], store_only):
        raise typer.Exit(status)
    if not targets or "report" in targets:
        show_results(workspace)


@app.command()
def check(
    options: Annotated[
        bool, Option("--options", help="Only print every option in use, defaults included, as YAML.")
    ] = False,
) -> None:
    """List what each corpus holds, and fetch the models."""
    from affectflow.pipeline.commands.check import check_workspace
    from affectflow.pipeline.commands.options import resolved_params

    if options:
        print(resolved_params(_workspace()), end="")
    else:
        check_workspace(_current_workspace())


@app.command()
def upgrade() -> None:
    """Bring dvc.yaml and params.yaml up to this version, keeping your values and comments."""
    from affectflow.pipeline.commands.upgrade import upgrade as upgrade_files

    upgrade_files(_workspace())


@app.command()
def ablate(axes: Annotated[list[str], Argument(metavar="KEY=V1,V2...")]) -> None:
    """Compare variants, with a DVC experiment for each."""
    from affectflow.pipeline.commands.ablate.variants import ablate as run_ablation

    run_ablation(_current_workspace(), axes)


@app.command(context_settings=DASHED_ARGUMENTS)
def inspect(corpus: str, id_: Annotated[str, Argument(metavar="ID")]) -> None:
    """Write a page with one row's streams on a time line."""
    from affectflow.pipeline.commands.inspect.page import write_page

    print(write_page(_workspace(), corpus, id_))


@app.command(context_settings=DASHED_ARGUMENTS)
def predict(
    model_dir: Annotated[
        Path, Argument(help="One seed's and fold's folder, or their parent to average them.")
    ],
    media: list[Path],
    text: Annotated[list[str] | None, Option(help="A transcript for each file. '' means none.")] = None,
    recogniser: Annotated[
        str, Option(help="The Whisper model, used without --text.")
    ] = "openai/whisper-small",
    allow: Annotated[
        list[str] | None, Option(metavar="NAME", help="A module:Class or program that the model may run.")
    ] = None,
    table: Annotated[
        list[str] | None,
        Option(metavar="NAME=PATH", help="These files' features, for a model's feature table."),
    ] = None,
) -> None:
    """Score new recordings with a model: one JSON line each."""
    if absent := [path for path in media if not path.is_file()]:
        kind = "option or file" if str(absent[0]).startswith("-") else "file"
        raise AffectflowError(f"There is no {kind} {absent[0]}.")
    if text and len(text) != len(media):
        raise AffectflowError(f"Give one --text for each of the {len(media)} files, or none.")

    from affectflow.pipeline.commands.predict import predict_media

    if allow:
        sys.path.append(str(Path.cwd()))
    tables = dict(each.partition("=")[::2] for each in table or [])
    if not all(tables.values()):
        raise AffectflowError("--table takes NAME=PATH, such as faces=action_units.csv.")
    answers = predict_media(model_dir, media, text or [], recogniser, allow or [], tables)
    for answer in answers:
        print(json.dumps(answer))
    if any("error" in answer for answer in answers):
        raise typer.Exit(1)


@app.command()
def schedule(
    cron: Annotated[str, Option(metavar="EXPR", help="Such as '0 2 * * *'.")],
    timezone: Annotated[str, Option(help="Such as Europe/Paris.")] = "UTC",
    port: Annotated[
        int, Option(help="Of the server started when none is configured. 0 is any free one.")
    ] = 0,
) -> None:
    """Serve the pipeline as a Prefect deployment."""
    from affectflow.pipeline.commands.schedule import serve

    serve(_current_workspace(), cron, timezone, port)


@app.command()
def prune() -> None:
    """Drop cached rows, fits and tests that the present params do not use."""
    from affectflow.pipeline.commands.prune import prune as prune_cache

    print(f"Freed {prune_cache(_workspace()) / 1e6:.1f} MB.")


@app.command()
def export(
    corpus: str,
    out: Annotated[Path, Argument(metavar="OUT.pkl")],
    fold: Annotated[int, Option(help="Which fold gives the split.")] = 0,
    max_tokens: Annotated[
        int, Option(help="Cut longer rows, and list them. MMSA's own files have 50.")
    ] = 512,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace OUT.pkl if it exists.")] = False,
) -> None:
    """Write the store as an MMSA pickle."""
    from affectflow.pipeline.commands.export.mmsa import export_pickle

    for note in export_pickle(_workspace().open_store(corpus), out, fold, max_tokens, overwrite):
        print(note)
    print(f"Wrote {out}")


@app.command(hidden=True)
def stage(name: str, arguments: Annotated[list[str] | None, Argument()] = None) -> None:
    """Run one stage. dvc.yaml calls this."""
    from affectflow.pipeline.workspace.guard import run_stage

    if "DVC_STAGE" in os.environ:
        from affectflow.pipeline.execution.processes import end_with_parent

        end_with_parent()
    if name == "train":
        from affectflow.pipeline.execution.host import announce_flow

        announce_flow()
    workspace = _current_workspace()
    os.chdir(workspace.home)
    with workspace.at_work():
        run_stage(workspace, name, arguments or [])


def main() -> None:
    try:
        app(prog_name="affectflow")
    except (AffectflowError, OSError) as error:
        sys.exit(f"Error: {error}")
