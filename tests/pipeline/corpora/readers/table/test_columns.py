"""No column that could change the split or the clips is passed over, whatever its header."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.errors import AffectflowError
from tests.builders.corpora import load, put, put_wav
from tests.builders.sound import RATE
from tests.builders.tables import ROWS, User, in_parts, parts_of, spans_of, write_table

SPANS = [(n % 6 * 3, n % 6 * 3 + 2.5) for n in ROWS]


def long_recordings(folder, seconds=None, **columns):
    """Six rows to a file. Without `seconds`, the files cannot be decoded."""
    for number in range(5):
        path = put(folder / f"v{number}.wav")
        if seconds:
            put_wav(path, np.zeros(seconds * RATE))
    write_table(folder, media=lambda n: f"v{n // 6}.wav", **columns)


def times(scale=1):
    return (lambda n: f"{SPANS[n][0] * scale:g}"), (lambda n: f"{SPANS[n][1] * scale:g}")


@pytest.mark.parametrize("header", ["Who", "话者", "Sprecher-Nr.", "a: b, [c]", "2024", "null", ""])
def test_speakers_under_any_header_stop_the_reader_until_the_offered_line_is_pasted(tmp_path, header):
    write_table(tmp_path, **{header: lambda n: f"p{n // 3}", "notes": lambda n: ""})
    corpus = User(tmp_path).follow().load()
    assert [row.speaker for row in corpus.utterances] == [f"p{n // 3}" for n in ROWS]
    assert len({(row.speaker, corpus.folds[0][row.id]) for row in corpus.utterances}) == 10


@given(
    header=st.text(st.characters(categories=["Lo"]), min_size=1, max_size=6),
    cell=st.sampled_from(
        [
            lambda n: f"p{n // 2}",
            lambda n: 300 + n // 5,
            lambda n: n % 5,
            lambda n: "x" * (n > 24),
            lambda n: n < 20,
            in_parts("训练", "验证", "测试"),
            lambda n: n * 1.37,
            lambda n: f"{n * 1.5}s".replace(".", ","),
            lambda n: f"0:{n:02}-0:{n + 3:02}",
            lambda n: f"00:00:{n:02}:12",
            lambda n: "?!" if n == 3 else n * 700,
        ]
    ),
)
def test_a_column_that_groups_rows_or_holds_times_never_passes(tmp_path_factory, header, cell):
    folder = tmp_path_factory.mktemp("table")
    write_table(folder, **{header: cell})
    with pytest.raises(AffectflowError, match="could change the split or the clips"):
        load("table", folder)
    assert load("table", folder, ignore_columns=[header]).info.notes["unused columns"] == header


@pytest.mark.parametrize(
    "columns",
    [
        {"Nr": lambda n: n + 1},
        {"Unnamed: 0": lambda n: n * 7},
        {"Quelle": lambda n: "YouTube", "rate": lambda n: 16000, "leer": lambda n: ""},
        {"url": lambda n: f"https://example.org/{n}", "Bemerkung": lambda n: f"laut {n}" * (n % 9 == 4)},
        {"Datum": lambda n: f"2024-03-{n + 1:02}"},
        {
            "gender": lambda n: "fm"[n % 2],
            "Speaker age": lambda n: 20 + n // 5,
            "notes": lambda n: "ok" * (n % 2),
        },
        {"rater_1": lambda n: n % 5, "mean valence": lambda n: n / 7, "Annotator ID": lambda n: n % 3},
        {"n_words": lambda n: n % 9 + 3, "happy": lambda n: n % 3 / 3, "fps": lambda n: (25, 30)[n % 2]},
        {
            "label_T": lambda n: n % 3 / 2,
            "Gender (M/F)": lambda n: "MF"[n % 2],
            "annotation": lambda n: n % 2,
        },
        {"Wert": lambda n: n / 7 - 2},
        {"speaker": lambda n: n // 3, "Vorname": lambda n: f"name {n // 3}"},
        {"split": in_parts("train", "valid", "test"), "Wer": lambda n: f"p{n // 3}"},
    ],
    ids=lambda columns: list(columns)[-1],
)
def test_a_column_that_cannot_matter_needs_no_option(tmp_path, columns):
    write_table(tmp_path, **{name: cell for name, cell in columns.items() if name in ("speaker", "split")})
    plain = load("table", tmp_path)
    write_table(tmp_path, **columns)
    corpus = load("table", tmp_path)
    assert (corpus.utterances, corpus.folds) == (plain.utterances, plain.folds)
    assert list(columns)[-1] in corpus.info.notes["unused columns"]


def test_speakers_matter_where_only_validation_rows_are_drawn(tmp_path):
    write_table(tmp_path, split=in_parts("train", "train", "test"), Wer=lambda n: f"p{n // 4}")
    corpus = User(tmp_path).follow("speaker").load()
    assert len({(row.speaker, corpus.folds[0][row.id]) for row in corpus.utterances}) == 8


def test_a_recording_matters_where_it_joins_speakers(tmp_path):
    write_table(tmp_path, speaker=lambda n: f"p{n // 3}", Dialog=lambda n: f"d{n // 6}")
    corpus = User(tmp_path, "split: grouped").follow().load()
    assert corpus.apart == ("speaker", "recording")
    assert corpus.utterances[7].recording == "d1"


def test_an_offered_line_keeps_what_the_option_held(tmp_path):
    write_table(tmp_path, Wer=lambda n: f"p{n // 3}", Raum=lambda n: "ab"[n % 2], Tag=lambda n: "cd"[n > 9])
    user = User(tmp_path, "columns: {speaker: Wer}", "ignore_columns: [Tag]").follow("none of these")
    assert "ignore_columns: [Tag, Raum]" in user.params
    assert user.load().utterances[3].speaker == "p1"


def test_every_column_can_be_under_another_header(tmp_path):
    renamed = {"Datei": lambda n: f"r{n}.wav", "Satz": lambda n: f"Satz {n}", "Urteil": lambda n: "ab"[n % 2]}
    write_table(tmp_path, id=None, media=None, text=None, label=None, **renamed)
    put(tmp_path / "r1.wav")
    user = User(tmp_path).follow("'Datei' is the id").follow("'Urteil' is the label")
    row = user.follow("'Datei'").follow("'Satz'").load().utterances[1]
    assert (row.id, row.audio.path, row.text, row.label) == (
        "r1.wav",
        str(tmp_path / "r1.wav"),
        "Satz 1",
        "b",
    )


def test_a_mapped_column_wins_over_one_of_our_name_and_null_is_no_column(tmp_path):
    write_table(tmp_path, speaker=lambda n: "guest", Who=lambda n: f"p{n // 3}")
    assert load("table", tmp_path, columns={"speaker": "who"}).utterances[0].speaker == "p0"
    corpus = load("table", tmp_path, columns={"speaker": None}, ignore_columns=["Who"])
    assert corpus.utterances[0].speaker is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("columns: {Who: speaker}", "Write `speaker: Who`"),
        ("columns: {speeker: Who}", "Did you mean 'speaker'"),
        ("columns: {speaker: Whom}", "no column 'Whom', which `columns` names. Did you mean 'Who'"),
        ("ignore_columns: [Whom]", "no column 'Whom', which `ignore_columns` names"),
        ("columns: {label: null}", "needs a column for `label`"),
        ("split_values: {train: a, test: A}", "'a' stands for two parts"),
    ],
)
def test_a_mistake_in_the_options_is_named(tmp_path, line, message):
    write_table(tmp_path, Who=lambda n: f"p{n // 3}")
    assert message in User(tmp_path, line).refusal()


@pytest.mark.parametrize(
    ("headers", "scale"),
    [(("StartTime", "EndTime"), 1), (("Start (ms)", "End (ms)"), 1000), (("startMs", "endMs"), 1000)],
)
def test_times_under_a_usual_header_are_read_in_its_unit(tmp_path, headers, scale):
    long_recordings(tmp_path, **dict(zip(headers, times(scale), strict=True)))
    assert spans_of(load("table", tmp_path)) == SPANS


def test_a_duration_ends_the_clip(tmp_path):
    long_recordings(tmp_path, start=times()[0], duration=lambda n: 2.5)
    assert spans_of(load("table", tmp_path)) == SPANS


@pytest.mark.parametrize(
    ("columns", "when"),
    [
        ({"von": times()[0], "bis": times()[1]}, "'bis' is the end"),
        ({"start": times()[0], "Dauer": lambda n: 2.5}, "'Dauer' is the duration"),
        ({"von": times()[0], "Dauer": lambda n: 2.5}, "'Dauer' is the duration"),
    ],
)
def test_times_under_any_header_are_used_once_the_offered_line_is_pasted(tmp_path, columns, when):
    long_recordings(tmp_path, **columns)
    assert spans_of(User(tmp_path).follow(when).load()) == SPANS


def test_durations_that_are_really_ends_are_questioned(tmp_path):
    long_recordings(tmp_path, start=times()[0], duration=lambda n: SPANS[n][0] + 3)
    assert spans_of(User(tmp_path).follow("ends").load())[2] == (6, 9)
    assert spans_of(User(tmp_path).follow("overlap").load())[2] == (6, 15)


@pytest.mark.parametrize(
    ("scale", "seconds", "when"),
    [(1000, None, "milliseconds"), (1000, 18, "milliseconds"), (25, 18, "frames")],
)
def test_times_that_cannot_be_seconds_need_their_unit(tmp_path, scale, seconds, when):
    long_recordings(tmp_path, seconds, start=times(scale)[0], end=times(scale)[1])
    assert spans_of(User(tmp_path).follow(when).load()) == SPANS


def test_milliseconds_with_a_thousands_point_are_not_read_as_a_thousandth(tmp_path):
    long_recordings(tmp_path, start=lambda n: f"{SPANS[n][0]:.3f}", end=lambda n: f"{SPANS[n][1]:.3f}")
    assert "no thousands separator" in User(tmp_path, "time_unit: ms").refusal()


def test_times_that_fit_their_files_are_seconds(tmp_path):
    long_recordings(tmp_path, 17, start=times()[0], end=times()[1])
    assert spans_of(load("table", tmp_path)) == SPANS


def test_clips_that_are_cut_already_are_not_cut_again_by_their_sources_times(tmp_path):
    for n in ROWS:
        put_wav(tmp_path / f"r{n}.wav", np.zeros(RATE))
    write_table(tmp_path, StartTime=lambda n: 60 + n, EndTime=lambda n: 61 + n)
    assert set(spans_of(User(tmp_path).follow("already cut").load())) == {(0, None)}


@pytest.mark.parametrize(
    "columns",
    [
        {},
        {"start": times()[0]},
        {"duration": lambda n: 2.5},
        {"start": lambda n: "" if n == 8 else SPANS[n][0], "end": lambda n: "" if n == 8 else SPANS[n][1]},
    ],
    ids=["no times", "no ends", "no starts", "one row without"],
)
def test_rows_share_a_file_without_spans_only_if_the_user_says_so(tmp_path, columns):
    long_recordings(tmp_path, **columns)
    user = User(tmp_path)
    assert "has no start and end" in user.refusal()
    corpus = user.follow().load()
    assert len({(row.audio.path, corpus.folds[0][row.id]) for row in corpus.utterances}) == 5


def test_a_files_first_start_and_last_end_may_be_blank(tmp_path):
    long_recordings(
        tmp_path, start=lambda n: SPANS[n][0] or "", end=lambda n: "" if n % 6 == 5 else SPANS[n][1]
    )
    assert spans_of(load("table", tmp_path))[:6] == [*SPANS[:5], (15, None)]


@pytest.mark.parametrize("lines", [[], ["shared_clips: true"]])
@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"start": lambda n: "" if n == 8 else SPANS[n][0], "end": times()[1]}, "start"),
        ({"start": lambda n: "" if n == 8 else SPANS[n][0], "duration": lambda n: 2.5}, "start"),
        ({"start": times()[0], "end": lambda n: "" if n == 8 else SPANS[n][1]}, "end"),
        ({"start": times()[0], "duration": lambda n: "NA" if n == 8 else 2.5}, "end"),
    ],
)
def test_a_blank_time_amid_a_files_rows_is_refused(tmp_path, columns, time, lines):
    long_recordings(tmp_path, **columns)
    assert f"row 10: it has no {time}" in User(tmp_path, *lines).refusal()


def own_files(folder, **columns):
    for n in ROWS:
        put_wav(folder / f"r{n}.wav", np.zeros(int(3.4 * RATE)))
    write_table(folder, split=in_parts("train", "valid", "test"), **columns)


@pytest.mark.parametrize("cell", [3, 0.06, "0:03", "short", 0])
def test_a_duration_with_no_start_only_describes_the_file(tmp_path, cell):
    own_files(tmp_path, Duration=lambda n: cell)
    corpus = load("table", tmp_path)
    assert set(spans_of(corpus)) == {(0, None)}
    assert corpus.info.notes["unused columns"] == "Duration"


def test_one_span_for_all_rows_is_questioned_under_a_header_of_time(tmp_path):
    own_files(tmp_path, Onset=lambda n: 1, Offset=lambda n: 2)
    assert set(spans_of(User(tmp_path).follow("'Offset' is the end").load())) == {(1, 2)}


def test_a_mapped_duration_cuts_from_the_files_start(tmp_path):
    own_files(tmp_path, Duration=lambda n: 3)
    assert set(spans_of(load("table", tmp_path, columns={"duration": "Duration"}))) == {(0, 3)}


@pytest.mark.parametrize(
    ("columns", "span"),
    [
        ({"StartTime": lambda n: f"2024-03-01 10:{n:02}", "EndTime": lambda n: "later"}, (0, None)),
        ({"start": lambda n: -2}, (0, None)),
        ({"start": lambda n: 2, "end": lambda n: 1}, (0, None)),
        ({"start": lambda n: 1, "end": lambda n: "happy"}, (1, None)),
        ({"start": lambda n: 1, "Duration": lambda n: "short"}, (1, None)),
        ({"start": lambda n: 1, "Duration": lambda n: 0}, (1, None)),
    ],
)
def test_a_column_that_only_its_header_made_a_time_can_be_ignored(tmp_path, columns, span):
    own_files(tmp_path, **columns)
    assert set(spans_of(User(tmp_path).follow("not to be cut").load())) == {span}


@pytest.mark.parametrize("cell", [lambda n: n % 9 + 3, lambda n: 20.5 + n, lambda n: 3.4 + n % 2 / 100])
def test_numbers_that_the_files_lengths_rule_out_are_no_times(tmp_path, cell):
    own_files(tmp_path, Zahl=cell)
    assert set(spans_of(load("table", tmp_path))) == {(0, None)}


@pytest.mark.parametrize(
    "cell",
    [
        lambda n: n / 20,
        lambda n: 200 + n * 37,
        lambda n: 20 + n % 7,
        lambda n: 8000 + n * 900,
        lambda n: f"{n + 200} ms",
        lambda n: 2 if n == 7 else 3.4,
    ],
    ids=["seconds", "milliseconds", "frames", "samples", "with a unit", "one end that trims"],
)
def test_times_that_fit_the_files_in_some_unit_never_pass(tmp_path, cell):
    own_files(tmp_path, Zahl=cell)
    assert "could be the start" in User(tmp_path).refusal()


@pytest.mark.parametrize(
    "columns",
    [
        {"Subject": lambda n: "abcd"[n % 4]},
        {"Subject": lambda n: "abcd"[n % 4], "recording": lambda n: n, "Raum": lambda n: "ab"[n % 2]},
        {"speaker": lambda n: "guest"},
    ],
)
def test_another_column_is_offered_where_the_speaker_is_a_guess(tmp_path, columns):
    write_table(tmp_path, **columns, Name=lambda n: f"p{n // 3}")
    user = User(tmp_path).follow("'Name' is the speaker")
    corpus = (user.follow("none of these") if "Raum" in columns else user).load()
    assert [row.speaker for row in corpus.utterances] == [f"p{n // 3}" for n in ROWS]


def test_of_two_tables_that_differ_the_user_chooses(tmp_path):
    write_table(tmp_path)
    write_table(tmp_path, "labels.tsv")
    assert parts_of(load("table", tmp_path))
    write_table(tmp_path, "labels.tsv", label=lambda n: n / 2)
    assert User(tmp_path, root=".").follow("labels.tsv").load().utterances[1].label == 0.5
    assert User(tmp_path).follow("labels.csv").load().utterances[1].label == -1.5
