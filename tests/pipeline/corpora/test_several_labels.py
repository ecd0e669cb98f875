"""The readers' targets that have several labels a row."""

import numpy as np
import pytest

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.inventory import take_inventory
from affectflow.pipeline.corpora.readers.mosei_emotions import with_emotions
from affectflow.records import Utterance
from tests.builders import corpora
from tests.builders.corpora_features import write_csd
from tests.builders.tables import ROWS, User, write_table
from tests.builders.workspace import affectflow, make_workspace

SCORES = {"label": None, "V": lambda n: 1 + n % 5, "Felt arousal": lambda n: 3.5 * n}
BOTH = "label_columns: [v, felt arousal]"


def test_a_table_s_scores_each_have_their_own_scale(tmp_path):
    write_table(tmp_path, **SCORES)
    corpus = User(tmp_path, BOTH, "bounds: [1, 5]", "label_bounds: {Felt arousal: [0, 120]}").load()
    assert [row.label for row in corpus.utterances] == [(1 + n % 5, 3.5 * n) for n in ROWS]
    assert corpus.info.target.scales == ((1, 5), (0, 120))
    assert "v: 1 to 5, mean 3.00" in take_inventory(corpus)


@pytest.mark.parametrize(
    ("columns", "lines", "cause"),
    [
        ({}, [BOTH, "bounds: [1, 5]"], "row 2: felt arousal is 0.0, outside 1 to 5"),
        ({"V": lambda n: "NA" if n == 3 else n}, [BOTH], "row 5: v is 'NA', and every row needs each label"),
        ({}, ["label_columns: [V, arousal]"], "no column 'arousal'"),
        ({}, [BOTH, "target: multi_label"], "a flag is 1 or 0"),
        ({}, ["label_columns: [V, v]"], "listed twice"),
        ({}, [BOTH, "target: classes"], "are scores or flags"),
        ({}, ["target: multi_label"], "needs `label_columns`"),
        ({}, [BOTH, "label_bounds: {w: [0, 1]}"], "'w' is under `label_bounds`"),
    ],
)
def test_a_table_s_wrong_labels_are_named(tmp_path, columns, lines, cause):
    write_table(tmp_path, **SCORES | columns)
    assert cause in User(tmp_path, *lines).refusal()


def test_flags_are_read_however_they_are_written_once_the_user_says_that_they_are_flags(tmp_path):
    cells = ["1", "0", "TRUE", "false", "Yes", "no", "1.0", "0,0"]
    write_table(tmp_path, label=None, joy=lambda n: cells[n % 8], fear=lambda n: int(n < 3))
    corpus = User(tmp_path, "label_columns: [joy, fear]").follow("If they are flags").load()
    assert [row.label for row in corpus.utterances] == [(1 - n % 2, n < 3) for n in ROWS]
    assert {"flags: joy 15, fear 3", "rows with no flag: 14"} <= set(take_inventory(corpus))


def test_real_emobank_is_read_with_its_split(real_data):
    (file,) = (real_data / "emobank").glob("*.csv")
    corpus = corpora.load("table", file, label_columns=["V", "A", "D"], bounds=(1, 5))
    assert corpus.utterances[0].label == (3.0, 3.0, 3.2)
    assert np.unique(list(corpus.folds[0].values()), return_counts=True)[1].tolist() == [1000, 8062, 1000]


def test_iemocap_s_dimensions_keep_every_turn_and_its_classes_only_theirs(tmp_path):
    root = corpora.iemocap(tmp_path)
    rows = corpora.load("iemocap", root, target="dimensions").utterances
    assert (len(rows), rows[0].label) == (40, (2.0, 3.5, 3.0))
    assert [(row.id[-4:], row.position) for row in rows[:4]] == [
        ("F000", 0),
        ("M000", 1),
        ("F001", 2),
        ("M001", 3),
    ]
    assert [row.position for row in corpora.load("iemocap", root).utterances] == [0, 1] * 10


def test_msp_improv_s_dimensions_keep_clips_with_no_consensus_and_name_one_with_no_rating(tmp_path):
    path = corpora.msp_improv(tmp_path) / "Evalution.txt"
    path.write_text(path.read_text().replace("V:3.200000", "V:NaN", 1))
    corpus = corpora.load("msp_improv", tmp_path, target="dimensions")
    assert (len(corpus.utterances), corpus.utterances[0].label) == (36, (3.2, 2.6, 3.0))
    assert corpus.info.notes["left out, as a rating is lacking"] == "1 (MSP-IMPROV-S01A-F01-S-FM01)"


@pytest.mark.parametrize("labels", ["csd", "answers"])
def test_a_mosei_emotion_is_present_above_zero(tmp_path, labels):
    root = corpora.mosei_cmu(tmp_path, labels)
    rows = corpora.load("mosei", root, target="emotions", splits=root / "folds.py").utterances
    assert {row.label for row in rows} == {(0, 1, 1, 0, 1, 0)}
    assert [row.position for row in rows[:2]] == [0, 1] and rows[1].extras["score"] == 2


def test_mmsa_s_layout_gets_its_emotions_from_the_label_file_or_says_so(tmp_path):
    root = corpora.mmsa(tmp_path, corpora.MOSEI_VIDEOS)
    with pytest.raises(AffectflowError, match=r"8 of 8 rows lack.*CMU_MOSEI_Labels\.csd"):
        corpora.load("mosei", root, target="emotions")
    values = np.float32([[2.0, 0.33, 0, 0, 0, 0, 0], [0.0, 1, 1, 1, 1, 1, 1], [-1.4, 0, 0, 0, 0, 0, 2]])
    spans = np.float32([[9, 12], [4, 8], [0, 3]])
    write_csd(
        root / "CMU_MOSEI_Labels.csd", "All Labels", dict.fromkeys(corpora.MOSEI_VIDEOS, (values, spans))
    )
    rows = corpora.load("mosei", root, target="emotions").utterances
    assert [row.label for row in rows] == [(0, 0, 0, 0, 0, 1), (1, 0, 0, 0, 0, 0)] * 4


@pytest.mark.parametrize(
    ("scores", "happy"),
    [([1, 1, 2], [0, 1, 2]), ([1, 2], [None, 2]), ([2, 1], [None, None]), ([1, 1, 2, 2], [None] * 4)],
)
def test_a_row_that_could_be_either_of_two_ratings_gets_neither(tmp_path, scores, happy):
    values = np.float32([[score, n, 0, 0, 0, 0, 0] for n, score in enumerate([1, 1, 2])])
    write_csd(
        path := tmp_path / "labels.csd", "All Labels", {"v": (values, np.float32([[0, 1], [1, 2], [2, 3]]))}
    )
    rows = [Utterance(f"v_{n}", float(score), recording="v", position=n) for n, score in enumerate(scores)]
    assert [row.extras.get("happy") for row in with_emotions(rows, path)] == happy


def test_a_method_with_no_meaning_for_the_labels_is_refused_before_any_extraction(tmp_path):
    write_table(tmp_path, **SCORES)
    corpus = {
        "own": {
            "reader": "table",
            "root": str(tmp_path),
            "label_columns": ["V", "Felt arousal"],
            "max_missing": 1.0,
        }
    }
    workspace = make_workspace(tmp_path / "ws", "--method", "emmr", params={"corpora": corpus})
    assert "'emmr' goes by each row's one class" in affectflow(workspace, "run", status=None)
    assert not list(workspace.glob("data/own/*.parquet"))
