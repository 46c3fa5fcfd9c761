"""Every way of saving one table must read alike."""

import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from knnlab.data.format import FileFormat
from knnlab.data.read import delimited
from knnlab.data.read import text as text_files
from knnlab.data.table import iter_table, parse_frame, read_table
from knnlab.errors import UserError

COLUMNS = {"id": "identifier", "net pay": "number", "day": "time", "city": "category"}
CLEAN = (
    "id,net pay,day,city,label\n"
    "01,1234.5,2020-03-04,Zürich,007\n"
    "02,,2020-03-25,New York,NA\n"
    "03,0.125,,,12345678901234567890\n"
    "04,7,2021-01-02,None,\n"
)
EXPECTED = pd.DataFrame(
    {
        "id": pd.array(["01", "02", "03", "04"], dtype="str"),
        "net pay": [1234.5, np.nan, 0.125, 7],
        "day": pd.to_datetime(["2020-03-04", "2020-03-25", None, "2021-01-02"]).as_unit("us"),
        "city": pd.Categorical(["Zürich", "New York", None, "None"]),
        "label": pd.Categorical(["007", "NA", "12345678901234567890", None]),
    }
)
LINES = CLEAN.splitlines()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def each_line(change):
    return "".join(change(line) + "\n" for line in LINES)


def quoted(line, separator):
    return separator.join(f'"{cell}"' for cell in line.split(","))


ROWS = [list(EXPECTED), *EXPECTED.astype(object).where(EXPECTED.notna(), None).to_numpy().tolist()]
JSON_LINES = """\
{"id": "01", "net pay": 1234.5, "day": "2020-03-04", "label": "007", "city": "Z\\u00fcrich"}
{"label": "NA", "id": "02", "net pay": null, "day": "2020-03-25", "city": "New York"}

{"id": "03", "net pay": "0.125", "label": 12345678901234567890}
{"id": "04", "net pay": 7, "day": "2021-01-02", "city": "None", "tags": [1, {"a": 2}]}
"""
ARFF = (
    "% a note, with commas\n" * 100
    + """\
@RELATION\tpay by city
@attribute id string
@attribute\t'net pay'\tinteger [0, 9999]
@ATTRIBUTE day DATE "yyyy-MM-dd"
@attribute "city" {Zürich, 'New York', None} % where
@attribute label string
@data
01,1234.5,"2020-03-04",Zürich,007
% a note
02, ?, 2020-03-25, 'New York', NA
03,0.125,?,?,12345678901234567890
{0 04, 1 7, 2 2021-01-02, 3 None, 4 ?}
"""
)
SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1234,", "1.234,"),
    "thousands and currency": CLEAN.replace("1234.5", '"$1,234.50"'),
    "spelt gaps": CLEAN.replace("02,,", "02,n/a,").replace("125,,", "125,NULL,"),
    "aligned": each_line(lambda line: "  " + quoted(line, "   ")),
    "quoted after a space": each_line(lambda line: quoted(line, ", ")),
    "spaces around cells": CLEAN.replace(",", " , "),
    "trailing separator": each_line(lambda line: line + ","),
    "trailing separator on rows": each_line(lambda line: line + ",").replace("label,", "label"),
    "reordered and extra": each_line(lambda line: ",".join(["x", *line.split(",")[::-1]])),
    "header case": CLEAN.replace("id,net pay", " ID ,Net  Pay"),
    "index column": "".join(f"{i or ''},{line}\n" for i, line in enumerate(LINES)),
    "blank rows": "\n" + CLEAN.replace("\n02", "\n\n  \n,,,,\n02") + ",,,,\n\n",
    "title": "Pay by city, 2021\nExported,2021-02-01\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "day first": CLEAN.replace("2020-03-04", "04/03/2020").replace("2020-03-25", "25/03/2020"),
    "accent apart": CLEAN.replace("ü", "u\u0308"),
    "bom": CLEAN.encode("utf-8-sig"),
    "joined files with boms": CLEAN.replace("\n03", "\n\ufeff03").encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "header repeated": CLEAN.replace("\n03", f"\n\ufeff{LINES[0]}\n03") + LINES[0],
    "r row names": "".join(
        (f'"{i}" ' if i else "") + quoted(line, " ") + "\n" for i, line in enumerate(LINES)
    ),
    "json lines": JSON_LINES,
    "json array": "[" + ",".join(filter(str.strip, JSON_LINES.splitlines())) + "]",
    "json lines in gzip": gzip.compress(JSON_LINES.encode()),
    "arff": ARFF,
    "xlsx with its header repeated": workbook(a=[*ROWS[:3], ROWS[0], *ROWS[3:]]),
    "gzip": gzip.compress(CLEAN.encode()),
    "macos zip": zipped({"t/": "", "t/a.csv": CLEAN, "__MACOSX/t/._a.csv": "x", ".DS_Store": "x"}),
    "kaggle zip": zipped({"train.csv.zip": zipped({"train.csv": CLEAN}), "test.csv.zip": "x"}),
    "parquet": EXPECTED.to_parquet(),
    "xlsx": workbook(notes=[["Read me"]], pay=[["Pay by city"], [], *ROWS[:2], [], *ROWS[2:]]),
}
REFUSED = {
    "empty": ("", "is empty"),
    "header only": (LINES[0], "no data rows"),
    "no header": ("\n".join(LINES[1:]), "no header row.*data.format.names"),
    "short row": (CLEAN + "05,1\n", "line 6 has 2 cell"),
    "long row": (CLEAN.replace("0.125", "0,125"), "line 4 has 6 cell"),
    "bad cell": (
        "Title\n\n" + CLEAN.replace("0.125", "ca. 3"),
        "line 6, column 'net pay': 'ca. 3'",
    ),
    "infinity": (CLEAN.replace("0.125", "inf"), "line 4.*'inf' is not a finite number"),
    "overflow": (CLEAN.replace("0.125", "1e999"), "line 4.*too large"),
    "open quote": (CLEAN.replace(",NA", ',"NA'), "line 3 opens a quotation mark"),
    "stray quotes": (CLEAN.replace(",NA", ',"NA').replace(",123456", ',"1'), "line 3 has a stray"),
    "duplicate": (each_line(lambda line: f"{line},{line[:2]}"), "more than one column named 'id'"),
    "misspelt": (CLEAN.replace("city", "citty"), "no column 'city'.*Did you mean 'citty'"),
    "totals": (CLEAN + "Total,1241.625,,,\n", "line 6 is a row of totals"),
    "cut zip": (zipped({"a.csv": CLEAN})[:-30], "truncated"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-12], "truncated"),
    "cut parquet": (EXPECTED.to_parquet()[:-20], "truncated"),
    "cut xlsx": (SAME["xlsx"][:-50], "truncated"),
    "two files": (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "data.format.member"),
    "two sheets": (workbook(a=ROWS, b=ROWS), "data.format.sheet"),
    "formula error": (workbook(a=[*ROWS, ["05", "#DIV/0!"]]), "row 6.*#DIV/0!"),
    "utf-16 without bom": (CLEAN.encode("utf-16-le"), "line 1 .*data.format.encoding.*utf-16-le"),
    "cut utf-16": (CLEAN.encode("utf-16")[:-1], "line 5 is not utf-16"),
    "heading missing": (f"{LINES[0]}\n1.5,1,2,,a,b\n2.5,2,3,,a,b\n", "line 2 has 6 cell"),
    "cut json": (JSON_LINES[:-9], "line 5 is not one whole JSON object"),
    "json comment": ("// exported\n" + JSON_LINES, "line 1 is not one whole JSON"),
    "cut json array": ('[\n{"id": 1},\n{"id"', "not valid JSON .*line 3"),
    "mixed json array": ('[{"id": 1}, 2]', "record 2 is not a JSON object"),
    "json half character": (JSON_LINES.replace("New", "\\ud83d"), "line 2 is not"),
    "json bad cell": (JSON_LINES.replace('"0.125"', "true"), "line 4, column 'net pay'"),
    "arff short row": (ARFF + "05,1\n", "line 113 is not valid ARFF"),
    "arff bad cell": (ARFF.replace("0.125", "x"), "line 111, column 'net pay'"),
    "xls": (b"\xd0\xcf\x11\xe0\xa1\xb1", "Save it as xlsx"),
    "picture": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not .* text"),
    "wide": (",".join(f"c{i}" for i in range(25_001)), "25,001 columns"),
    "long cell": (CLEAN.replace("None", "x" * 100_001), "line 5 has a cell longer"),
    "long line": ("x" * 5_000_001, "line longer"),
}


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(params=["whole", "line by line"])
def any_block_size(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1)


def read(path, **settings):
    return read_table(path, COLUMNS, FileFormat(**settings), target="label")


@pytest.mark.parametrize("name", SAME)
def test_ordinary_files_read_like_the_clean_one(name, save, any_block_size):
    assert_frame_equal(read(save(SAME[name])), EXPECTED)


@pytest.mark.parametrize("name", REFUSED)
def test_unreadable_files_are_refused_with_their_cause(name, save):
    content, message = REFUSED[name]
    with pytest.raises(UserError, match=message):
        read(save(content))


@pytest.mark.parametrize(
    ("name", "setting"), [("two files", {"member": "b.csv"}), ("two sheets", {"sheet": "b"})]
)
def test_the_named_setting_settles_it(name, setting, save):
    assert_frame_equal(read(save(REFUSED[name][0]), **setting), EXPECTED)


@pytest.mark.parametrize("block", [1, 25])
def test_totals_are_told_from_a_value_by_the_whole_column(block, save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    with pytest.raises(UserError, match="line 6 is a row of totals"):
        read(save(REFUSED["totals"][0]))
    path = save("id,label\ntotal,a\n" + "part,b\n" * 6 + "total,a\n")
    assert len(read_table(path, {"id": "category"}, FileFormat())) == 8


def test_header_row_skips_an_earlier_table(save):
    path = save(f"{LINES[0]}\n{LINES[1]}\n\n{CLEAN}")
    assert_frame_equal(read(path, header_row=4), EXPECTED)


def test_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"gone.csv does not exist.*data.path"):
        read(tmp_path / "gone.csv")


def test_rows_to_predict_are_not_taken_from_an_archives_training_file(save):
    with pytest.raises(UserError, match=r"data\.format\.member"):
        read_table(save(SAME["kaggle zip"]), COLUMNS, FileFormat())


def test_archive_that_unpacks_far_beyond_its_size_is_refused(save):
    with pytest.raises(UserError, match="unpacks to more than 100 MB"):
        read(save(zipped({"a.csv": b"\n" * 100_000_001})))


@pytest.mark.parametrize(
    ("encoding", "label"),
    [("gbk", "男"), ("cp1252", "café"), ("cp1254", "sağlıklı"), ("euc-kr", "양성")],
)
def test_other_encodings_need_the_setting(encoding, label, save, any_block_size, monkeypatch):
    monkeypatch.setattr(text_files, "_HEAD_CHARACTERS", 12)
    text, named = f"x,label\n1,a\n2,b\n3,a\n4,{label}\n", FileFormat(encoding=encoding)
    with pytest.raises(UserError, match=r"line 5 is not utf-8.*data.format.encoding.*cp1252"):
        read_table(save(text.encode(encoding)), {}, FileFormat(), target="label")
    for written in (encoding, "utf-8", "utf-8-sig", "utf-16"):
        assert (
            read_table(save(text.encode(written)), {}, named, target="label")["label"][3] == label
        )


@pytest.mark.parametrize(
    ("encoding", "label"), [("gbk", "女"), ("gbk", "小"), ("gb18030", "女"), ("cp1251", "Ні")]
)
def test_text_that_is_utf8_by_accident_keeps_its_encoding(encoding, label, save):
    path = save(f"x,label\n1,{label}\n".encode(encoding))
    assert label not in path.read_bytes().decode()
    assert read_table(path, {}, FileFormat(encoding=encoding), target="label")["label"][0] == label


def test_a_spreadsheets_missing_value_is_no_label(save):
    path = save("x,label\n1,#N/A\n2,NA\n3,#REF!\n4,#1\n")

    def classes(**settings):
        return set(read_table(path, {}, FileFormat(**settings), target="label")["label"].dropna())

    assert classes() == {"NA", "#REF!", "#1"}
    assert classes(missing=("#REF!", "NA")) == {"#N/A", "NA", "#1"}


def test_a_value_that_equals_its_heading_is_data(save):
    assert len(read_table(save("spam\nham\nspam\n"), {"spam": "category"}, FileFormat())) == 2
    path = save("0,1\n0,1\n1,0\n")
    assert len(read_table(path, {"0": "number"}, FileFormat(header_row=1), target="1")) == 2


def test_sparse_arff_omits_zeros_and_first_levels(save):
    path = save("@relation r\n@attribute x real\n@attribute y {no,yes}\n@data\n{0 2}\n{1 yes}\n")
    table = read_table(path, {"x": "number"}, FileFormat(), target="y")
    assert table.to_dict("list") == {"x": [2, 0], "y": ["no", "yes"]}


def test_line_numbers_count_breaks_inside_cells(save, any_block_size):
    text = CLEAN.replace("New York", '"New\n\nYork"')
    assert read(save(text))["city"][1] == "New\n\nYork"
    with pytest.raises(UserError, match="line 6, column 'net pay'"):
        read(save(text.replace("0.125", "x")))


@pytest.mark.parametrize(
    "text",
    [
        "10\tNA\ta\n20\t2.5\tb\n",
        "10  NA a\n20 2.5   b\n",
        "My people\n\n10\t\ta\n20\t2.5\tb\n",
        "kind,Games,Miles\na,,10\nb,2.5,20\n",
    ],
)
def test_names_stand_in_for_a_missing_header(text, save):
    named = FileFormat(names=("miles", "games", "kind"))
    table = read_table(save(text), {"miles": "number", "games": "number"}, named, target="kind")
    assert table.fillna({"games": -1}).to_numpy().tolist() == [[10, -1, "a"], [20, 2.5, "b"]]


@pytest.mark.parametrize("text", ["1.6\n1.75\n", "Body height\n1,6\n1,75\n"])
def test_single_column_without_its_label(text, save):
    named, columns = FileFormat(names=("body height", "size")), {"body height": "number"}
    table = read_table(save(text), columns, named, target="size", optional=["size"])
    assert table.to_dict("list") == {"body height": [1.6, 1.75]}
    with pytest.raises(UserError, match="no column 'size'"):
        read_table(save(text.replace(",", ".")), columns, named, target="size")


@pytest.mark.parametrize("first", ["10\tx\ta", "x\t1\ta", "10\t1"])
def test_faulty_first_row_is_not_skipped_as_a_title(first, save):
    path, named = save(f"{first}\n20\t2\tb\n30\t3\ta\n"), FileFormat(names=("m", "g", "kind"))
    with pytest.raises(UserError, match="line 1"):
        read_table(path, {"m": "number", "g": "number"}, named, target="kind")


@pytest.mark.parametrize("heading", ["x", "2020"])
def test_label_that_spells_its_columns_name_is_not_the_header(heading, save):
    path = save(f",{heading},spam\n0,1,ham\n1,2,spam\n2,3,ham\n")
    assert list(read_table(path, {}, FileFormat(), target="spam")["spam"]) == ["ham", "spam", "ham"]


def test_typed_files_spell_whole_labels_like_a_csv(save):
    frame = pd.DataFrame({"x": np.float32([0.1, 2, 3]), "label": [1.0, 8523065625.0, np.nan]})
    for content in (
        frame.to_parquet(),
        workbook(a=[["x", "label"], [0.1, 1.0], [2, 8523065625.0]]),
    ):
        table = read_table(save(content), {"x": "number"}, FileFormat(), target="label")
        assert table[:2].to_numpy().tolist() == [[0.1, "1"], [2, "8523065625"]]


def test_numbers_stored_as_text_in_typed_files_follow_their_decimal_mark(save):
    rows = [["pay", "count", "share"], ["1.234,5", "2.016", 2.016], ["7,5", "950", 1.125]]
    for content in (workbook(a=rows), pd.DataFrame(rows[1:], columns=rows[0]).to_parquet()):
        table = read_table(save(content), dict.fromkeys(rows[0], "number"), FileFormat())
        assert table.to_numpy().tolist() == [[1234.5, 2016, 2.016], [7.5, 950, 1.125]]


def test_too_many_categories_are_refused_but_not_too_many_labels(save):
    path = save("x,code\n" + "".join(f"1,c{i}\n" for i in range(10_001)))
    assert read_table(path, {}, FileFormat(), target="code")["code"].nunique() == 10_001
    with pytest.raises(UserError, match="more than 10,000 categories"):
        read_table(path, {"code": "category"}, FileFormat())


def test_window_is_open_and_keeps_positions(save, any_block_size):
    path = save("x,y,label\n1,5,a\n\n2,5,b\n,5,c\n2.5,9,d\n2.9,5,e\n3,5,f\n")
    asked = (path, {"x": "number"}, FileFormat())
    window = {"X": (1, 3), "y": (0, 9)}
    table = read_table(*asked, target="label", window=window)
    assert table.to_dict() == {"x": {1: 2, 4: 2.9}, "label": {1: "b", 4: "e"}}
    assert list(table["label"].cat.categories) == ["b", "e"]
    with pytest.raises(UserError, match=r"x from 1 to 3.*data.window"):
        read_table(*asked, window={"x": (7, 8)})


def test_frames_add_up_to_the_table(save, any_block_size):
    numbers = {"net pay": "number"}
    frames = iter_table(save(CLEAN), numbers, FileFormat())
    assert_frame_equal(pd.concat(frames), EXPECTED[list(numbers)])


def parse_row(values, columns, file_format):
    return parse_frame(pd.DataFrame([values], dtype=object), columns, file_format)


def test_rows_in_memory_read_like_the_file():
    german = FileFormat(decimal=",", date_format="%d.%m.%Y")
    expected = EXPECTED[list(COLUMNS)]
    as_text = pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False)
    for frame in (EXPECTED, EXPECTED.astype(object), as_text):
        assert_frame_equal(parse_frame(frame, COLUMNS, german), expected)
    row = {"ID": "01", "Net Pay": "1.234,5", "day": "04.03.2020", "city": " Zürich", "more": 1}
    assert parse_row(row, COLUMNS, german).iloc[0].tolist() == expected.iloc[0].tolist()
    assert parse_row(dict.fromkeys(COLUMNS), COLUMNS, german).isna().all(axis=None)
    assert parse_frame(as_text[:0], COLUMNS, german).shape == (0, 4)
    with pytest.raises(UserError, match="not valid text"):
        parse_row({**row, "city": "Z\udcfcrich"}, COLUMNS, german)
    with pytest.raises(UserError, match="no column 'day'"):
        parse_row({"id": 1, "net pay": 2, "city": 3}, COLUMNS, german)


CELLS = st.text('ab é,;"\n0', max_size=6).map(lambda text: f"<{text}>")
FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(st.tuples(FLOATS, CELLS), min_size=1), st.sampled_from(",;\t"), st.integers(1, 99))
def test_what_pandas_writes_comes_back_exactly(tmp_path_factory, rows, separator, block):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    frame = pd.DataFrame(rows, columns=["x", "text"])
    frame.to_csv(path, sep=separator, index=False)
    columns, known = (
        {"x": "number", "text": "identifier"},
        FileFormat(separator=separator, decimal="."),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", block)
        assert_frame_equal(read_table(path, columns, known), frame, check_exact=True)


def test_real_files(reference_data):
    path = reference_data / "checkins-window.csv"
    numbers = dict.fromkeys(["x", "y", "accuracy", "time"], "number")
    table = read_table(path, numbers, FileFormat(), target="place_id")
    oracle = pd.read_csv(path)
    assert (table.astype(float) == oracle[list(table)]).all(axis=None)
    named = FileFormat(names=("miles", "games", "ice", "liking"))
    dating = read_table(reference_data / "datingTestSet2.txt", {}, named, target="liking")
    assert dating["liking"].value_counts().to_dict() == {"1": 342, "2": 331, "3": 327}


def test_a_file_in_two_encodings_is_refused(save):
    content = ("x,label\n" + "1,良性\n2,恶性\n" * 20).encode() + "3,良性\n".encode("gbk")
    with pytest.raises(UserError, match=r"line 42 .*data\.format\.encoding"):
        read_table(save(content), {}, FileFormat(), target="label")


def test_a_json_array_may_be_one_line_of_any_length(tmp_path, monkeypatch):
    monkeypatch.setattr("knnlab.data.read.text.MAX_LINE_CHARACTERS", 100)
    monkeypatch.setattr("knnlab.data.read.text._HEAD_CHARACTERS", 100)
    pd.DataFrame({"x": range(500)}).to_json(tmp_path / "t", orient="records")
    assert read_table(tmp_path / "t", {"x": "number"}, FileFormat())["x"].tolist() == [*range(500)]
    monkeypatch.setattr("knnlab.data.read.json_records.MAX_JSON_ARRAY_CHARACTERS", 1_000)
    with pytest.raises(UserError, match="JSON lines, CSV or Parquet"):
        read_table(tmp_path / "t", {"x": "number"}, FileFormat())


def test_every_missing_column_is_named(tmp_path):
    (file := tmp_path / "t.csv").write_text("a,z\n1,2\n")
    with pytest.raises(UserError, match=r"no column 'b'.* also lacks 'c', 'd'\.$"):
        read_table(file, dict.fromkeys("abcd", "number"), FileFormat())
