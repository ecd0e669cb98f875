"""Numbers that may stand for classes are neither regressed nor merged unasked."""

import pytest

from tests.builders.corpora import load
from tests.builders.tables import User, write_table


def cycle(folder, labels):
    write_table(folder, label=lambda n: labels[n % len(labels)])


def first_labels(corpus, count):
    return [row.label for row in corpus.utterances[:count]]


@pytest.mark.parametrize(
    ("target", "labels", "meant"),
    [
        ("three_class", (0, 1, 2), ["negative", "neutral", "positive"]),
        ("three_class", (1, 2, 3, 4, 5), ["negative", "negative", "neutral", "positive", "positive"]),
        ("three_class", (0, 0.5, 1), ["negative", "neutral", "positive"]),
        ("binary", (0, 1), ["negative", "non_negative"]),
        ("binary", (1, 2, 3, 4, 5), ["negative", "negative", *["non_negative"] * 3]),
    ],
)
def test_labels_with_no_sign_lose_no_class(tmp_path, target, labels, meant):
    cycle(tmp_path, labels)
    as_classes = User(tmp_path, f"target: {target}").follow("classes").load()
    assert as_classes.info.target.classes == tuple(map(str, labels))
    assert first_labels(User(tmp_path, f"target: {target}").follow("a scale").load(), len(labels)) == meant


@pytest.mark.parametrize("labels", [(0, 1, 2), (-2, -1, 0)])
def test_bounds_round_zero_do_not_excuse_a_lost_class(tmp_path, labels):
    cycle(tmp_path, labels)
    user = User(tmp_path, "target: three_class", "bounds: [-3, 3]")
    assert len(user.follow().load().info.target.classes) == 3


@pytest.mark.parametrize(
    "labels",
    [("01", "02", "03", "04", "05"), range(1, 9), range(7), range(4), (0, 1, 2), (0, 1), ("1.0", "2.0")],
    ids=str,
)
def test_numbers_that_look_like_codes_need_a_target(tmp_path, labels):
    cycle(tmp_path, labels)
    assert User(tmp_path).follow("classes").load().info.target.classes == tuple(map(str, labels))
    assert first_labels(User(tmp_path).follow("scores").load(), len(labels)) == list(map(float, labels))
    assert not load("table", tmp_path, bounds=(0, 8)).info.target.classes


@pytest.mark.parametrize(
    "labels",
    [
        range(1, 6),
        range(1, 8),
        range(1, 10),
        range(5),
        range(11),
        range(1, 11),
        range(-3, 4),
        range(-1, 2),
        (0, 25, 100),
        ("0.05", "1.00"),
    ],
    ids=str,
)
def test_ordinary_ratings_are_scores(tmp_path, labels):
    cycle(tmp_path, labels)
    assert first_labels(load("table", tmp_path), len(labels)) == list(map(float, labels))


@pytest.mark.parametrize("labels", [range(2, 9), range(-1, 3), range(11, 15), (2, 3, 4, 6)], ids=str)
def test_any_short_run_that_is_no_usual_scale_needs_a_target(tmp_path, labels):
    cycle(tmp_path, labels)
    assert set(User(tmp_path).follow("classes").load().info.target.classes) == set(map(str, labels))


def test_twelve_codes_need_a_target(tmp_path):
    (tmp_path / "labels.csv").write_text("id,label\n" + "".join(f"r{n},{n % 12}\n" for n in range(36)))
    assert "could be the codes of classes" in User(tmp_path).refusal()


@pytest.mark.parametrize("header", ["Class", "category", "EmotionID", "affect code", "Emotion intensity"])
def test_a_header_may_say_that_a_usual_scale_is_codes(tmp_path, header):
    write_table(tmp_path, label=None, **{header: lambda n: n % 5 + 1})
    user = User(tmp_path, f"columns: {{label: {header}}}")
    if "intensity" in header:
        assert not user.load().info.target.classes
    else:
        assert user.follow("classes").load().info.target.classes == tuple("12345")


def test_a_code_is_one_class_however_it_is_written(tmp_path):
    cycle(tmp_path, ("01", "01", "1", "02", "02", "2.0"))
    assert load("table", tmp_path, target="classes").info.target.classes == ("01", "02")


@pytest.mark.parametrize("label", [-15, -0.5])
def test_a_closing_sum_or_mean_is_not_a_row(tmp_path, label):
    write_table(tmp_path)
    with (tmp_path / "labels.csv").open("a") as file:
        file.write(f"Gesamt,,,{label}\n")
    assert "row 32: it holds only the sum or the mean" in User(tmp_path).refusal()
