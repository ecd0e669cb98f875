"""A worker process. It loads one extractor, then answers batches on its standard streams."""

import gc
import os
import pickle
import sys
from collections.abc import Mapping
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import IO, Any

from affectflow.errors import AffectflowError
from affectflow.features.attempt import attempt
from affectflow.features.extractor import Extractor
from affectflow.pipeline.execution.cache import write_batch
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.processes import end_process_tree
from affectflow.pipeline.execution.work import Done
from affectflow.records import Clip


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What an extractor prints must not reach the replies.
    requests: SimpleQueue[Any] = SimpleQueue()
    Thread(target=_listen, args=(os.fdopen(os.dup(sys.stdin.fileno()), "rb"), requests), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())

    def reply(answer: Any) -> None:
        pickle.dump(answer, replies)
        replies.flush()

    work = requests.get()
    work.make_importable()
    os.chdir(work.folder)
    try:
        extractor = _load(work.job)
        gc.freeze()  # So that the collections below skip the libraries and the model.
        reply(None)
        while True:
            reply(_extract(extractor, work.cache, requests.get()))
            gc.collect()  # For what outlived its clip, such as a decoder kept for the next segment.
    except AffectflowError as error:
        reply(AffectflowError(str(error)))
    except OSError as error:
        reply(
            AffectflowError(
                f"{work.job.name} stopped: {error}\nThe finished clips are kept. Mend this and run again."
            )
        )
    requests.get()


def _listen(pipe: IO[bytes], requests: SimpleQueue[Any]) -> None:
    """The pipe closes when the parent ends, however that came about, and the worker ends with it."""
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        end_process_tree(os.getpid())


def _load(job: Job) -> Extractor:
    options = job.extractor.Options.model_validate(job.options)
    job.extractor.prepare(options)  # On a cluster, this machine may not have the model yet.
    return job.extractor(options)


def _extract(extractor: Extractor, folder: Path, clips: Mapping[str, Clip]) -> Done:
    outcomes = dict(zip(clips, attempt(extractor, list(clips.values())), strict=True))
    lasting = {key: outcome.frames for key, outcome in outcomes.items() if outcome.lasting}
    failures = {key: outcome.frames for key, outcome in outcomes.items() if not outcome.lasting}
    return Done([write_batch(folder, getattr(extractor, "columns", ()), lasting)], failures)
