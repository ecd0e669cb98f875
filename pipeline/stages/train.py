"""Fit and test one method on one corpus, for every seed and fold. Only what the fit cache lacks is made."""

from collections.abc import Mapping
from pathlib import Path

from affectflow.errors import AffectflowError
from affectflow.files import writing
from affectflow.pipeline.execution.cluster import has_bfloat16
from affectflow.pipeline.execution.console import say
from affectflow.pipeline.execution.fits.plan import Plan
from affectflow.pipeline.execution.fits.results import write_fits
from affectflow.pipeline.execution.fits.schedule import Schedule
from affectflow.pipeline.execution.fits.units import Fitting
from affectflow.pipeline.execution.fits.unpacked import unpacking
from affectflow.pipeline.execution.host import run_hosted
from affectflow.pipeline.execution.resources import TORCH_THREADS, Needs
from affectflow.pipeline.execution.work import Runner
from affectflow.pipeline.workspace.fingerprints import own_ledger
from affectflow.pipeline.workspace.meanwhile import changed_meanwhile
from affectflow.pipeline.workspace.own_files.ledger import Places, Reading, stamp_of
from affectflow.pipeline.workspace.paths import FITS, Workspace
from affectflow.store.store import Store
from affectflow.training.data.store_data import StoreData
from affectflow.training.evaluation.cautions import data_cautions, prediction_cautions
from affectflow.training.evaluation.results import Predictions
from affectflow.training.evaluation.summary import CAUTION, write_metrics
from affectflow.training.fitting.entry import MethodEntry, lineage, sample_options
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.fitting.pairing import check_corpus, check_trainable

MEMORY_GB, FINE_TUNING_MEMORY_GB = 1.5, 4.0  # of a worker


def run(workspace: Workspace, corpus: str, method: str) -> None:
    store, params = workspace.open_store(corpus), workspace.params
    built = {modality: stream.extractor for modality, stream in store.info.streams.items()}
    if built != params.used:
        raise AffectflowError(
            f"The store of {corpus} holds {', '.join(built.values())}, which is not what `streams` names. "
            "Set it back, or rebuild the store with `affectflow run`."
        )
    folders = workspace.models(corpus, method), workspace.results(corpus, method), workspace.state
    readings = train(
        store.layout.folder, lineage(params.methods, method), params.train, *folders, workspace.places
    )
    if ledger := own_ledger(workspace, f"methods/{method}"):
        ledger.add(readings)


def train(
    folder: Path,
    entries: Mapping[str, MethodEntry],
    options: TrainOptions,
    models: Path,
    results: Path,
    state: Path,
    places: Places,
    runner: Runner = run_hosted,
) -> list[Reading]:
    """`folder` is the store's, `entries` a lineage, and `state` holds the caches.

    Gives the files that a user's class read for these fits.
    """
    folder, state = folder.absolute(), state.absolute()
    stamps = {path: stamp_of(path)[:2] for path in folder.rglob("*.parquet")}
    with unpacking(state) as unpacked:
        data = StoreData(Store(folder, unpacked), options.streams)
        kind, (first, *others) = list(entries.values())[-1].kind, sample_options(entries)
        check_trainable(data, kind, first, options)
        for each in others:
            check_corpus(kind, each, data.store.info.corpus.target, data.dialogues)
        for caution in (cautions := data_cautions(data.coverage)):
            say(f"{CAUTION} {caution}")
        plan = Plan(
            data, entries, options, options.precision == "auto" and has_bfloat16(), state / FITS, places
        )
        sample = max(map(plan.trainer, sample_options(entries)), key=lambda each: bool(each.text_model))
        most = plan.most * len(plan.folds)
        work = Fitting(
            name=plan.name,
            kind=plan.entry.kind,
            needs=Needs(True, FINE_TUNING_MEMORY_GB, most, TORCH_THREADS)
            if sample.text_model
            else Needs(True, MEMORY_GB, most, 1),
            places=places,
            store=folder,
            unpacked=unpacked,
            stamps=stamps,
            code=plan.code(sample),
            train=options,
            bfloat16=plan.bfloat16,
            cache=plan.cache,
        )
        Schedule(plan).complete(work, runner)
    if any(cached.is_outdated() for cached in plan.met.values()):
        raise changed_meanwhile(f"A file that '{plan.name}' reads")
    write_fits(plan, models, results)
    target = data.store.info.corpus.target
    for caution in (own := prediction_cautions(Predictions(results, target), data.store)):
        say(f"{CAUTION} {caution}")
    with writing(results):
        write_metrics(results, target, cautions, own)
    return list({reading for cached in plan.met.values() for reading in cached.ledger.readings()})
