"""A worker process. It loads what its work needs, then answers units on its standard streams."""

import gc
import os
import pickle
import sys
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread
from typing import IO, Any

from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.processes import end_process_tree
from affectflow.pipeline.execution.work import Work


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a model prints must not reach the replies.
    requests: SimpleQueue[Any] = SimpleQueue()
    Thread(target=_listen, args=(os.fdopen(os.dup(sys.stdin.fileno()), "rb"), requests), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())

    def reply(answer: Any) -> None:
        pickle.dump(answer, replies)
        replies.flush()

    work = requests.get()
    try:
        while True:
            work = _serve(work, requests, reply)
            gc.unfreeze()
            gc.collect()  # The last flow's model, whose parts refer to each other.
    except AffectflowError as error:
        reply(AffectflowError(str(error)))
    except OSError as error:
        reply(
            AffectflowError(
                f"{work.name} stopped: {error}\nWhat has finished is kept. Mend this and run again."
            )
        )
    requests.get()


def _serve(work: Work, requests: SimpleQueue[Any], reply: Callable[[Any], None]) -> Work:
    """Until the next flow's work comes."""
    sys.path += [folder for folder in work.search_path if folder not in sys.path]
    os.chdir(work.places.home)
    gc.disable()  # Imports make many objects and little garbage.
    answer = work.start()
    gc.freeze()  # So that the collections below skip the libraries and the model.
    gc.enable()
    reply(None)
    while not isinstance(request := requests.get(), Work):
        reply(answer(request))
        gc.collect()  # For what outlived its unit, such as a decoder kept for the next segment.
    return request


def _listen(pipe: IO[bytes], requests: SimpleQueue[Any]) -> None:
    """The pipe closes when the parent ends, however that came about, and the worker ends with it."""
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        end_process_tree(os.getpid())
