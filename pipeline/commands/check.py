"""`affectflow check`: all that can be known before extraction, and after it the suspect transcripts."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from affectflow.errors import AffectflowError, first_few
from affectflow.features.speech.recogniser import Whisper
from affectflow.features.tables.feature_table import FeatureTable
from affectflow.features.tables.sources import same_id
from affectflow.features.timing.aligner import MISMATCH
from affectflow.pipeline.corpora.inventory import take_inventory
from affectflow.pipeline.execution.console import say
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.stages.clips import refuse_long_texts
from affectflow.pipeline.stages.manifest import refuse_unlearnable
from affectflow.pipeline.stages.missing import MissingRows
from affectflow.pipeline.stages.runners import looked_up
from affectflow.pipeline.workspace.fingerprints import validate_extractors
from affectflow.pipeline.workspace.kept_splits import KeptSplits
from affectflow.pipeline.workspace.methods import check_method
from affectflow.pipeline.workspace.params import Params
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.pipeline.workspace.shared_ids import refuse_shared_ids
from affectflow.records import Utterance
from affectflow.store.frames import read_frames
from affectflow.store.recipe import FEATURE_TABLE

SUSPECTS_SHOWN = 50


def check_workspace(workspace: Workspace) -> None:
    """Goes on past a fault, so that one call shows them all."""
    params = workspace.params
    checks: list[Callable[[], object]] = [partial(_corpus, workspace, name) for name in params.corpora]
    checks += [partial(check_method, params, name) for name in params.methods]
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
    kept = KeptSplits(workspace, name)
    corpus = workspace.reader(name).load(kept.settle)
    say(f"Corpus {name}")
    for line in [*take_inventory(corpus), *kept.account, *_suspects(workspace, name)]:
        say(f"  {line}")
    refuse_long_texts(corpus.utterances)
    _tables(
        workspace,
        name,
        corpus.utterances,
        MissingRows.of(workspace.params, name, corpus.utterances, corpus.folds),
    )
    refuse_unlearnable(workspace.params, corpus)
    _speech_models(workspace.params, name, corpus.utterances)


def _tables(workspace: Workspace, corpus: str, rows: Sequence[Utterance], missing: MissingRows) -> None:
    """Feature tables need no extraction, so what they lack is known now."""
    for name in workspace.params.used.values():
        if FEATURE_TABLE not in workspace.params.parts(name).values():
            continue
        refuse_shared_ids(workspace, corpus, name)
        job = workspace.job(name)
        for table in (each for each in job.parts or [job] if each.kind == FEATURE_TABLE):
            columns, frames = looked_up(table, rows, missing.add)
            lacking = Counter(f.problems[0].reason.partition(":")[0] for f in frames if not f.valid.any())
            found = len(rows) - lacking.total()
            say(f"  {table.name}: {len(columns)} columns for {found:,} of {len(rows):,} rows")
            for reason, count in lacking.items():
                say(f"    {reason}: {count:,}")
            ids = FeatureTable(FeatureTable.Options(**table.options)).source.ids
            if unused := sorted(set(ids) - {same_id(row.id) for row in rows}):
                say(f"    ids that no row has: {len(unused):,} ({first_few(unused, 3)})")


def _speech_models(params: Params, corpus: str, rows: Sequence[Utterance]) -> None:
    """A run fetches these only on meeting a clip that needs them, maybe on a node with no network."""
    heard = [row for row in rows if row.audio and not row.audio.entry]
    recogniser = params.recogniser(corpus)
    if recogniser and not all(row.text for row in heard):
        Job.of(Whisper, recogniser)
    if any((row.text or recogniser) and not row.word_times for row in heard):
        for aligner, options in params.timing.chain():
            Job.of(aligner, options)


def _suspects(workspace: Workspace, corpus: str) -> list[str]:
    timing = workspace.store(corpus).timing
    if not timing.exists():
        return []
    suspects = sorted(
        (frames.info["fit"], id_, problem.reason.removeprefix(f"{MISMATCH}: "))
        for id_, frames in read_frames(timing)
        for problem in frames.problems
        if problem.reason.startswith(MISMATCH)
    )
    lines = [f"Transcripts that do not fit their audio, worst first: {len(suspects)}"]
    lines += [f"  {id_}  {reason}" for _, id_, reason in suspects[:SUSPECTS_SHOWN]]
    return lines + ["  The rest are in problems.parquet."] * (len(suspects) > SUSPECTS_SHOWN)


def _backend(workspace: Workspace, modality: str, name: str) -> None:
    backend = workspace.job(name).backend
    versions = ", ".join(f"{key} {value}" for key, value in backend.items() if key != "source")
    say(f"Stream {modality}: {name}{f' ({versions})' if versions else ''}")
