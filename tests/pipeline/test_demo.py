"""The whole pipeline on part of the demo corpus, with real DVC, Prefect and models."""

import csv
import json
import re
import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from affectflow import open_store
from affectflow.features import align_words, extract
from affectflow.pipeline.commands.predict import predict_media
from affectflow.pipeline.demo import CORPUS
from tests.builders.browser import open_page
from tests.builders.sound import write_sound
from tests.builders.workspace import (
    affectflow,
    command,
    extracted,
    make_workspace,
    set_params,
    stages_run,
    store_bytes,
)

ALL_ROWS = list(csv.DictReader((CORPUS / "labels.csv").read_text().splitlines()))
HOSTILE = "<script>document.title='x'</script> good"
ODD_ROWS = [
    {"id": "absent", "media": "absent.mp4", "text": "It was fine.", "label": 1, "split": "train"},
    {"id": "broken", "media": "broken.mp4", "text": "It was bad.", "label": -1, "split": "train"},
    {"id": "-silent", "media": "silent.wav", "text": HOSTILE, "label": 0, "split": "train"},
    {**ALL_ROWS[1], "id": "wordless", "text": "", "split": "train"},
]
ROWS = [*ALL_ROWS[::3], *ODD_ROWS]
TEST_ROW = next(row for row in ROWS if row["split"] == "test")


def write_labels(workspace, rows):
    with (workspace / "raw/demo/labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["id", "media", "text", "label", "split"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "my workspace"
    make_workspace(folder, "--method", "late_fusion", params={"corpora.demo.max_missing": 0.1})
    write_labels(folder, ROWS)
    (folder / "raw/demo/broken.mp4").write_text("no video")
    write_sound(folder / "raw/demo/silent.wav", np.zeros(16000))
    output = affectflow(folder, "run")
    assert f"Report: {folder / 'report/index.html'}" in output
    command(folder, "git", "add", "--all")
    command(folder, "git", "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-m", "Build")
    return folder


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built, tmp_path / "ws")


def test_every_row_is_kept_and_each_lack_has_its_reason(built):
    table = open_store(built / "data/demo").to_pandas().set_index("id")
    assert list(table.index) == [row["id"] for row in ROWS]
    present = {
        id_: "".join(name[0] for name in ("text", "audio", "vision") if row[f"{name}_valid"].any())
        for id_, row in table.iterrows()
    }
    assert {id_: found for id_, found in present.items() if found != "tav"} == {
        "absent": "t",
        "broken": "t",
        "-silent": "ta",
        "wordless": "",
    }
    assert table.audio_grid_valid["wordless"].all()
    assert table.vision_grid_valid["wordless"].all()
    served = open_store(built / "data/demo").dataset()[len(ROWS) - 1]
    np.testing.assert_array_equal(served["audio"], table.audio_grid["wordless"])
    problems = pd.read_parquet(built / "data/demo/problems.parquet")
    said = {(row.id, row.modality, row.reason.partition(":")[0]) for row in problems.itertuples()}
    assert said >= {
        ("absent", "audio", "media file is absent"),
        ("absent", "vision", "media file is absent"),
        ("absent", "timing", "words are spread evenly over the clip"),
        ("broken", "audio", "media file is unreadable"),
        ("-silent", "vision", "no video track"),
        ("-silent", "timing", "transcript does not fit the audio"),
        ("wordless", "text", "no transcript"),
    }


def test_the_store_holds_what_the_python_interface_gives(built):
    row = open_store(built / "data/demo").to_pandas().set_index("id").loc[TEST_ROW["id"]]
    path = CORPUS / TEST_ROW["media"]
    words = align_words(path, TEST_ROW["text"])
    assert list(zip(row.words, row.word_start, strict=True)) == [(word.text, word.start) for word in words]
    assert all(word.end <= after.start for word, after in pairwise(words))
    np.testing.assert_allclose(row.text, extract("hf_text", text=TEST_ROW["text"]).values, atol=1e-4)
    frames = extract("opensmile", path)
    inside = (frames.start + frames.end > 2 * words[1].start) & (frames.start + frames.end < 2 * words[1].end)
    assert row.audio[1, 0] == pytest.approx(frames.values[inside, 0].mean(), rel=0.05)
    by_word = pd.read_parquet(built / "data/demo/features/bert.parquet").set_index("id")
    assert by_word.start[TEST_ROW["id"]].tolist() == row.word_start.tolist()


def test_no_file_of_the_store_names_a_folder_of_this_machine(built):
    assert str(built) not in pd.read_parquet(built / "data/demo/manifest.parquet").to_json().replace("\\", "")
    for path in (built / "data").rglob("*.parquet"):
        assert bytes(built) not in path.read_bytes()


def test_a_second_run_does_nothing_and_dvc_shows_the_results(built):
    assert stages_run(command(built, "dvc", "repro")) == {"fingerprint"}
    assert "results/demo/late_fusion/metrics.json" in command(built, "dvc", "metrics", "show")
    assert "complete.mae" in command(built, "dvc", "exp", "show", "--csv")
    command(built, "dvc", "plots", "show")
    assert "valid_mae" in (built / "dvc_plots/index.html").read_text()


def test_check_lists_the_corpus_and_the_suspect_transcripts(built):
    output = affectflow(built, "check")
    assert "-silent" in output.partition("worst first")[2]
    assert "Ready to run." in output


def test_only_an_added_or_edited_clip_is_extracted_and_prune_drops_only_the_old_one(copy):
    shutil.copyfile(copy / "raw/demo" / ALL_ROWS[4]["media"], copy / "raw/demo" / ROWS[0]["media"])
    rows = [{**ROWS[0], "text": ALL_ROWS[4]["text"]}, *ROWS[1:], ALL_ROWS[2]]
    write_labels(copy, rows)
    assert extracted(affectflow(copy, "run", "align")) == {"hmm": 2, "bert": 2, "egemaps": 2, "facemesh": 2}
    assert open_store(copy / "data/demo").column("transcript") == [row["text"] for row in rows]

    cache, before = copy / ".affectflow/rows", store_bytes(copy)
    foreign = [next(cache.iterdir()) / "notes.rows", cache / ("0" * 32) / "mine.txt", cache / "mine.txt"]
    for path in foreign:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    size = sum(path.stat().st_size for path in cache.rglob("*.rows"))
    affectflow(copy, "prune")
    assert 0.9 * size < sum(path.stat().st_size for path in cache.rglob("*.rows")) < size
    assert all(path.read_text() == "mine" for path in foreign)
    assert set(extracted(command(copy, "dvc", "repro", "--force", "align")).values()) == {0}
    assert store_bytes(copy) == before


def test_swapping_a_stream_reruns_only_what_depends_on_it(copy):
    before = store_bytes(copy)
    set_params(copy, {"streams.audio": "compare"})
    output = affectflow(copy, "run")
    # The copy's files have new times, so its corpus is read again.
    assert stages_run(output) - {"manifest@demo"} == {
        "fingerprint",
        "extract@demo-compare",
        "align@demo",
        "train@demo-late_fusion",
        "report",
    }
    assert len(open_store(copy / "data/demo").names("audio")) == 131
    set_params(copy, {"streams.audio": "egemaps"})
    assert stages_run(affectflow(copy, "run")) <= {"fingerprint", "report"}
    assert store_bytes(copy).items() >= before.items()


def test_too_many_unreadable_rows_stop_the_run_with_the_commonest_reason(copy):
    for row in ROWS[:3]:
        (copy / "raw/demo" / row["media"]).write_text("no video")
    output = affectflow(copy, "run", status=None)
    assert "max_missing is 0.1" in output
    assert "media file is unreadable" in output
    assert "Traceback" not in output
    assert not any(stage.startswith("extract") for stage in stages_run(output))


def test_predict_gives_the_stored_prediction_with_no_workspace(built, tmp_path):
    model = shutil.copytree(built / "models/demo/late_fusion/seed0-fold0", tmp_path / "model")
    stored = pd.read_parquet(built / "results/demo/late_fusion/predictions.parquet").set_index(
        ["id", "condition"]
    )
    clip, broken = CORPUS / TEST_ROW["media"], built / "raw/demo/broken.mp4"
    texts = ["--text", TEST_ROW["text"], "--text", "", "--text", ""]
    output = affectflow(tmp_path, "predict", model, clip, clip, broken, *texts, status=1)
    whole, wordless, failed = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
    assert whole["prediction"] == pytest.approx(stored.prediction[TEST_ROW["id"], "avt"], abs=1e-4)
    assert wordless["prediction"] == pytest.approx(stored.prediction[TEST_ROW["id"], "av"], abs=1e-4)
    assert wordless["modalities"] == ["audio", "vision"]
    assert "unreadable" in failed["error"]


def test_predict_transcribes_when_it_is_given_no_text(built):
    arguments = [
        "models/demo/late_fusion",
        CORPUS / TEST_ROW["media"],
        "--recogniser",
        "openai/whisper-tiny",
    ]
    answer = json.loads(affectflow(built, "predict", *arguments).splitlines()[-1])
    assert len(set(answer["text"].lower().split()) & set(TEST_ROW["text"].lower().split())) >= 2
    assert answer["modalities"] == ["text", "audio", "vision"]


def test_predict_follows_the_recipe_s_options_and_notes_other_code(copy, capsys):
    """Neither the defaults nor the workspace's present params may stand in for the recipe."""
    recipe = {"streams.text": "none", "extractors.facemesh.fps": 2, "extractors.egemaps.set": "ComParE_2016"}
    set_params(copy, recipe)
    affectflow(copy, "run", "train")
    command(copy, "git", "checkout", "params.yaml")
    card = copy / "models/demo/late_fusion/seed0-fold0/model.json"
    card.write_text(re.sub(r'"version": "[\d.]+"', '"source": "earlier"', card.read_text()))
    [answer] = predict_media(card.parent, [CORPUS / TEST_ROW["media"]], [TEST_ROW["text"]], "", [])
    stored = pd.read_parquet(copy / "results/demo/late_fusion/predictions.parquet").set_index(
        ["id", "condition"]
    )
    assert answer["prediction"] == pytest.approx(stored.prediction[TEST_ROW["id"], "av"], abs=1e-4)
    assert "facemesh features were made with other code" in capsys.readouterr().err


@pytest.mark.parametrize(
    "change", [{"kind": "theirs:Extractor"}, {"kind": "openface", "options": {"binary": "./theirs.py"}}]
)
def test_a_model_s_folder_cannot_choose_what_runs(built, tmp_path, change):
    model = shutil.copytree(built / "models/demo/late_fusion/seed0-fold0", tmp_path / "model")
    (tmp_path / "theirs.py").write_text("open('ran', 'w')")
    card = json.loads((model / "model.json").read_text())
    card["recipe"]["streams"]["vision"] |= change
    (model / "model.json").write_text(json.dumps(card | {"kind": "theirs:Method"}))
    output = affectflow(tmp_path, "predict", model, CORPUS / TEST_ROW["media"], status=1)
    assert "--allow theirs:Method" in output
    assert output.count("--allow") == 2
    assert not (tmp_path / "ran").exists()


def test_a_clone_with_no_raw_video_and_other_versions_trains_a_new_method(copy, tmp_path):
    command(copy, "dvc", "remote", "add", "--default", "shared", tmp_path / "remote")
    command(copy, "dvc", "push")
    command(tmp_path, "git", "clone", copy, "clone")
    clone = tmp_path / "clone"
    shutil.rmtree(clone / "raw")
    command(clone, "dvc", "remote", "add", "--default", "shared", tmp_path / "remote")
    command(clone, "dvc", "pull")
    other = tmp_path / "site/opensmile-9.9.dist-info"
    other.mkdir(parents=True)
    (other / "METADATA").write_text("Metadata-Version: 2.1\nName: opensmile\nVersion: 9.9\n")
    set_params(clone, {"methods": {"lmf": {"kind": "lmf", "epochs": 2}}})
    output = affectflow(clone, "run", "--store-only", PYTHONPATH=str(other.parent))
    assert stages_run(output) == {"fingerprint", "train@demo-lmf", "report"}
    assert store_bytes(clone) == store_bytes(copy)
    set_params(clone, {"streams.audio": "bert"})
    assert "not what `streams` names" in affectflow(clone, "stage", "train", "demo", "lmf", status=1)
    set_params(clone, {"streams.audio": "egemaps"})
    assert "--store-only" in affectflow(clone, "run", status=None)
    assert store_bytes(clone) == store_bytes(copy)


def test_the_inspect_page_plays_and_puts_words_at_their_times(built):
    path = built / affectflow(built, "inspect", "demo", TEST_ROW["id"]).splitlines()[-1]
    row = open_store(built / "data/demo").to_pandas().set_index("id").loc[TEST_ROW["id"]]
    with open_page(path) as opened:
        page = opened.page
        page.locator(".word").nth(2).click()
        middle = (row.word_start[2] + row.word_end[2]) / 2
        assert page.evaluate("document.querySelector('audio').currentTime") == pytest.approx(middle, abs=0.02)
        assert page.evaluate("document.querySelector('audio').duration") == pytest.approx(
            row.duration, abs=0.01
        )
        assert page.locator("img.face").count() >= 10
        assert page.locator("path").count() > 30
        assert (opened.requests, opened.errors) == ([], [])


def test_the_inspect_page_shows_problems_and_keeps_a_transcript_as_text(built):
    with open_page(built / affectflow(built, "inspect", "demo", "-silent").splitlines()[-1]) as opened:
        assert opened.page.inner_text("#transcript") == HOSTILE
        assert opened.page.title() == "-silent · demo"
        assert "no video track" in opened.page.inner_text("#problems")


@pytest.mark.long
def test_an_ablation_extracts_each_set_once_and_leaves_the_workspace_alone(copy):
    with (copy / "params.yaml").open("a") as file:
        file.write("# uncommitted\n")
    (copy / "notes.txt").write_text("untracked")
    before = (copy / "params.yaml").read_text(), command(copy, "git", "status", "--short"), store_bytes(copy)
    assert "Did you mean 'compare'" in affectflow(copy, "ablate", "streams.audio=egemaps,compar", status=1)
    output = affectflow(copy, "ablate", "streams.audio=compare", "streams.vision=facemesh,none")
    assert re.findall(r"(\w+): [1-9]\d* extracted", output) == ["compare"]
    table = pd.read_csv(copy / "ablation/tables/comparison.csv")
    assert table["streams.vision"].tolist() == ["facemesh", "none"]
    assert command(copy, "dvc", "exp", "list").count("ablate-") == 2
    assert before == (
        (copy / "params.yaml").read_text(),
        command(copy, "git", "status", "--short"),
        store_bytes(copy),
    )
