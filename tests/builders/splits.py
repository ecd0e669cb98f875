"""A workspace around a table that a test edits, with its first two stages run in this process."""

import csv
from collections import Counter

import numpy as np

from affectflow.pipeline.commands.check import check_workspace
from affectflow.pipeline.commands.init.params import first_params
from affectflow.pipeline.stages import manifest
from affectflow.pipeline.workspace.corpus_fingerprint import corpus_fingerprint
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.store.tables import read_folds
from tests.builders.corpora import put, put_wav
from tests.builders.workspace import set_params

NO_MODELS = {
    "streams": {"text": "none", "audio": "egemaps", "vision": "none"},
    "corpora.own.max_missing": 1.0,
    "methods": {},
}


def spoken_by(speakers, each=4):
    """Every speaker has the same labels, as RAVDESS's actors do, so one correction upsets the order."""
    return [
        {
            "id": f"s{s}_{n}",
            "media": f"s{s}_{n}.wav",
            "text": f"Line {s} {n}",
            "label": n - 1.5,
            "speaker": f"s{s}",
        }
        for s in speakers
        for n in range(each)
    ]


def without(rows, *columns):
    return [{name: cell for name, cell in row.items() if name not in columns} for row in rows]


def changed(rows, id_, **cells):
    return [row | cells if row["id"] == id_ else row for row in rows]


def sizes(parts, fold=0):
    return Counter(own[fold] for own in parts.values())


class Bench:
    def __init__(self, folder):
        self.folder, self.root, self.name = folder, folder / "raw", "own"
        put(folder / "params.yaml", first_params({"own": ("table", {"root": "raw"})}, ["late_fusion"], {}))
        set_params(folder, NO_MODELS)

    @property
    def workspace(self):
        return Workspace(self.folder, self.folder)

    @property
    def kept(self):
        return self.folder / "splits" / self.name

    def set(self, **options):
        set_params(self.folder, {f"corpora.{self.name}.{key}": value for key, value in options.items()})

    def write(self, rows):
        """A file that is named and not there becomes a sound of its own."""
        for row in rows:
            if row["media"] and not (path := self.root / row["media"]).exists():
                put_wav(path, np.random.default_rng(list(row["media"].encode())).uniform(-1, 1, 16))
        with put(self.root / "labels.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    def run(self, rows=None):
        """Each id's part in each fold. As under DVC, the outputs are deleted between the stages."""
        if rows:
            self.write(rows)
        corpus_fingerprint(self.workspace, self.name)
        store = self.workspace.store(self.name)
        for path in (store.manifest, store.folds):
            path.unlink(missing_ok=True)
        manifest.run(self.workspace, self.name)
        return self.parts()

    def parts(self):
        folds = read_folds(self.workspace.store(self.name).folds)
        return {id_: tuple(fold[id_] for fold in folds) for id_ in folds[0]}

    def check(self):
        check_workspace(self.workspace)
