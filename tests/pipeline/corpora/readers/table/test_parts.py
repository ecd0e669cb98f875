"""A table's own split or folds are the ones that are used."""

import csv
from collections import Counter

import numpy as np
import pytest

from affectflow.pipeline.stages import manifest
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.store.tables import read_folds
from tests.builders.corpora import load, put_wav, reasons
from tests.builders.tables import ROWS, User, in_parts, parts_of, write_table

MEANT = [in_parts("train", "valid", "test")(n) for n in ROWS]


@pytest.mark.parametrize("header", ["split", "Teil", "fold"])
@pytest.mark.parametrize("names", [("train", "dev", "Eval"), ("train", "eval", "test")])
def test_eval_is_the_part_that_the_table_otherwise_lacks(tmp_path, header, names):
    write_table(tmp_path, **{header: in_parts(*names)})
    corpus = load("table", tmp_path)
    assert parts_of(corpus) == MEANT
    assert "reading 'eval' as " in corpus.info.notes["split"]


def test_eval_beside_train_alone_could_be_either(tmp_path):
    write_table(tmp_path, mode=in_parts("train", "train", "eval"))
    assert parts_of(User(tmp_path).follow().load())[24:] == MEANT[24:]


@pytest.mark.parametrize("odd", ["", "NA", "trian"])
def test_one_odd_cell_does_not_discard_the_split(tmp_path, odd):
    write_table(tmp_path, mode=lambda n: odd if n == 3 else MEANT[n])
    assert f"row 5: mode is '{odd}'" in User(tmp_path).refusal()
    assert parts_of(User(tmp_path).follow("training").load()) == MEANT
    corpus = User(tmp_path).follow("none of the parts").load()
    assert parts_of(corpus) == [*MEANT[:3], None, *MEANT[4:]]
    assert "no part of the split" in reasons(corpus.utterances[3])[0]


@pytest.mark.parametrize("names", [(0, 1, 2), ("01", "02", "03"), ("A", "B", "C")])
def test_coded_parts_are_used_once_the_offered_lines_are_pasted(tmp_path, names):
    write_table(tmp_path, Teil=in_parts(*names))
    assert parts_of(User(tmp_path).follow().follow().load()) == MEANT


def test_codes_may_be_typed_without_quotes_or_brackets(tmp_path):
    write_table(tmp_path, split=in_parts(0, 1, "True"))
    assert parts_of(User(tmp_path, "split_values: {train: 0, valid: [1], test: true}").load()) == MEANT


def test_of_two_splits_neither_is_taken_unasked(tmp_path):
    write_table(tmp_path, old=in_parts("test", "dev", "train"), new=in_parts("train", "dev", "test"))
    assert "'new'" in User(tmp_path).refusal()
    assert parts_of(User(tmp_path, "columns: {split: new}").load()) == MEANT
    write_table(tmp_path, split=in_parts("train", "dev", "test"), fold=lambda n: n % 3)
    assert parts_of(User(tmp_path).follow("the split").load()) == MEANT
    assert len(User(tmp_path).follow("the folds").load().folds) == 3


@pytest.mark.parametrize(
    "column", [{"split": in_parts("train", "valid", "test")}, {"fold": lambda n: n // 10}]
)
@pytest.mark.parametrize("span", [{}, {"start": lambda n: 1, "end": lambda n: 2}])
def test_one_clip_is_never_in_two_parts_even_before_its_file_exists(tmp_path, column, span):
    write_table(tmp_path, media=lambda n: f"./r{n % 24}.wav" if n > 23 else f"r{n}.wav", **column, **span)
    user = User(tmp_path, "shared_clips: true")
    assert all(name in user.refusal() for name in ("row 26", "'r24'", "'r0' in row 2"))
    parts = parts_of(user.follow().load())
    assert parts[24:] == parts[:6]


def speakers_in(corpus, part):
    return [{row.speaker for row in corpus.utterances if fold[row.id] == part} for fold in corpus.folds]


def test_each_value_of_a_fold_column_is_tested_in_turn_and_other_speakers_validate(tmp_path):
    columns = {
        "speaker": lambda n: f"p{n // 2}",
        "fold": lambda n: ("10", "2", "1")[n // 2 % 3] + ".0" * (n > 20),
    }
    write_table(tmp_path, **columns)
    corpus = load("table", tmp_path)
    train, valid, test = (speakers_in(corpus, part) for part in ("train", "valid", "test"))
    assert test == [{f"p{s}" for s in range(first, 15, 3)} for first in (2, 1, 0)]
    assert [sum(map(len, parts)) for parts in zip(train, valid, test, strict=True)] == [15] * 3
    assert [len(valid[k] & test[(k + 1) % 3]) for k in range(3)] == [1] * 3
    write_table(tmp_path, label=lambda n: "abc"[n * n % 3], **columns)
    assert load("table", tmp_path).folds == corpus.folds


def test_a_workspace_keeps_the_rotation_though_a_speaker_has_one_clip_twice(tmp_path):
    write_table(tmp_path, speaker=lambda n: f"p{n // 3}", fold=lambda n: n // 6)
    for n in ROWS:
        put_wav(tmp_path / f"r{n}.wav", np.full(800, (n or 1) / 64))
    rotating, workspace = User(tmp_path).load().folds, Workspace(tmp_path, tmp_path)
    manifest.run(workspace, "demo")
    assert read_folds(workspace.store("demo").folds) == rotating


def test_validation_speakers_rotate_where_every_speaker_is_in_every_fold(tmp_path):
    write_table(tmp_path, speaker=lambda n: f"p{n // 5}", fold=lambda n: n % 5)
    corpus = load("table", tmp_path)
    assert len(set.union(*speakers_in(corpus, "valid"))) == 5
    assert "speakers in more than one part: 6" in corpus.info.notes["split"]


@pytest.mark.parametrize("header", ["Faltung", "split"])
def test_folds_under_another_header_are_offered_as_folds(tmp_path, header):
    write_table(tmp_path, speaker=lambda n: f"p{n // 3}", **{header: lambda n: n // 6})
    corpus = User(tmp_path).follow().load()
    assert [parts_of(corpus, k).index("test") for k in range(5)] == [0, 6, 12, 18, 24]


@pytest.mark.parametrize(
    ("fold", "lines", "message"),
    [
        (lambda n: "" if n == 4 else n % 3, [], "row 6: fold is ''"),
        (lambda n: "#REF!" if n == 4 else n % 3, [], "row 6: fold is '#REF!'"),
        (lambda n: n % 3 - 1, [], "row 2: fold is '-1'"),
        (lambda n: 1, [], "every row is in the fold 1"),
        (lambda n: n % 3, ["folds: 5"], "has 3 folds in 'fold', and `folds` is 5"),
    ],
)
def test_folds_that_cannot_be_used_are_refused(tmp_path, fold, lines, message):
    write_table(tmp_path, fold=fold)
    user = User(tmp_path, *lines)
    assert message in user.refusal()
    assert user.follow().load().folds


def test_real_ravdess_has_its_papers_folds(real_data):
    corpus = load("table", real_data / "ravdess")
    with (real_data / "ravdess" / "labels.csv").open() as file:
        given = {row["id"]: int(row["fold"]) for row in csv.DictReader(file)}
    assert {id_: k for k, fold in enumerate(corpus.folds) for id_ in fold if fold[id_] == "test"} == given
    assert set(Counter(s for speakers in speakers_in(corpus, "valid") for s in speakers).values()) == {1}
    assert "more than one part" not in corpus.info.notes["split"]
