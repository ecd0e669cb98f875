"""Label tables, and a user who follows the reader's refusals in a real `params.yaml`."""

import csv
import re

import pytest

from affectflow.errors import AffectflowError
from affectflow.pipeline.workspace.paths import Workspace
from tests.conftest import REPOSITORY

ROWS = range(30)


def write_table(folder, name="labels.csv", **columns):
    """A clean table of scores, with each further or changed column as a function of the row's number."""
    columns = {
        "id": lambda n: f"r{n}",
        "media": lambda n: f"r{n}.wav",
        "text": lambda n: f"sentence {n}",
        "label": lambda n: n % 5 - 2.5,
        **columns,
    }
    columns = {header: cell for header, cell in columns.items() if cell}
    with (folder / name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *([cell(n) for cell in columns.values()] for n in ROWS)])


def in_parts(train, valid, test):
    return lambda n: train if n < 20 else valid if n < 24 else test


class User:
    """Has the `params.yaml` that `init` writes, for the table under `root`."""

    def __init__(self, folder, *lines, root=None):
        self.folder = folder
        self.params = (REPOSITORY / "params.yaml").read_text()
        self.paste(f"    root: {root or folder}", "    bounds: null", *(f"    {line}" for line in lines))

    def paste(self, *lines):
        for line in lines:
            key = line.partition(":")[0]
            others = re.sub(f"^{key}:.*\n", "", self.params, flags=re.MULTILINE)
            self.params = others.replace("    reader: table\n", f"    reader: table\n{line}\n")

    def load(self):
        (self.folder / "params.yaml").write_text(self.params, encoding="utf-8")
        return Workspace(self.folder, self.folder).reader("demo").load()

    def refusal(self):
        with pytest.raises(AffectflowError) as caught:
            self.load()
        return str(caught.value)

    def follow(self, when=""):
        """Paste the lines that the refusal offers under the first heading that holds `when`."""
        message = self.refusal()
        offers = re.findall(r"^(\S.*):\n((?:    \w.*\n?)+)", message, re.MULTILINE)
        chosen = [lines for heading, lines in offers if when in heading]
        assert chosen, message
        self.paste(*chosen[0].splitlines())
        return self


def parts_of(corpus, fold=0):
    return [corpus.folds[fold].get(row.id) for row in corpus.utterances]


def spans_of(corpus):
    return [(row.audio.start, row.audio.end) for row in corpus.utterances]
