"""A Self-MM epoch on real MOSI transcripts, beside MMSA on an export of the same store.

python -m benchmarks.training DATA PEERS_PYTHON
"""

import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np

from affectflow.pipeline.commands.export.mmsa import export_pickle
from affectflow.pipeline.corpora.readers.mosi import Mosi
from affectflow.pretrained.hub import fetch
from affectflow.store.aligned import Steps
from affectflow.store.store import Store
from affectflow.training.fitting import loop
from affectflow.words import split_words
from benchmarks.clock import measure
from tests.builders.store import make_rows, train_into, write_store

MMSA = Path(__file__).with_name("peers") / "run_mmsa.py"
SIZES = (256, 16, 16)  # four optimiser steps of 4 x 16 rows; an epoch's cost is linear in its rows
MMSA_TOKENS = 50


def make_store(data: Path, folder: Path) -> Store:
    """Real transcripts, drawn at random, with generated audio and vision of the same lengths."""
    transcripts = Mosi(Mosi.Options(root=data / "mosi_text"), data).load().utterances
    drawn = np.random.default_rng(0).permutation(len(transcripts))
    rows = []
    for row, number in zip(make_rows(SIZES), drawn, strict=False):
        words = split_words(transcripts[number].text)
        steps = {
            key: Steps(np.resize(old.values, (len(words), old.values.shape[1])), np.ones(len(words), bool))
            for key, old in row.steps.items()
        }
        rows.append(replace(row, words=words, steps=steps))
    return write_store(folder, rows, text_model=fetch("google-bert/bert-base-uncased").path, reader="mosi")


def our_epoch(store: Store, folder: Path, precision: str) -> float:
    run_epoch, costs = loop.run_epoch, []

    def timed(*arguments: Any) -> dict[str, float]:
        began = time.process_time()
        values = run_epoch(*arguments)
        costs.append(time.process_time() - began)
        return values

    with patch.object(loop, "run_epoch", timed):
        train_into(folder / precision, store, "self_mm", {"epochs": 1}, precision=precision)
    return costs[0]


def main(data: Path, python: Path, scratch: Path) -> None:
    store = make_store(data, scratch / "store")
    export_pickle(store, scratch / "store.pkl", max_tokens=MMSA_TOKENS)
    theirs = float(measure([python, MMSA, "store.pkl", str(SIZES[0])], scratch).output.split()[-1])
    for precision in ("auto", "float32"):
        ours = our_epoch(store, scratch, precision)
        print(f"Self-MM, {precision}: {ours:.1f} CPU s, MMSA {theirs:.1f}: {theirs / ours:.2f}x")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).absolute(), Path(temporary))
