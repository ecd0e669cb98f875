"""Once a split is drawn, no row moves unless the user asks."""

import shutil
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from affectflow.errors import AffectflowError
from affectflow.files import file_digest
from affectflow.pipeline.stages import manifest
from affectflow.pipeline.workspace.corpus_fingerprint import corpus_fingerprint
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.store.tables import read_folds, write_folds
from tests.builders.corpora import put
from tests.builders.splits import Bench, changed, sizes, spoken_by, without
from tests.builders.workspace import affectflow, command, make_workspace, set_params, stages_run
from tests.conftest import REPOSITORY

ROWS = spoken_by(range(10))
WAYS = ["held-out", "grouped", "validation"]
FOLDED_READER = """
from dataclasses import replace
from affectflow.pipeline.corpora import splits
from affectflow.pipeline.corpora.readers.table.reader import Table

class Folded(Table):
    def read(self):
        listing = super().read()
        rows = listing.utterances
        given = [{r.id: "test" if int(r.speaker[1:]) % 3 == n else "train" for r in rows} for n in range(3)]
        return replace(listing, split=splits.Folds([splits.with_validation(rows, f) for f in given], (), ""))
"""


def runner(bench, way):
    """Runs a table under one way of splitting. Where the table gives a split, it tests `s0`."""
    if way == "grouped":
        bench.set(split="grouped")
    if way != "validation":
        return bench.run
    return lambda rows: bench.run([r | {"split": "test" if r["speaker"] == "s0" else "train"} for r in rows])


def of(parts, rows):
    return {row["id"]: parts[row["id"]] for row in rows}


@pytest.mark.parametrize("way", WAYS)
def test_no_edit_of_the_table_moves_a_row(bench, way):
    run = runner(bench, way)
    first = run(ROWS)
    assert run(changed(ROWS, "s3_0", label=-3)) == run(ROWS[::-1]) == first
    bench.set(target="binary")
    assert run(changed(ROWS, "s3_0", label=3)) == first

    more = run([*spoken_by(range(10), each=5), *spoken_by(range(10, 13), each=7)])
    assert of(more, ROWS) == first
    assert all(more[f"s{s}_4"] == more[f"s{s}_0"] for s in range(13))

    fewer = [row for row in ROWS if row["id"][-1] in "13"]
    assert run(fewer) == of(first, fewer)
    assert run(ROWS) == first


@pytest.mark.parametrize("way", ["held-out", "grouped"])
def test_a_speaker_who_left_comes_back_to_the_same_part_even_with_other_rows(bench, way):
    run = runner(bench, way)
    first = run(ROWS)
    tested = next(id_ for id_ in first if first[id_][0] == "test").partition("_")[0]
    run([*(row for row in ROWS if row["speaker"] != tested), *spoken_by(range(10, 13))])
    others = [r for r in spoken_by(range(13), each=6) if r["speaker"] != tested or r["id"][-1] == "5"]
    assert run(others)[f"{tested}_5"] == first[f"{tested}_0"]


@pytest.mark.parametrize("text_only", [False, True])
def test_rows_of_no_speaker_keep_their_parts_when_renamed_or_numbered_anew(bench, text_only):
    rows = [row | {"media": ""} if text_only else row for row in without(ROWS, "speaker")]
    first = bench.run(rows)
    for shift in (0, 1):
        numbered = [row | {"id": f"n{n + shift}"} for n, row in enumerate(rows)]
        if not text_only:
            for old, new in zip(rows, numbered, strict=True):
                new["media"] = put(bench.root / f"{shift}/{new['id']}.wav", bench.root / old["media"])
        assert list(bench.run(numbered).values()) == list(first.values())


def test_a_corrected_transcript_keeps_its_part_when_a_new_row_has_the_old_words(bench):
    rows = [row | {"media": ""} for row in without(ROWS, "speaker")]
    first = bench.run(rows)
    news = [row | {"id": f"new_{row['id']}"} for row in rows[:7]]
    assert of(bench.run([*news, *(row | {"text": f"{row['text']}!"} for row in rows)]), rows) == first


def test_new_speakers_are_dealt_to_keep_the_shares(bench):
    bench.run(spoken_by(range(3), each=1))
    assert sizes(bench.run(spoken_by(range(50), each=1))) == {"train": 35, "valid": 5, "test": 10}
    bench.set(split="grouped")
    bench.run(spoken_by(range(5), each=1))
    parts = bench.run(spoken_by(range(50), each=1))
    assert [sizes(parts, fold) for fold in range(5)] == [{"train": 35, "valid": 5, "test": 10}] * 5


@settings(max_examples=8)
@given(way=st.sampled_from(WAYS), tables=st.lists(st.sets(st.integers(0, 59)), min_size=2, max_size=3))
def test_whatever_comes_and_goes_a_row_and_its_speaker_have_one_place(way, tables):
    every = spoken_by(range(20), each=3)
    with TemporaryDirectory() as folder:
        run, places = runner(Bench(Path(folder)), way), {}
        for table in [set(), *tables]:
            for id_, parts in run([every[n] for n in table | set(range(0, 18, 3))]).items():
                assert places.setdefault(id_.partition("_")[0], parts) == parts
                assert way != "grouped" or parts.count("test") == 1


@pytest.mark.parametrize("way", WAYS)
def test_a_corrected_speaker_who_is_now_in_two_parts_stops_the_run_until_the_row_is_let_go(bench, way):
    run = runner(bench, way)
    first = run(ROWS)
    valid, train = (next(id_ for id_ in first if first[id_][0] == part) for part in ("valid", "train"))
    corrected = changed(ROWS, valid, speaker=train.partition("_")[0])
    with pytest.raises(AffectflowError, match=rf"(?s)is now in train .* valid \({valid}\).*splits/own/{way}"):
        run(corrected)
    (path,) = bench.kept.iterdir()
    path.write_text("".join(line for line in path.read_text().splitlines(True) if f'"{valid}"' not in line))
    assert run(corrected) == first | {valid: first[train]}


def test_speakers_who_become_known_after_the_draw_may_not_be_in_two_parts(bench):
    bench.run(without(ROWS, "speaker"))
    with pytest.raises(AffectflowError, match=r"the speaker 's\d' is now in"):
        bench.run(ROWS)


def test_a_split_of_one_speaker_stays_and_later_speakers_are_kept_apart(bench):
    first = bench.run(rows := spoken_by([0], each=10))
    parts = bench.run([*spoken_by([0], each=20), *spoken_by(range(1, 4))])
    assert of(parts, rows) == first
    assert len({parts[f"s0_{n}"] for n in range(10, 20)}) > 1
    assert all(len({parts[f"s{s}_{n}"] for n in range(4)}) == 1 for s in range(1, 4))


def test_a_part_that_has_lost_its_rows_is_not_refilled_unasked(bench):
    first = bench.run(ROWS)
    with pytest.raises(AffectflowError, match=r"no test rows.*delete splits/own/held-out.jsonl"):
        bench.run([row for row in ROWS if first[row["id"]] != ("test",)])


def test_each_way_of_splitting_keeps_its_own_draw(bench):
    ways = [{"split": "standard", "folds": None}, {"split": "grouped"}, {"folds": 3}]
    found = []
    for rows in (ROWS, changed(ROWS, "s3_0", label=-3)):
        for options in ways:
            bench.set(**options)
            found.append(bench.run(rows))
    assert found[:3] == found[3:]
    assert [len(parts["s0_0"]) for parts in found[:3]] == [1, 5, 3]


def test_deleting_the_file_draws_anew_and_losing_the_folder_does_not(bench, tmp_path):
    first = bench.run(ROWS)
    edited = changed(ROWS, "s3_0", label=-3)
    shutil.rmtree(bench.folder / "splits")
    assert bench.run(edited) == first
    shutil.rmtree(bench.folder / "splits")
    mine = put(bench.kept / "my_lists.txt")
    assert bench.run() == first
    mine.unlink()
    before = corpus_fingerprint(bench.workspace, "own")
    (bench.kept / "held-out.jsonl").unlink()
    assert corpus_fingerprint(bench.workspace, "own") == before | {"kept": {}} != before
    assert bench.run() == Bench(tmp_path / "new").run(edited) != first


@pytest.mark.parametrize("way", WAYS)
def test_a_store_that_has_no_kept_draw_gives_it_though_rows_and_options_have_changed(bench, way):
    run = runner(bench, way)
    first = run(ROWS)
    # Unlike any that would be drawn: each speaker but the first has the next one's place.
    old = {f"s{s}_{n}": first[f"s{s and s % 9 + 1}_{n}"] for s in range(10) for n in range(4)}
    folds = [{id_: old[id_][number] for id_ in old} for number in range(len(old["s0_0"]))]
    write_folds(bench.workspace.store("own").folds, folds)
    shutil.rmtree(bench.folder / "splits")
    bench.set(split="grouped", folds=3)
    run(edited := [*changed(ROWS, "s3_0", label=-3), *spoken_by([10])])
    bench.set(split="grouped" if way == "grouped" else "standard", folds=None)
    assert of(run(edited), ROWS) == old != first


def test_a_drawn_split_gives_way_to_the_tables_own_only_when_asked(bench):
    first = bench.run(ROWS)
    assert bench.run([row | {"split": first[row["id"]][0]} for row in ROWS]) == first
    own = {row["id"]: ({"s0": "test", "s1": "valid"}.get(row["speaker"], "train"),) for row in ROWS}
    with pytest.raises(AffectflowError, match=r"(?s)To use its own, delete splits/own/held-out.*To keep"):
        bench.run([row | {"split": own[row["id"]][0]} for row in ROWS])
    (bench.kept / "held-out.jsonl").unlink()
    assert bench.run() == own


def test_validation_rows_of_several_given_folds_stay_put(bench, monkeypatch):
    put(bench.folder / "folded.py", FOLDED_READER)
    monkeypatch.syspath_prepend(bench.folder)
    set_params(bench.folder, {"corpora.own": {"reader": "folded:Folded", "root": "raw"}})
    first = bench.run(ROWS)
    parts = bench.run(spoken_by(range(24)))
    assert of(parts, ROWS) == first
    assert [sizes(parts, fold) for fold in range(3)] == [{"train": 56, "valid": 8, "test": 32}] * 3


def test_a_renamed_corpus_keeps_its_split(bench):
    first = bench.run(ROWS)
    set_params(bench.folder, {"corpora": {"mine": {"reader": "table", "root": "raw"}}})
    bench.name = "mine"
    assert bench.run(changed(ROWS, "s3_0", label=-3)) == first


def test_a_corpus_renamed_twice_keeps_its_latest_split(bench):
    rows = without(spoken_by(range(13)), "speaker")
    bench.run(rows[:30])
    for name, counts in (("pilot", (40, 50)), ("study", ())):
        set_params(bench.folder, {"corpora": {name: {"reader": "table", "root": "raw"}}})
        bench.name = name
        for count in counts:
            last = bench.run(rows[:count])
    assert bench.run(rows[:50]) == last


def test_rows_return_to_their_parts_though_their_numbers_went_to_others(bench):
    def run(rows):
        return list(bench.run([row | {"id": number} for number, row in enumerate(rows)]).values())

    rows = spoken_by(range(15))
    first = run(rows)
    assert run(rows[20:]) == first[20:]
    assert run(rows) == first


def test_a_users_own_reader_keeps_its_folds(bench, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "examples")
    entry = {"reader": "own_reader:NamedClips", "root": "raw", "suffix": ".wav", "split": "grouped"}
    set_params(bench.folder, {"corpora.own": entry})
    first = bench.run(ROWS)
    assert of(bench.run(spoken_by(range(12), each=5)), ROWS) == first


def test_a_run_changes_only_the_kept_part_of_the_fingerprint_even_inside_the_root(bench, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "examples")
    set_params(
        bench.folder, {"corpora.own": {"reader": "own_reader:NamedClips", "root": ".", "suffix": ".wav"}}
    )
    bench.write(ROWS)
    before = corpus_fingerprint(bench.workspace, "own")
    bench.run()
    after = corpus_fingerprint(bench.workspace, "own")
    bench.run()
    assert corpus_fingerprint(bench.workspace, "own") == after != before == after | {"kept": {}}


def test_an_experiments_copy_uses_the_draw_of_the_workspace(bench, tmp_path):
    bench.run(ROWS)
    bench.write(changed(ROWS, "s3_0", label=-3))
    copy = Workspace(put(tmp_path / "copy/params.yaml", bench.folder / "params.yaml").parent, bench.folder)
    manifest.run(copy, "own")
    assert read_folds(copy.store("own").folds) == read_folds(bench.workspace.store("own").folds)


@pytest.mark.parametrize("has_folder", [True, False])
def test_check_shows_the_folds_of_the_next_run_and_writes_nothing(bench, capsys, has_folder):
    bench.run(ROWS)
    if not has_folder:
        shutil.rmtree(bench.folder / "splits")
    bench.write([*spoken_by([0], each=9), *ROWS[4:]])
    files = {path: path.is_file() and file_digest(path) for path in bench.folder.rglob("*")}
    capsys.readouterr()
    bench.check()
    assert {path: path.is_file() and file_digest(path) for path in bench.folder.rglob("*")} == files
    shown = capsys.readouterr().out
    assert "parts: train {train}, valid {valid}, test {test}".format(**sizes(bench.run())) in shown
    assert "new rows: 5" in shown


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("<<<<<<< HEAD", "line 42, cannot be read"),
        ('{"id": "x", "parts": ["tests"]}', "line 42, cannot be read"),
        ('{"id": "x", "parts": []}', "'x' needs one part for each fold"),
        ('{"id": "s0_0", "parts": ["test"]}', "'s0_0' occurs twice"),
    ],
)
def test_a_damaged_draw_is_refused(bench, line, message):
    bench.run(ROWS)
    with (bench.kept / "held-out.jsonl").open("a") as file:
        file.write(line)
    with pytest.raises(AffectflowError, match=message):
        bench.run()


def test_a_first_draw_is_the_same_in_every_release(bench):
    """A clone that has only dvc.lock gets its folds by drawing them again."""
    bench.set(split="grouped")
    parts = bench.run([*changed(ROWS, "s3_0", label=-3), *spoken_by([10], each=6)])
    signs = {"train": "-", "valid": "v", "test": "T"}
    drawn = " ".join("".join(map(signs.get, parts[f"s{s}_0"])) for s in range(11))
    assert drawn == "T---- vT--- -vT-- -T--- ---vT ---T- --vT- ----T -T--- --T-- T---v"


def test_correcting_a_label_of_ravdess_keeps_its_test_actors(bench, real_data):
    lines = (real_data / "ravdess/labels.csv").read_text().splitlines()[1:]
    cells = (line.split(",") for line in lines)
    rows = [{"id": c[0], "media": "", "text": c[2], "label": c[3], "speaker": c[4]} for c in cells]
    first = bench.run(rows)
    assert Counter(first.values())["test",] == 5 * 60
    assert bench.run(changed(rows, rows[0]["id"], label="sad")) == first


@pytest.mark.long
def test_under_dvc_a_split_outlives_its_folder_and_its_store_and_is_redrawn_on_request(tmp_path):
    (tmp_path / "raw").mkdir()
    make_workspace(folder := tmp_path / "ws", "--corpus", f"table={tmp_path / 'raw'}")
    bench = Bench(folder)

    def run(rows=None, **expected):
        if rows:
            bench.write(rows)
        return affectflow(folder, "run", "manifest", **expected)

    run(ROWS)
    first, edited = bench.parts(), changed(ROWS, "s3_0", label=-3)
    assert "splits/own/held-out.jsonl" in command(folder, "git", "status", "--porcelain", "-uall")
    assert stages_run(run()) == {"fingerprint"}

    for name in ("splits", "data"):  # DVC's cache is left.
        shutil.rmtree(folder / name)
    run(edited)
    assert bench.parts() == first

    for name in ("splits", "data", ".dvc/cache"):  # Only dvc.lock is left, as in a clone.
        shutil.rmtree(folder / name)
    assert "dvc.lock records a split that is not here" in run(status=None)
    run(ROWS)
    assert bench.parts() == first

    (bench.kept / "held-out.jsonl").unlink()
    run(edited)
    assert bench.parts() != first


def test_leaving_one_speaker_out_needs_no_leave_and_the_drawn_split_returns(tmp_path):
    bench = Bench(tmp_path)
    drawn = bench.run(ROWS)
    bench.set(split="leave_one_speaker_out")
    assert {(len(parts), parts.count("test")) for parts in bench.run().values()} == {(10, 1)}
    bench.set(split="standard")
    assert bench.run() == drawn
