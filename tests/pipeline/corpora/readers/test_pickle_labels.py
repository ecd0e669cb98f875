import numpy as np
import pytest

from affectflow.errors import AffectflowError
from affectflow.training.metrics import score
from tests.builders.corpora import load
from tests.builders.corpora_features import labelled_content, write_pickle

MOSI, MAG_BERT_MOSI, SIMS, FEW = (1284, 229, 686), (1281, 229, 685), (1368, 456, 457), (4, 4, 4)
WIDE, NARROW = [-3, -0.4, 0, 3], [-1, 0, 0.2, 1]


def read(tmp_path, content, **options):
    return load("mmsa_pickle", write_pickle(tmp_path / "f.pkl", content), **options)


@pytest.mark.parametrize(
    ("sizes", "labels", "by_modality", "expected"),
    [
        (MOSI, WIDE, np.nan, ((-3, 3), "mosi", "mosi")),
        (MAG_BERT_MOSI, WIDE, 0, ((-3, 3), "mosi", "mosi")),
        ((16265, 1869, 4643), WIDE, np.nan, ((-3, 3), "mosi", "mosei")),
        (SIMS, NARROW, np.nan, ((-1, 1), "sims", "ch_sims")),
        (FEW, NARROW, 0.4, ((-1, 1), "sims", None)),
        (MOSI, NARROW, np.nan, (None, "mosi", None)),
        (FEW, NARROW, 0, (None, "mosi", None)),
        (FEW, WIDE, np.nan, (None, "mosi", None)),
        (FEW, [1, 2, 4, 5], np.nan, (None, "mosi", None)),
    ],
)
def test_only_a_recognised_corpus_has_a_scale(tmp_path, sizes, labels, by_modality, expected):
    info = read(tmp_path, labelled_content(sizes, labels, regression_labels_T=[by_modality])).info
    assert (info.target.bounds, info.target.convention, info.known_as) == expected
    assert (score(labels, labels, info.target)["acc7"] is None) == (expected[0] != (-3, 3))


def test_ch_sims_may_have_one_video_in_several_parts(tmp_path):
    content = labelled_content(SIMS, NARROW)
    for name, part in content.items():
        part["id"] = [f"video_0001$_${name}{number}" for number in range(len(part["id"]))]
    assert "recordings in more than one part: 1" in read(tmp_path, content).info.notes["split"]


def test_bounds_state_the_scale_and_a_label_outside_them_is_an_error(tmp_path):
    content = labelled_content(FEW, WIDE)
    assert read(tmp_path, content, bounds=[-3, 3]).info.target.bounds == (-3, 3)
    with pytest.raises(AffectflowError, match="Expected: a number from -1 to 1"):
        read(tmp_path, content, bounds=[-1, 1])


@pytest.mark.parametrize(
    ("sizes", "options", "classes"),
    [
        (SIMS, {"target": "binary"}, ["non_positive", "non_positive", "positive", "positive"]),
        (
            SIMS,
            {"target": "binary", "bounds": [-1, 1]},
            ["non_positive", "non_positive", "positive", "positive"],
        ),
        (SIMS, {"target": "three_class"}, ["negative", "neutral", "positive", "positive"]),
        (FEW, {"target": "binary"}, ["negative", "non_negative", "non_negative", "non_negative"]),
    ],
)
def test_classes_put_zero_where_the_corpus_does(tmp_path, sizes, options, classes):
    rows = read(tmp_path, labelled_content(sizes, NARROW), **options).utterances[:4]
    assert [(row.label, row.extras["score"]) for row in rows] == list(zip(classes, NARROW, strict=True))
