"""The memory that training takes on a store of MOSEI's size, with audio at 100 frames a second. Linux only.

python -m benchmarks.memory

It writes about 15 GB to the temporary folder.
"""

import re
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import numpy as np

from affectflow import open_store
from benchmarks.clock import measure
from tests.builders.store import make_mosei_sized_rows, write_store

SIZES = (16_326, 1_871, 4_659)  # MOSEI's training, validation and test rows
BATCHES, BATCH_ROWS = 20, 32
SAMPLE_INTERVAL = 0.01  # seconds
GB = 1e9  # bytes


def held(*kinds: str) -> int:
    """The sum of some lines of this process's status, in bytes."""
    kibibytes = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
    return 1024 * sum(int(kibibytes[kind]) for kind in kinds)


class AnonymousPeak(Thread):
    """Memory that the system cannot drop and read again. The kernel keeps no peak of it, so it is sampled."""

    peak = 0

    def run(self) -> None:
        while True:
            self.peak = max(self.peak, held("RssAnon", "RssShmem"))
            time.sleep(SAMPLE_INTERVAL)


def open_for_training(folder: Path, size: int) -> None:
    """Print a line after each step of the training stage, with the peaks so far."""
    from affectflow.training.fitting.epoch import make_lesson
    from tests.builders.store import trainer_of

    anonymous, clock = AnonymousPeak(daemon=True), [0.0]
    anonymous.start()

    def report(step: str) -> None:
        clock.append(time.process_time())
        peaks = (max(anonymous.peak, held("RssAnon")), held("VmHWM"))
        cells = " | ".join(f"{peak / GB:.2f} GB, {peak / size:.2f}x" for peak in peaks)
        print(f"| {step} | {clock[-1] - clock[-2]:.1f} | {cells} |")

    trainer = trainer_of(open_store(folder), "late_fusion", streams="frames")
    report("Import")
    trainer.data.streams(None)
    report("Read the streams")
    model, train, _ = trainer.set_up(seed=0, fold=0)
    report("Split and fit the normalisers")
    for places in np.random.default_rng(0).choice(len(train.feed), (BATCHES, BATCH_ROWS), replace=False):
        available = train.feed.available[places]
        model.losses(make_lesson(train, places, available, available, 1))["task"].backward()
    report(f"Train on {BATCHES} batches")
    trainer.set_up(seed=1, fold=0)
    report("Set up a second seed")


def main(folder: Path) -> None:
    rows = make_mosei_sized_rows(SIZES)
    size = sum(steps.values.nbytes for row in rows for key, steps in row.steps.items() if "frames" in key)
    write_store(folder, rows)
    print(f"{len(rows):,} rows, whose frames are {size / GB:.2f} GB as float32.\n")
    print("| Step | CPU s | Peak anonymous memory | Peak RSS, mapped pages included |\n|---|---|---|---|")
    print(measure([sys.executable, "-m", "benchmarks.memory", folder, str(size)], Path.cwd()).output)


if __name__ == "__main__":
    if sys.argv[1:]:  # The measured process, which holds nothing of the store's making.
        open_for_training(Path(sys.argv[1]), int(sys.argv[2]))
    else:
        with TemporaryDirectory() as temporary:
            main(Path(temporary))
