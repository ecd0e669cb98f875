"""An epoch of every method, and its scoring under every protocol, in CPU seconds on one thread.
On a GPU they are wall seconds, of the second call.

python -m benchmarks.methods [METHOD]...

Methods have their default options and read stored text vectors; `benchmarks.training` times fine-tuning.
An epoch is one of the last phase, with no validation. P2 and P3 only pick from P1's outputs.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from affectflow.device import has_fast_bfloat16, pick_device
from affectflow.store.store import Store
from affectflow.training.evaluation.testing import Conditions, run_tests
from affectflow.training.fitting.epoch import run_epoch
from affectflow.training.fitting.optimisers import make_optimiser
from affectflow.training.fitting.options import TrainOptions
from affectflow.training.fitting.precision import reduced_precision
from affectflow.training.fitting.trainer import repeatable
from affectflow.training.methods.registry import METHODS
from tests.builders.store import make_mosei_sized_rows, make_rows, trainer_of, write_glove, write_store

SMALL, WORDS, FRAMES = (128, 1, 32), (128, 1, 32), (8, 1, 2)  # training, validation and test rows
GLOVE_WIDTH = 300


def seconds(work: Callable[[], object]) -> float:
    """Each job ends by reading its result, so it has waited for the GPU."""
    clock = time.process_time
    if pick_device().type == "cuda":
        clock = time.perf_counter
        work()  # Kernels are loaded and tuned at their first use.
    began = clock()
    work()
    return clock() - began


def jobs(store: Store, kind: str, streams: str, glove: Path) -> list[Callable[[], object]]:
    """An epoch, the scoring under P1 to P3, and that under all four protocols."""
    options = {"glove": str(glove)} if kind == "mran" else {}
    trainer = trainer_of(store, kind, options, streams=streams)
    model, train, _ = trainer.set_up(seed=0, fold=0)
    *_, phase = model.phases()
    optimisers = list(map(make_optimiser, phase.updates))

    def epoch() -> None:
        with reduced_precision(has_fast_bfloat16(pick_device())), repeatable(trainer.method, pick_device()):
            run_epoch(model, phase, 2, optimisers, train, np.random.default_rng(0), lambda _: None)

    def test(*protocols: str) -> None:
        conditions = Conditions(trainer.data.coverage, TrainOptions(protocols=protocols)).scored
        run_tests(model, trainer.data, store.rows("test"), 0, conditions)

    return [epoch, partial(test, "P2", "P3"), partial(test, "P2", "P3", "P4")]


def main(kinds: list[str], scratch: Path) -> None:
    torch.set_num_threads(1)
    glove = write_glove(scratch / "glove.txt", GLOVE_WIDTH)
    cases = {
        "Small": (write_store(scratch / "small", make_rows(SMALL)), "words"),
        "Words": (write_store(scratch / "words", make_mosei_sized_rows(WORDS)), "words"),
        "Frames": (write_store(scratch / "frames", make_mosei_sized_rows(FRAMES)), "frames"),
    }
    for warm_up in jobs(cases["Small"][0], "late_fusion", "words", glove):
        warm_up()
    print("Small has up to 6 steps of up to 12 columns; Words and Frames have MOSEI's widths and lengths.")
    for name, (store, _) in cases.items():
        print(f"{name}: {len(store.rows('train'))} training and {len(store.rows('test'))} test rows.")
    titles = [f"{case}: {job}" for case in cases for job in ("epoch", "P1 to P3", "P1 to P4")]
    print(f"\n| Method | {' | '.join(titles)} |\n{'|---' * (len(titles) + 1)}|")
    for kind in kinds:
        cells = []
        for store, streams in cases.values():
            if streams == "frames" and METHODS.load(kind).needs_aligned:
                cells += ["refused"] * 3
            else:
                cells += [f"{seconds(job):.2f}" for job in jobs(store, kind, streams, glove)]
        print(f"| `{kind}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(sys.argv[1:] or list(METHODS), Path(temporary))
