"""The awkward tables that lie beside the real data: each is read as meant, or resolved by a pasted line."""

import shutil

import pytest

from tests.builders.corpora import put
from tests.builders.tables import ROWS, User, in_parts, parts_of, spans_of


def labels(corpus):
    return [row.label for row in corpus.utterances]


def has_accents(corpus):
    return all("è" in row.text and "’" in row.text for row in corpus.utterances)


def has_its_split(corpus):
    return parts_of(corpus) == list(map(in_parts("train", "valid", "test"), ROWS))


def has_its_spans(corpus):
    return spans_of(corpus) == [(n % 6 * 3, n % 6 * 3 + 3) for n in ROWS]


def apart(unit, count):
    return lambda c: len({(getattr(row, unit), c.folds[0][row.id]) for row in c.utterances}) == count


# Per table: the options that its user has set, whether it is refused, and what is meant.
CASES = {
    "cp1252": ([], True, has_accents),
    "utf8_after_cp1252": (["encoding: cp1252"], True, has_accents),
    "default_emotion_codes": ([], True, lambda c: labels(c) == [f"0{n % 8 + 1}" for n in ROWS]),
    "three_class_012": (["target: three_class"], True, lambda c: labels(c) == [str(n % 3) for n in ROWS]),
    "two_tables": ([], True, lambda c: labels(c) == [n % 2 + 0.5 for n in ROWS]),
    "mode_one_blank": ([], True, has_its_split),
    "partition_eval": ([], False, has_its_split),
    "same_file_both": ([], True, apart("recording", 24)),
    "speaker_Participant_ID": ([], False, apart("speaker", 6)),
    "span_StartTime_EndTime": ([], False, has_its_spans),
    "span_start_duration": ([], True, has_its_spans),
}


@pytest.mark.parametrize("name", CASES)
def test_a_case_is_read_as_meant_or_after_the_first_line_on_offer(real_data, tmp_path, name):
    if not (source := real_data.parent / "cases" / name).is_dir():
        pytest.skip("needs the folder `cases` beside the real test data")
    lines, refused, is_meant = CASES[name]
    for table in source.iterdir():
        shutil.copyfile(table, tmp_path / table.name)
    for number in range(5):
        put(tmp_path / f"v{number}.mp4")
    user = User(tmp_path, *lines)
    assert is_meant((user.follow() if refused else user).load())
