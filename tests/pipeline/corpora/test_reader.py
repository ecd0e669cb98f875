import runpy
import subprocess
import sys

import pytest

from affectflow.errors import AffectflowError
from affectflow.options import parse_options
from affectflow.pipeline.corpora import splits
from affectflow.pipeline.corpora.inventory import take_inventory
from affectflow.pipeline.corpora.registry import READERS
from tests.builders import corpora
from tests.builders.corpora import by_id, load, make_reader, put, reasons
from tests.conftest import REPOSITORY


@pytest.mark.parametrize("name", list(READERS))
def test_the_options_that_init_writes_are_valid_and_null_is_the_default(name):
    model = READERS.load(name).Options
    written = model(root="x").model_dump(mode="json")
    assert model(**written) == model(**{**dict.fromkeys(written), "root": "x"}) == model(root="x")
    with pytest.raises(AffectflowError, match="Did you mean 'folds'"):
        parse_options(model, {"root": "x", "fold": None}, "corpora.x")


@pytest.mark.parametrize("name", list(READERS))
@pytest.mark.parametrize("folder", [".", "absent"])
def test_a_wrong_root_says_what_was_expected(tmp_path, name, folder):
    with pytest.raises(AffectflowError, match="should be") as caught:
        load(name, tmp_path / folder)
    assert READERS.load(name).expects in str(caught.value)


@pytest.mark.parametrize(
    ("name", "options", "advice"),
    [
        ("mosei", {"split": "grouped", "splits": "folds.py"}, "Remove it, or `splits`"),
        ("csd", {"split": "grouped", "splits": "folds.py"}, "Remove it, or `splits`"),
        ("table", {"target": "classes", "bounds": (0, 4)}, "Remove `bounds`"),
    ],
)
def test_an_option_that_another_would_override_is_refused(name, options, advice):
    with pytest.raises(AffectflowError, match=advice):
        parse_options(READERS.load(name).Options, {"root": "x", **options}, "corpora.x")


def test_a_transcript_with_an_unreadable_byte_is_marked_until_its_encoding_is_named(tmp_path):
    put(corpora.mosi_cmu(tmp_path) / "Raw/Transcript/Segmented/c7UH_rxdZv4.annotprocessed", b"1_A caf\xe9")
    marked, named = (by_id(load("mosi", tmp_path, encoding=e))["c7UH_rxdZv4_1"] for e in (None, "cp1252"))
    assert reasons(marked) == ["some characters could not be read"]
    assert (named.text, named.problems) == ("A café", ())


def test_the_second_of_two_clips_of_one_name_is_listed_as_unused(tmp_path):
    put(corpora.mosi_cmu(tmp_path) / "Recut/c7UH_rxdZv4_1.mp4")
    assert load("mosi", tmp_path).unmatched == ["Recut/c7UH_rxdZv4_1.mp4"]


def test_readers_import_nothing_heavy():
    code = (
        "import sys; from affectflow.pipeline.corpora.registry import READERS;"
        "list(map(READERS.load, READERS));"
        "print(*{'pandas', 'sklearn', 'av', 'h5py', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_root_is_relative_to_the_workspace_or_the_home_folder(tmp_path, monkeypatch):
    kind = READERS.load("mosi")
    monkeypatch.setenv("HOME", str(tmp_path))
    put(tmp_path / "data" / "file")
    for root in ("../data", "~/data"):
        assert kind(kind.Options(root=root), tmp_path / "workspace").root == tmp_path / "data"


def test_inputs_follow_links_but_not_loops_and_skip_what_is_hidden(tmp_path):
    root = put(tmp_path / "root" / ".git" / "index").parents[1]
    put(root / "._stub")
    (root / "linked").symlink_to(put(tmp_path / "disk" / "clip.mp4").parent)
    (root / "loop").symlink_to(root)
    (root / "broken").symlink_to(tmp_path / "gone")
    assert list(make_reader("mosi", root).inputs()) == [root / "linked" / "clip.mp4"]


def test_the_inventory_compares_counts_and_lists_both_sides(tmp_path):
    put(corpora.mosi_cmu(tmp_path) / "Raw/Video/Segmented/stray_1.mp4")
    inventory = take_inventory(load("mosi", tmp_path))
    assert {
        "rows: 9 (published: 2,199)",
        "rows with no audio or video file: 1 (W8NXH0Djyww_3)",
        "files that no row uses: 1 (Raw/Video/Segmented/stray_1.mp4)",
    } <= set(inventory)


def test_a_broken_promise_is_a_fault(tmp_path):
    corpus = load("mosi", corpora.mosi_cmu(tmp_path))
    leaky = [{**corpus.folds[0], "W8NXH0Djyww_1": "test"}]
    assert splits.faults(corpus.utterances, leaky, corpus.apart) == [
        "the recording 'W8NXH0Djyww' is in both train and test of the split."
    ]


def test_the_example_reader_works(tmp_path):
    for actor in ("1001", "1002", "1003"):
        for emotion in ("ANG", "SAD"):
            put(tmp_path / f"{actor}_{emotion}.mp4")
    put(tmp_path / "1001_ANG.txt", "Stop it.\n")
    kind = runpy.run_path(str(REPOSITORY / "examples" / "own_reader.py"))["NamedClips"]
    corpus = kind(kind.Options(root=tmp_path), tmp_path).load()
    assert corpus.info.target.classes == ("ANG", "SAD")
    assert (corpus.utterances[0].text, corpus.apart) == ("Stop it.", ("speaker",))
