"""A speaker or recording stays in one part, however the table repeats its name."""

import pytest

from tests.builders.corpora import load
from tests.builders.tables import ROWS, User, in_parts, write_table

MEANT = [f"p{n // 3}" for n in ROWS]
UNITS = ["speaker", "recording"]


def merged(mark=""):
    return lambda n: mark if n % 3 else MEANT[n]


def names(corpus, unit="speaker"):
    return [getattr(row, unit) for row in corpus.utterances]


def is_apart(corpus):
    return len({(MEANT[n], corpus.folds[0][f"r{n}"]) for n in ROWS}) == len(set(MEANT))


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("mark", ["", "NA", "--", '"', "〃", "Ditto", "same", '-"-'])
def test_a_name_on_only_a_blocks_first_row_stops_a_drawn_split(tmp_path, unit, mark):
    write_table(tmp_path, **{unit: merged(mark)})
    assert f"blank_means: {{{unit}: above}}" in User(tmp_path).refusal()
    corpus = load("table", tmp_path, blank_means={unit: "above"})
    assert names(corpus, unit) == MEANT
    assert is_apart(corpus)


@pytest.mark.parametrize(
    "column", [{"split": in_parts("train", "train", "test")}, {"fold": lambda n: n // 6}]
)
def test_it_also_stops_where_only_validation_rows_are_drawn(tmp_path, column):
    write_table(tmp_path, speaker=merged(), **column)
    assert "row 3: speaker is ''" in User(tmp_path).refusal()


def test_merged_names_under_an_unknown_header_are_not_passed_over(tmp_path):
    write_table(tmp_path, Wer=merged())
    assert "blank_means: {speaker: above}" in User(tmp_path).follow("speaker").refusal()


def test_a_few_speakers_may_be_unknown(tmp_path):
    meant = [None if n == 4 else MEANT[n] for n in ROWS]
    write_table(tmp_path, speaker=lambda n: meant[n])
    assert "blank_means: {speaker: unknown}" in User(tmp_path).refusal()
    assert names(load("table", tmp_path, blank_means={"speaker": "unknown"})) == meant
    write_table(tmp_path, speaker=lambda n: meant[n] or "?")
    assert names(load("table", tmp_path)) == meant


@pytest.mark.parametrize(
    "column", [{"split": in_parts("train", "valid", "test")}, {"recording": lambda n: n // 3}]
)
def test_blanks_that_cannot_leak_need_no_option(tmp_path, column):
    write_table(tmp_path, speaker=merged(), **column)
    assert names(load("table", tmp_path)) == [merged(None)(n) for n in ROWS]


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("forms", [("{}", "0{}", "{}.0"), ("S{}", "s{}", "S0{}")])
def test_a_name_is_one_however_it_is_written(tmp_path, unit, forms):
    write_table(tmp_path, **{unit: lambda n: forms[n % 3].format(n // 3)})
    corpus = load("table", tmp_path)
    assert names(corpus, unit) == [forms[0].format(n // 3) for n in ROWS]
    assert is_apart(corpus)


def test_zeros_that_matter_keep_names_apart(tmp_path):
    written = ["1.1", "1.10", "1.01", "1", "10", "100", "1.000", "101", "11", "0"]
    write_table(tmp_path, recording=lambda n: written[n // 3])
    assert names(load("table", tmp_path), "recording")[::3] == written
