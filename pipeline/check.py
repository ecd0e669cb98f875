"""`affectflow check`: all that can be known before extraction, and after it the suspect transcripts."""

from collections.abc import Callable
from functools import partial

from affectflow.errors import AffectflowError
from affectflow.features.timing.aligner import POOR_FIT
from affectflow.pipeline.console import say
from affectflow.pipeline.corpora.inventory import take_inventory
from affectflow.pipeline.missing import MissingRows
from affectflow.pipeline.stages.fingerprint import validate_extractors
from affectflow.pipeline.workspace import Workspace
from affectflow.store.frames import read_frames
from affectflow.training.pairing import check_pairing

SUSPECTS_SHOWN = 50


def check_workspace(workspace: Workspace) -> None:
    """Goes on past a fault, so that one call shows them all."""
    params = workspace.params
    checks: list[Callable[[], None]] = [partial(_corpus, workspace, name) for name in params.corpora]
    checks.append(partial(validate_extractors, workspace))
    checks += [partial(_backend, workspace, modality, name) for modality, name in params.used.items()]
    faults = []
    for check in checks:
        try:
            check()
        except AffectflowError as error:
            faults.append(str(error))
    if faults:
        raise AffectflowError("\n".join(dict.fromkeys(faults)))
    say("Ready to run.")


def _corpus(workspace: Workspace, name: str) -> None:
    params = workspace.params
    corpus = workspace.reader(name).load()
    inventory = take_inventory(corpus)
    say(f"Corpus {name}")
    for line in [*inventory.lines, *_suspects(workspace, name)]:
        say(f"  {line}")
    if inventory.faults:
        raise AffectflowError("\n".join(f"{name}: {fault}" for fault in inventory.faults))
    MissingRows(params, name, corpus.utterances)
    for entry in params.methods.values():
        check_pairing(entry.kind, entry.options, params.train, list(params.used), corpus.info.target)


def _suspects(workspace: Workspace, corpus: str) -> list[str]:
    timing = workspace.store(corpus).timing
    if not timing.exists():
        return []
    suspects = sorted(
        (frames.info["fit"], id_, problem.reason.removeprefix(f"{POOR_FIT}: "))
        for id_, frames in read_frames(timing)
        for problem in frames.problems
        if problem.reason.startswith(POOR_FIT)
    )
    lines = [f"Transcripts that do not fit their audio, worst first: {len(suspects)}"]
    lines += [f"  {id_}  {reason}" for _, id_, reason in suspects[:SUSPECTS_SHOWN]]
    return lines + ["  The rest are in problems.parquet."] * (len(suspects) > SUSPECTS_SHOWN)


def _backend(workspace: Workspace, modality: str, name: str) -> None:
    versions = [f"{key} {value}" for key, value in workspace.job(name).backend.items() if key != "source"]
    say(f"Stream {modality}: {', '.join([name, *versions])}")
