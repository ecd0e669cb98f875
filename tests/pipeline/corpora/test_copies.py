"""The same clip may not be in two parts."""

import json

import pytest

from affectflow.errors import AffectflowError
from affectflow.files import file_digest
from affectflow.pipeline.corpora.copies import find_copies
from affectflow.pipeline.corpora.readers import video_splits
from affectflow.pipeline.workspace import digests
from affectflow.records import WHOLE_FRAME, Media, Utterance
from affectflow.store.manifest import read_manifest
from tests.builders import corpora
from tests.builders.corpora import LFS_POINTER, demo_clip, put
from tests.builders.splits import sizes, spoken_by
from tests.builders.workspace import set_params

ROWS = spoken_by(range(10))
OWN_SPLIT = [row | {"split": {"s0": "test", "s1": "valid"}.get(row["speaker"], "train")} for row in ROWS]


def copy(bench, source, *ids):
    for id_ in ids:
        put(bench.root / f"{id_}.wav", bench.root / f"{source}.wav")


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(("id_", "part"), [("s0_1", "test"), ("s1_1", "valid")])
def test_a_renamed_copy_in_two_parts_of_ones_own_split_is_named(bench, command, id_, part):
    bench.write(OWN_SPLIT)
    copy(bench, "s5_2", id_, "s6_0")
    with pytest.raises(AffectflowError, match=rf"same clip.*'s5_2' \(train\) and '{id_}' \({part}\)"):
        getattr(bench, command)()


@pytest.mark.parametrize("content", ["", LFS_POINTER, "<html>Not found</html>"])
def test_placeholders_are_no_copies_of_each_other(bench, content):
    for id_ in ("s0_0", "s1_0", "s2_0"):
        put(bench.root / f"{id_}.wav", content)
    assert sizes(bench.run(OWN_SPLIT)) == {"train": 32, "valid": 4, "test": 4}


@pytest.mark.parametrize("way", ["held-out", "grouped", "validation"])
def test_a_copy_that_a_kept_split_parts_stops_the_run_and_a_new_draw_joins_it(bench, way):
    bench.set(split="grouped" if way == "grouped" else "standard")
    rows = [r | {"split": r["split"].replace("valid", "train")} for r in OWN_SPLIT]
    first = bench.run(rows if way == "validation" else ROWS)
    valid, train = (next(id_ for id_ in first if first[id_][0] == part) for part in ("valid", "train"))
    copy(bench, valid, train)
    with pytest.raises(AffectflowError, match=rf"(?s)'{train}' .* '{valid}' .*delete splits/own/{way}"):
        bench.run()
    next(bench.kept.iterdir()).unlink()
    parts = bench.run()
    assert parts[valid] == parts[train]
    assert len({(id_[:2], own) for id_, own in parts.items()}) == 10


def test_a_new_row_that_copies_an_old_one_joins_it(bench):
    first = bench.run(ROWS)
    for number in range(10):
        copy(bench, f"s{number}_0", f"s{number + 10}_0")
    parts = bench.run(spoken_by(range(20)))
    assert all(parts[f"s{number + 10}_3"] == first[f"s{number}_0"] for number in range(10))


def test_a_clip_that_most_speakers_have_is_named_and_does_not_shrink_the_test_part(bench):
    bench.write(ROWS)
    copy(bench, "s0_0", *(f"s{number}_0" for number in range(1, 8)))
    with pytest.raises(AffectflowError, match="same clip is in two parts"):
        bench.run()
    assert not bench.kept.exists()


def test_an_official_split_names_its_copies_in_the_notes_and_ones_own_lists_are_refused(bench):
    set_params(bench.folder, {"corpora.own": {"reader": "mosi", "root": "raw", "max_missing": 1.0}})
    corpora.mosi_cmu(bench.root)
    bench.run()
    note = read_manifest(bench.workspace.store("own").manifest)[0].notes["split"]
    assert "the same clip in two parts" in note
    assert "'0a_b-Cd3fGh_1' (train) and 'c7UH_rxdZv4_1' (test)" in note
    lists = dict(zip(("test", "train", "valid"), ([v] for v in corpora.MOSI_VIDEOS), strict=False))
    bench.set(splits=str(put(bench.folder / "mine.json", json.dumps(lists))))
    with pytest.raises(AffectflowError, match="same clip is in two parts"):
        bench.run()


def test_the_sdks_lists_for_mosei_are_official_in_any_form(real_data):
    path = real_data / "mosei_text/standard_folds.json"
    parts = video_splits.read_parts(path)
    assert video_splits.are_the_sdks(path, parts)
    assert not video_splits.are_the_sdks(path, parts | {"another": "test"})


def cut(id_, start=0.0, end=None, speaker=None, crop=WHOLE_FRAME, entry=None, file=0):
    path = str(demo_clip(file)[0])
    audio, video = Media(path, start, end, entry=entry), Media(path, start, end, crop, entry=entry)
    return Utterance(id_, 0.0, speaker=speaker, recording=path, audio=audio, video=video)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ({}, {}, True),
        ({"speaker": "Ann"}, {"speaker": "Bo"}, True),
        ({}, {"start": 1, "end": 2}, True),
        ({"end": 2}, {"start": 1, "end": 3}, True),
        ({"end": 2}, {"start": 2, "end": 4}, False),
        ({"end": 2.1}, {"start": 1.9}, False),
        ({"end": 4, "speaker": "Ann"}, {"start": 1, "end": 2, "speaker": "Bo"}, False),
        ({"end": 4, "speaker": "Ann"}, {"start": 1, "end": 2, "speaker": "Bo", "file": 1}, True),
        ({"crop": (0, 0, 0.5, 1)}, {"crop": (0.5, 0, 1, 1)}, False),
        ({"entry": "train/0"}, {"entry": "test/0"}, False),
        ({"entry": "video"}, {"entry": "video"}, True),
        ({"start": 1, "end": 1}, {"start": 1, "end": 1}, False),
    ],
)
def test_which_cuts_of_one_content_are_the_same_clip(first, second, same):
    hashes = {str(demo_clip(number)[0]): "equal" for number in range(2)}
    assert [set(pair) for pair in find_copies([cut("a", **first), cut("b", **second)], hashes)] == [
        {"a", "b"}
    ] * same


def test_many_rows_of_one_clip_make_one_pair_each():
    assert len(find_copies([cut(f"{number}") for number in range(3000)], {})) == 2999


def test_check_hashes_only_files_that_may_be_copies_and_a_run_hashes_each_once(bench, monkeypatch):
    hashed = []
    monkeypatch.setattr(digests, "file_digest", lambda path: hashed.append(path) or file_digest(path))
    bench.write(ROWS)
    copy(bench, "s5_0", "s5_1")
    bench.check()
    assert sorted(hashed) == [str(bench.root / name) for name in ("s5_0.wav", "s5_1.wav")]
    bench.run()
    bench.check()
    assert len(hashed) == 2 + len(ROWS)


def test_check_says_once_who_is_in_several_parts(bench, capsys):
    bench.write([row | {"speaker": "Ann"} for row in OWN_SPLIT])
    bench.check()
    assert capsys.readouterr().out.count("speakers in more than one part") == 1
