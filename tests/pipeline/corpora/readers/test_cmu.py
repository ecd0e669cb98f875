import hashlib
import json
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.readers import video_splits
from affectflow.records import Media
from tests.builders import corpora
from tests.builders.corpora import MOSEI_VIDEOS, MOSI_VIDEOS, by_id, load, make_reader, put, reasons
from tests.builders.corpora_features import write_csd


def parts(corpus):
    return {row.recording: corpus.folds[0][row.id] for row in corpus.utterances if row.id in corpus.folds[0]}


def test_cmus_mosi_is_split_by_the_sdks_rule_and_keeps_a_row_with_no_clip(tmp_path):
    corpus = load("mosi", corpora.mosi_cmu(tmp_path))
    rows = by_id(corpus)
    assert parts(corpus) == MOSI_VIDEOS
    row = rows["0a_b-Cd3fGh_2"]
    assert (row.label, row.video) == (2.0, Media(str(tmp_path / "Raw/Video/Segmented/0a_b-Cd3fGh_2.mp4")))
    assert row.original_text == corpora.shouted(corpora.demo_clip(2)[1]) != row.text
    empty = rows["W8NXH0Djyww_3"]
    assert (empty.audio, empty.text, reasons(empty)) == (None, "", ["annotated span is empty"])


def test_a_mosi_clip_that_is_absent_is_cut_from_the_full_video(tmp_path):
    (corpora.mosi_cmu(tmp_path) / "Raw/Video/Segmented/c7UH_rxdZv4_2.mp4").unlink()
    full = put(tmp_path / "Raw/Video/Full/c7UH_rxdZv4.mp4")
    row = by_id(load("mosi", tmp_path))["c7UH_rxdZv4_2"]
    assert row.audio == row.video == Media(str(full), 20.0, 22.5)


def test_mosi_takes_its_scores_from_the_sdks_file_where_the_csv_is_lacking(tmp_path):
    (corpora.mosi_cmu(tmp_path) / "OpinionLevelSentiment.csv").unlink()
    entry = np.float32([[0.6], [-2.2]]), np.float32([[1, 2], [3, 4]])
    write_csd(tmp_path / "CMU_MOSI_Opinion_Labels.csd", "Labels", dict.fromkeys(MOSI_VIDEOS, entry))
    assert by_id(load("mosi", tmp_path))["c7UH_rxdZv4_2"].label == -2.2


@pytest.mark.parametrize(("reader", "videos"), [("mosi", MOSI_VIDEOS), ("mosei", MOSEI_VIDEOS)])
def test_mmsas_layout_gives_each_row_its_own_clip(tmp_path, reader, videos):
    corpus = load(reader, corpora.mmsa(tmp_path / "nested", videos).parent, target="binary")
    assert parts(corpus) == videos
    for video in videos:
        row = by_id(corpus)[f"{video}_1"]
        assert row.video.path == str(tmp_path / f"nested/Raw/{video}/1.mp4")
        assert (row.label, row.extras) == ("negative", {"score": -1.4})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("012345,3,x,1,,,,,test", "the recording '012345' is in both train and test"),
        ("012345,3,x,3.5,,,,,train", "row 10: label is 3.5, outside -3 to 3"),
        ("#NAME?,3,x,1,,,,,train", "row 10: video_id is '#NAME"),
        ("012345,3,x,1,,,,,tarin", "row 10: mode is 'tarin'"),
    ],
)
def test_a_faulty_label_csv_stops_the_reader(tmp_path, line, message):
    with (corpora.mmsa(tmp_path, MOSEI_VIDEOS) / "label.csv").open("a") as file:
        file.write(line)
    with pytest.raises(AffectflowError, match=message):
        load("mosei", tmp_path)


def test_a_root_above_two_corpora_is_refused(tmp_path):
    corpora.mmsa(tmp_path / "MOSI", MOSI_VIDEOS)
    corpora.mmsa(tmp_path / "MOSEI", MOSEI_VIDEOS)
    with pytest.raises(AffectflowError, match=r"both MOSEI/label\.csv and MOSI/label\.csv"):
        load("mosi", tmp_path)


@pytest.mark.parametrize(("labels", "first_score"), [("csd", -1.4), ("ratings", -1.5)])
def test_cmus_mosei_is_cut_from_full_videos_and_keeps_its_emotions(tmp_path, labels, first_score):
    corpus = load("mosei", corpora.mosei_cmu(tmp_path, labels), splits=tmp_path / "folds.py")
    rows = by_id(corpus)
    assert len(rows) == 10
    assert parts(corpus) == MOSEI_VIDEOS
    first, second = rows["012345_0"], rows["-Zq4_kT9xA__1"]
    assert first.video == Media(str(tmp_path / "Raw/Videos/Full/Combined/012345.mp4"), 0.0, 2.8)
    assert (first.label, reasons(first)) == (first_score, ["negative start time moved to zero"])
    assert (second.label, second.audio.start, second.text) == (2.0, 3.0, corpora.demo_clip(1)[1])
    assert second.extras == {"happy": 0, "sad": 1, "anger": 2, "surprise": 0, "disgust": 3, "fear": 0}
    assert reasons(rows["unlisted_01_1"]) == ["video is in no part of the standard split"]


def test_a_mosei_label_that_fits_no_transcript_segment_keeps_its_row(tmp_path):
    (corpora.mosei_cmu(tmp_path) / "Raw/Transcript/Segmented/Combined/012345.txt").unlink()
    row = by_id(load("mosei", tmp_path, split="grouped"))["012345_label0"]
    assert (row.text, row.video.start, row.label) == ("", 3.0, 2.0)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.json", json.dumps({"train": ["-a"], "dev": ["01"], "test": ["c"]})),
        ("s.csv", "Video ID;Split\n-a;train\n01;valid\nc;test\n"),
        ("s.py", "raise SystemExit\nstandard_train_fold=['-a']\nstandard_valid_fold=['01']\ntest=['c']"),
    ],
)
def test_a_splits_file_is_parsed_and_never_run(tmp_path, name, content):
    assert video_splits.read_parts(put(tmp_path / name, content)) == {
        "-a": "train",
        "01": "valid",
        "c": "test",
    }


def test_a_splits_file_outside_the_root_is_an_input_and_overrides_the_mode_column(tmp_path):
    wanted = dict(zip(MOSI_VIDEOS, ["test", "valid", "train", "train"], strict=True))
    path = put(tmp_path / "s.csv", "video_id,split\n" + "".join(f"{v},{p}\n" for v, p in wanted.items()))
    reader = make_reader("mosi", corpora.mmsa(tmp_path / "root", MOSI_VIDEOS), splits=path)
    assert path in reader.inputs()
    assert parts(reader.load()) == wanted


@pytest.fixture
def sdk(tmp_path, monkeypatch):
    """A server on loopback in the SDK's place. It answers with the next of `replies`, then with 404."""
    replies = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = replies.pop(0) if replies else None
            self.send_response(200 if body else 404)
            self.end_headers()
            self.wfile.write(body or b"")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
        monkeypatch.setattr(video_splits, "MOSEI_URL", f"http://127.0.0.1:{server.server_port}/folds.py")
        monkeypatch.setattr(
            video_splits, "MOSEI_SHA256", hashlib.sha256(corpora.sdk_folds().encode()).hexdigest()
        )
        yield replies
        server.shutdown()


def test_the_sdks_split_is_downloaded_once(tmp_path, sdk):
    sdk.append(corpora.sdk_folds().encode())
    root = corpora.mosei_cmu(tmp_path / "root")
    assert parts(load("mosei", root)) == parts(load("mosei", root)) == MOSEI_VIDEOS


@pytest.mark.parametrize(("replies", "message"), [([b"train=['x']"], "wrong SHA-256"), ([], "404")])
def test_a_bad_download_is_not_kept_and_the_way_round_is_named(tmp_path, sdk, replies, message):
    sdk += replies
    with pytest.raises(AffectflowError, match=rf"{message}.*\n.*`splits:`"):
        video_splits.mosei_parts()
    assert not (tmp_path / "cache").exists()


def test_real_mosi_has_292_rows_of_which_8_have_no_clip(real_data):
    rows = load("mosi", real_data / "mosi", split="grouped").utterances
    assert len(rows) == 292
    assert Counter(row.recording for row in rows if not row.video) == {"9J25DZhivz8": 8}
    with pytest.raises(AffectflowError, match=r"no test rows.*`split: grouped`"):
        load("mosi", real_data / "mosi")


def test_the_rule_for_mosis_split_agrees_with_the_real_lists(real_data):
    found = parts(load("mosi", real_data / "mosi_text"))
    assert Counter(found.values()) == {"train": 52, "valid": 10, "test": 31}
    assert video_splits.mosi_parts(found) == found


def test_real_mosei_keeps_its_awkward_ids_and_agrees_with_the_sdks_folds(real_data):
    root = real_data / "mosei_text"
    corpus = load("mosei", root)
    lines = (root / "label.csv").read_text(encoding="utf-8").split("\n")[1:-1]
    assert [row.id for row in corpus.utterances] == ["_".join(line.split(",")[:2]) for line in lines]
    assert len(lines) == 22_788
    assert load("mosei", root, splits=root / "standard_folds.json").folds == corpus.folds
