"""CH-SIMS and CH-SIMS v2, on folders that are built in MMSA's layout."""

import shutil

import pytest

from affectflow import open_store
from affectflow.errors import AffectflowError
from affectflow.pipeline.commands.init.params import first_params
from affectflow.pipeline.demo import CORPUS
from affectflow.training.evaluation.summary import read_summary
from tests.builders.corpora import load
from tests.builders.workspace import affectflow, make_workspace, set_params

HEADER = "video_id,clip_id,text,label,label_T,label_A,label_V,annotation,mode"
TEXTS = ["这部电影真糟糕", "我觉得很无聊", "他昨天坐车回家了", "演员表现挺好", "太精彩了，app也好用"]
SCORES = [-1.0, -0.2, 0.0, 0.4, 1.0]


def write_sims(root, name="label.csv", clip_id="{:04}", encoding="utf-8", scale=1):
    lines = [HEADER]
    for number in range(15):
        video, clip, score = f"video_000{number % 2 + 1}", number + 1, SCORES[number % 5] * scale
        (root / "Raw" / video).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(sorted(CORPUS.glob("*.mp4"))[number], root / "Raw" / video / f"{clip:04}.mp4")
        part = ("train", "valid", "test")[number // 5]
        lines.append(
            f"{video},{clip_id.format(clip)},{TEXTS[number % 5]},{score},0.2,-0.4,0.6,Neutral,{part}"
        )
    (root / name).write_text("\n".join(lines), encoding)
    return root


@pytest.mark.parametrize(
    ("reader", "name", "rows"), [("ch_sims", "label.csv", 2281), ("ch_sims_v2", "meta.csv", 4403)]
)
@pytest.mark.parametrize("clip_id", ["{:04}", "{}", "{}.0"])
def test_rows_have_their_clips_labels_and_parts_though_zeros_were_dropped(
    tmp_path, reader, name, rows, clip_id
):
    corpus = load(reader, write_sims(tmp_path, name, clip_id))
    last = corpus.utterances[-1]
    assert (last.id, last.label, last.text) == ("video_0001_0015", 1.0, TEXTS[-1])
    assert last.video.path == str(tmp_path / "Raw/video_0001/0015.mp4") and not corpus.unmatched
    assert last.extras == {"text_label": 0.2, "audio_label": -0.4, "vision_label": 0.6}
    assert (corpus.info.target.bounds, corpus.info.target.convention, corpus.usual.rows) == (
        (-1, 1),
        "sims",
        rows,
    )
    assert corpus.folds[0][last.id] == "test" and len(corpus.shared["recording"]) == 2


@pytest.mark.parametrize(
    ("target", "labels"),
    [
        ("binary", "non_positive non_positive non_positive positive positive"),
        ("three_class", "negative negative neutral positive positive"),
    ],
)
def test_classes_are_those_of_its_metrics(tmp_path, target, labels):
    corpus = load("ch_sims", write_sims(tmp_path, encoding="gbk"), target=target, encoding="gbk")
    assert [row.label for row in corpus.utterances[:5]] == labels.split()


def test_scores_of_another_scale_are_refused(tmp_path):
    with pytest.raises(AffectflowError, match="outside -1 to 1"):
        load("ch_sims", write_sims(tmp_path, scale=3))


@pytest.mark.long
def test_init_gives_chinese_words_a_chinese_model_and_an_english_one_is_refused(tmp_path, prefect_server):
    arguments = ["--corpus", f"ch_sims={write_sims(tmp_path / 'sims')}", "--method", "late_fusion"]
    params = {"streams.vision": "none", "methods.late_fusion.epochs": 1}
    workspace = make_workspace(tmp_path / "ws", *arguments, params=params)
    affectflow(workspace, "run", "train")
    store = open_store(workspace / "data/ch_sims")
    assert store.column("words")[1] == list("我觉得很无聊") and store.stream("audio").valid.all()
    assert "acc3" in read_summary(workspace / "results/ch_sims/late_fusion").test["complete"]
    set_params(workspace, {"extractors.bert": {"kind": "hf_text"}})
    assert "Choose a `model` of its language" in affectflow(workspace, "run", "align", status=None)


def test_an_english_corpus_is_not_given_the_chinese_model():
    with pytest.raises(AffectflowError, match="different languages"):
        first_params({name: (name, {"root": "."}) for name in ("mosi", "ch_sims")}, ["lmf"], {})
