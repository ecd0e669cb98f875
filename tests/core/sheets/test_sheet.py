import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.errors import AffectflowError
from affectflow.sheets.sheet import read_lines, read_sheet
from tests.builders.corpora import put

PLAIN = 'id,text,label\n-0a,"Well, café",-1.5\n007,NA,2\n'
EXPECTED = [("-0a", "Well, café", -1.5), ("007", "NA", 2.0)]


def read(folder, content, **options):
    sheet = read_sheet(put(folder / "t.csv", content), ["id", "text", "label"], **options)
    rows = sheet.keyed(row.identifier("id") for row in sheet.rows)
    return [(id_, row["text"], row.value("label")) for id_, row in rows.items()]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace("\n", "\r"),
        PLAIN.encode("utf-16"),
        "sep=;\nid;text;label\n-0a;Well, café;-1,5\n007;NA;2\n",
        "Label\t ID \tTEXT\t\t\n−1.5\t-0a \tWell, café\t\t\n\t\t\t\t\n+2\t007\tNA\n\n",
        'Ratings, "May\n\nid, text, label\n\'-0a, "Well, café", "-1,5"\nid,text,label\n="007",NA,2e0\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


def test_a_legacy_encoding_is_named_and_not_guessed(tmp_path):
    with pytest.raises(AffectflowError, match=r"row 2: this is not UTF-8.*encoding: cp1252"):
        read(tmp_path, PLAIN.encode("cp1252"))
    assert read(tmp_path, PLAIN.encode("cp1252"), encoding="cp1252") == EXPECTED


@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("named", ["cp1252", "iso8859-1", "gbk"])
def test_unicode_is_not_garbled_by_a_legacy_encoding(tmp_path, saved, named):
    path = put(tmp_path / "t.csv", PLAIN.encode(saved))
    for reader in (lambda: read_sheet(path, ["id"], encoding=named), lambda: read_lines(path, named)):
        with pytest.raises(AffectflowError, match=r"(?s)is Unicode text.*\n    encoding: null"):
            reader()


def test_a_row_in_utf8_among_legacy_ones_is_named(tmp_path):
    with pytest.raises(AffectflowError, match="row 4: this row is UTF-8"):
        read(tmp_path, PLAIN.encode("cp1252") + "c,très,1\n".encode(), encoding="cp1252")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("plain", "cp1252"),
        ("NÃO, irmã", "cp1252"),
        ("Очень", "cp1251"),
        ("非常好看", "gbk"),
        ("良い", "iso2022_jp"),
    ],
)
def test_text_that_is_in_the_named_encoding_is_read(tmp_path, text, encoding):
    content = f'id,text,label\na,"{text}",1\n'.encode(encoding)
    assert read(tmp_path, content, encoding=encoding) == [("a", text, 1.0)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("007,again,1", "duplicate of row 3"),
        ("#NAME?,x,1", "spreadsheet"),
        ("1.23457E+11,x,1", "spreadsheet"),
        (",x,1", "id is empty"),
        ("a,x,", "label is empty"),
        ("a,x,nan", "not a number"),
        ("a,x,1e999", "not a number"),
        ('a,x,"1,234"', "could be 1.234 or 1234"),
        ("a,well, yes,1", "more cells"),
        ('a,"never closed,1\nb,x,2', "quotation mark"),
    ],
)
def test_a_bad_row_is_named_with_its_file(tmp_path, line, message):
    with pytest.raises(AffectflowError, match=rf"t\.csv, row 4: .*{message}"):
        read(tmp_path, f"{PLAIN}{line}\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column named id, text, label"),
        ("id,text,score\na,b,1\n", "no column named label"),
        ("id,text,label\n", "has no rows"),
        ("a,sorted first,1\nid,text,label\nz,last,2\n", "row 1: this row is above the header"),
        ("a,sorted first,1,\nid,text,label,speaker\nz,last,2,Ann\n", "row 1: this row is above"),
        ("a, sorted first,1\nid,text,label\nz,last,2\n", "row 1: this row is above"),
        ("a, first, 1\nid, text, label\nz, last, 2\n", "row 1: this row is above"),
        ("a,,1,,,,\nid,text,label,b,c,d,e\nz,last,2,,,,\n", "row 1: this row is above"),
        ("id,text,label,Label\na,b,1,2\n", "two columns named 'label'"),
    ],
)
def test_a_bad_header_is_explained(tmp_path, content, message):
    with pytest.raises(AffectflowError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("first", ["", "n/a", "#DIV/0!"])
def test_a_damaged_first_row_of_a_table_with_no_header_is_not_taken_for_a_title(tmp_path, first):
    path = put(tmp_path / "t.csv", f"Scores, 2016\n{first},2.5,video,1,-1\n3,4.5,video,2,1\n")
    sheet = read_sheet(path, ["start", "end", "video_id", "segment", "score"], headless=True)
    assert [row["start"] for row in sheet.rows] == [first, "3"]


@given(
    texts=st.lists(st.text(",;\t|\"' \nab\x85é", max_size=8).map("<{}>".format), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
)
def test_any_text_that_a_csv_writer_quotes_comes_back_whole(tmp_path_factory, texts, separator):
    path = tmp_path_factory.mktemp("sheet") / "t.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    assert [row["text"] for row in read_sheet(path, ["id", "text"]).rows] == texts
