import pytest

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora.inventory import take_inventory
from affectflow.records import Media, Target
from tests.builders.corpora import DEMO, by_id, load, make_reader, put


def table(folder, *labels, header="id,media,text,label", **options):
    lines = [f"r{number},r{number}.mp4,null,{label}\n" for number, label in enumerate(labels)]
    put(folder / "labels.csv", f"{header}\n{''.join(lines)}")
    return load("table", folder, **options)


def test_the_demo_is_a_table_of_scores_with_its_own_split():
    corpus = load("table", DEMO)
    assert corpus.info.target.classes == ()
    assert all(row.audio and row.video and row.speaker and row.text for row in corpus.utterances)
    assert corpus.info.notes["split"] == "from the split column"


def test_names_are_classes_whatever_their_case(tmp_path):
    corpus = table(tmp_path, "happy", "Happy ", "happy", "sad")
    assert corpus.info.target == Target("class", ("happy", "sad"))
    assert [row.label for row in corpus.utterances] == ["happy", "happy", "happy", "sad"]
    assert corpus.utterances[0].text == "null"


@pytest.mark.parametrize(
    ("target", "labels"),
    [
        (None, [-1.0, 0.0, 2.0]),
        ("classes", ["-1", "0", "2"]),
        ("binary", ["negative", "non_negative", "non_negative"]),
        ("three_class", ["negative", "neutral", "positive"]),
    ],
)
def test_numbers_are_scores_unless_the_target_says_otherwise(tmp_path, target, labels):
    assert [row.label for row in table(tmp_path, -1, 0, 2, target=target).utterances] == labels


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ((1, 2, "1.O"), {}, "row 4: label is '1.O', not a number"),
        (("a", "b", 3), {}, "row 4: label is the number 3"),
        (("a", "b", "N/A"), {}, "row 4: label is 'N/A'"),
        ((1, 2, 30), {"bounds": (-3, 3)}, "row 4: label is 30, outside -3 to 3"),
        ((1, 2), {}, "too few rows"),
    ],
)
def test_a_label_that_does_not_belong_stops_the_reader(tmp_path, labels, options, message):
    with pytest.raises(AffectflowError, match=message):
        table(tmp_path, *labels, **options)


def test_a_misspelt_text_column_is_not_taken_for_an_absent_one(tmp_path):
    with pytest.raises(AffectflowError, match=r"no column named text\. If it is one of txt"):
        table(tmp_path, 1, 2, 3, header="id,media,txt,label")


def test_spans_and_windows_paths_are_read_and_absent_files_are_none(tmp_path):
    clip = put(tmp_path / "clips" / "a b.mp4", b"x")
    put(tmp_path / "stray.wav")
    sheet = put(
        tmp_path / "labels.csv",
        "id;media;text;label;start;end\na;clips\\a b.mp4;x;1;0,5;1:02,25\nb;gone.mp4;x;2;;\nc;;x;3;;\n",
    )
    corpus = load("table", tmp_path, face="speaker")
    rows = by_id(corpus)
    assert rows["a"].video == Media(str(clip), 0.5, 62.25, face="speaker")
    assert rows["b"].audio is rows["c"].video is None
    assert corpus.unmatched == ["stray.wav"]
    assert list(make_reader("table", tmp_path).inputs()) == [sheet, clip]


@pytest.mark.parametrize(("written", "stored"), [("zoé", "zoe\u0301"), ("zoe\u0301", "zoé")])
def test_a_file_is_found_in_either_unicode_form_of_its_name(tmp_path, written, stored):
    clip = put(tmp_path / f"{stored}.mp4")
    put(tmp_path / "labels.csv", f"id,media,text,label\na,{written}.mp4,x,1\nb,,x,2\nc,,x,3\n")
    assert clip.samefile(by_id(load("table", tmp_path))["a"].audio.path)


def test_a_span_must_end_after_it_starts(tmp_path):
    with pytest.raises(AffectflowError, match=r"row 2: end \(1\) is not after start \(2\)"):
        table(tmp_path, "1,2,1", header="id,media,text,label,start,end")


def test_with_no_split_column_a_speaker_is_in_one_part_however_spelt(tmp_path):
    labels = [f"1,{name}" for name in ("Ann", "ANN", "Bo", "bo", "Zoë", "Zoe\u0308", "Di", "Di.")]
    corpus = table(tmp_path, *labels, header="id,media,text,label,Speaker ID")
    assert len({(row.speaker, corpus.folds[0][row.id]) for row in corpus.utterances}) == 4


def test_validation_rows_come_from_training_where_the_split_has_none(tmp_path):
    corpus = table(tmp_path, *["1,Train"] * 8, "1,test", header="id,media,text,label,split")
    assert sorted(corpus.folds[0].values()) == ["test", *["train"] * 7, "valid"]
    assert corpus.folds[0]["r8"] == "test"


def test_a_speaker_in_two_parts_of_ones_own_split_is_reported(tmp_path):
    corpus = table(
        tmp_path, "1,train,Ann", "1,dev,Bo", "1,test,Ann", header="id,media,text,label,split,speaker"
    )
    assert "speakers in more than one part, which this split allows: 1 (Ann)" in take_inventory(corpus)
    assert corpus.info.notes["split"] == "from the split column; speakers in more than one part: 1"


OTHER_ROWS = "".join(f"r{number},m{number}.wav,fine,1,s{number}\n" for number in range(5))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('q1,m.wav,"He said go,-3,a\nq2,n.wav,no,0,a\nq3,o.wav,and stop",3,a\n', "joined several rows"),
        ("q1,m.wav,hi,-0,8,\n", "more cells than the header"),
    ],
)
def test_a_stray_mark_that_would_move_a_label_is_refused(tmp_path, lines, message):
    put(tmp_path / "labels.csv", f"id,media,text,label,speaker\n{lines}{OTHER_ROWS}")
    with pytest.raises(AffectflowError, match=f"row 2: .*{message}"):
        load("table", tmp_path)


def test_a_split_and_speakers_under_other_headers_are_used_and_a_hash_sign_is_text(tmp_path):
    lines = [
        "text,id,media,label,Mode,Participant",
        "# 1 film,a,,3,test,Nan",
        "b,b,,1,dev,Bo",
        "c,c,,0,train,NA",
    ]
    put(tmp_path / "labels.csv", "\n".join(lines))
    corpus = load("table", tmp_path)
    assert corpus.folds == [{"a": "test", "b": "valid", "c": "train"}]
    assert [(row.text, row.speaker) for row in corpus.utterances] == [
        ("# 1 film", "Nan"),
        ("b", "Bo"),
        ("c", None),
    ]


@pytest.mark.parametrize(
    ("options", "advice"), [({"target": "binary"}, "target: classes"), ({"folds": 3}, "split: grouped")]
)
def test_an_option_that_would_not_do_what_it_says_is_refused(tmp_path, options, advice):
    with pytest.raises(AffectflowError, match=advice):
        table(tmp_path, 0, 1, 0, 1, **options)
