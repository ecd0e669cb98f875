"""Raw video to aligned store, beside MMSA-FET on the same clips.

python -m benchmarks.extraction DATA PEERS_PYTHON [start_up] [mosi] [meld]
"""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from affectflow import open_store
from affectflow.features.api import loaded, run_here
from affectflow.features.pooling.windows import grid, pool
from affectflow.features.registry import EXTRACTORS
from affectflow.features.timing.chain import TimingOptions, time_words
from affectflow.pipeline.corpora.registry import READERS
from affectflow.pipeline.stages.clips import as_clip
from affectflow.records import Utterance
from benchmarks.clock import Cost, measure
from tests.builders.workspace import make_workspace

FET = Path(__file__).with_name("peers") / "run_fet.py"
ALIGN = ["affectflow", "run", "align"]


def rows_with_video(reader: str, root: Path) -> list[Utterance]:
    kind = READERS.load(reader)
    return [
        row for row in kind(kind.Options(root=root, split="grouped"), root).read().utterances if row.video
    ]


def peer(rows: list[Utterance], python: str, scratch: Path) -> tuple[Cost, list[float | None]]:
    listing = scratch / "clips.json"
    listing.write_text(json.dumps([[row.video.path, row.text] for row in rows if row.video]))
    cost = measure([python, FET, listing], scratch, OMP_NUM_THREADS="1")
    return cost, json.loads(cost.output.splitlines()[-1])


def mosi(data: Path, python: str, scratch: Path) -> None:
    """Whole commands, start-up included. Ours runs before and after theirs, as a machine's speed drifts."""
    arguments, params = ["--corpus", f"mosi={data / 'mosi'}"], {"corpora.mosi.split": "grouped"}
    first, second = (make_workspace(scratch / name, *arguments, params=params) for name in ("one", "two"))
    before = measure(ALIGN, first)
    rows = rows_with_video("mosi", data / "mosi")
    theirs, costs = peer(rows, python, scratch)
    after = measure(ALIGN, second)
    ours = (before.cpu + after.cpu) / 2
    print(
        f"  before {before.cpu:.1f} CPU s in {before.wall:.0f} s, after {after.cpu:.1f} in {after.wall:.0f} s"
    )
    seconds = sum(open_store(first / "data/mosi").column("duration"))
    print(
        f"MOSI, {len(rows)} clips, {seconds:.0f} s: affectflow {ours:.1f} CPU s, "
        f"MMSA-FET {theirs.cpu:.1f} CPU s with {costs.count(None)} crashes: {theirs.cpu / ours:.2f}x"
    )


def meld(data: Path, python: str, scratch: Path) -> None:
    """Start-up excluded: each side has its models loaded before the clock starts."""
    rows = rows_with_video("meld", data / "meld")
    costs = peer([*rows[:2], *rows], python, scratch)[1][2:]  # Its first clips pay for lazy imports.
    survived = [row for row, cost in zip(rows, costs, strict=True) if cost is not None]
    loaded_cost(rows)  # Loads the models.
    parts = loaded_cost(survived)
    ours, theirs = sum(parts.values()), sum(filter(None, costs))
    print("  " + ", ".join(f"{name} {cost:.1f}" for name, cost in parts.items()))
    print(
        f"MELD, the {len(survived)} of {len(rows)} clips that it survives: affectflow {ours:.1f} CPU s, "
        f"MMSA-FET {theirs:.1f} CPU s: {theirs / ours:.2f}x"
    )


def loaded_cost(rows: list[Utterance]) -> dict[str, float]:
    """CPU seconds of each extractor in this process, pooling into words and grid steps included."""
    clips = [as_clip(row) for row in rows]
    began = time.process_time()
    timings = time_words(clips, TimingOptions(), run_here)
    costs = {"word times": time.process_time() - began}
    for kind in ("hf_text", "opensmile", "facemesh"):
        extractor, began = EXTRACTORS.load(kind), time.process_time()
        for frames, timing in zip(run_here(extractor, {}, clips), timings, strict=True):
            for spans in ((timing.start, timing.end), grid(timing.info["duration"])):
                pool(frames, loaded(extractor, {}).columns, *spans)
        costs[kind] = time.process_time() - began
    return costs


def start_up(data: Path, python: str, scratch: Path) -> None:
    workspace = make_workspace(scratch / "demo")
    print(f"The demo: {measure(['affectflow', 'run'], workspace).wall:.0f} s wall")
    for command in (["affectflow", "--help"], ["dvc", "repro"]):
        print(f"{' '.join(command)}: {min(measure(command, workspace).wall for _ in range(3)):.2f} s wall")


if __name__ == "__main__":
    benchmarks = {run.__name__: run for run in (start_up, mosi, meld)}
    for name in sys.argv[3:] or benchmarks:
        with TemporaryDirectory() as folder:
            benchmarks[name](Path(sys.argv[1]).resolve(), str(Path(sys.argv[2]).absolute()), Path(folder))
