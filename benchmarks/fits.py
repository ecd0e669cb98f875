"""The wall time of ten small fits on one worker, on two, and on a Dask cluster of two.

python -m benchmarks.fits DATA [ROUNDS]
"""

import pickle
import shutil
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from affectflow.pipeline.corpora.splits import SPLIT_NAMES
from affectflow.records import SPLITS
from tests.builders.cluster import dask_cluster
from tests.builders.fits import digests
from tests.builders.workspace import affectflow, make_workspace

FITS = 10


def mosi_workspace(data: Path, folder: Path, *methods: str) -> Path:
    """With a store of MOSI's published word features."""
    words = dict(np.load(data / "mosi_features" / "words.npz"))
    columns = {key: words[key] for key in ("audio", "vision", "id")}
    columns |= {"text": words["glove"][words["word_index"]], "labels": words["label"].reshape(-1, 1, 1)}
    splits = np.array([SPLIT_NAMES[name] for name in words["split"]])
    parts = {split: {key: values[splits == split] for key, values in columns.items()} for split in SPLITS}
    (folder / "mosi.pkl").write_bytes(pickle.dumps(parts))
    arguments = ["--corpus", f"mmsa_pickle={folder / 'mosi.pkl'}", "--method", ",".join(methods)]
    workspace = make_workspace(folder / "ws", *arguments, params={"train.seeds": list(range(FITS))})
    affectflow(workspace, "run", "align")
    return workspace


def timed(built: Path, **variables: str) -> tuple[float, dict[str, str]]:
    """The whole command from an empty fit cache, and the hashes of its results."""
    with TemporaryDirectory() as scratch:
        workspace, began = shutil.copytree(built, Path(scratch, "ws")), time.perf_counter()
        affectflow(workspace, "run", "train", **variables)
        return time.perf_counter() - began, digests(workspace, "results/**/*")


def one_round(built: Path) -> dict[str, tuple[float, dict[str, str]]]:
    found = {count: timed(built, AFFECTFLOW_WORKERS=count) for count in "12"}
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "cluster")).mkdir()
        with dask_cluster(folder, 2) as (address, _):
            # In its first stage, a cluster's workers import Prefect and are asked for their hardware.
            for route in ("of a new cluster", "of that cluster again"):
                found[route] = timed(built, AFFECTFLOW_DASK_SCHEDULER=address)
    return found


def main(data: Path, rounds: int) -> None:
    with TemporaryDirectory() as scratch:
        built = mosi_workspace(data, Path(scratch), "lmf")
        runs = [one_round(built) for _ in range(rounds)]
    for route in runs[0]:
        walls, ratios = [run[route][0] for run in runs], [run["1"][0] / run[route][0] for run in runs]
        same = all(run[route][1] == runs[0]["1"][1] for run in runs)
        shown = ", ".join(f"{wall:.1f}" for wall in walls)
        print(f"Workers {route}: {shown} s, {median(ratios):.2f}x, {'the same' if same else 'OTHER'} results")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 3)
