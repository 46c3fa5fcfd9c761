import io
import zipfile
from datetime import timedelta

import openpyxl
import pytest

from knnlab.data.format import FileFormat
from knnlab.data.infer.profile import profile_table
from knnlab.data.table import read_table
from knnlab.errors import UserError

FORMULA = "<f>1+1</f><v />"


@pytest.fixture
def read(tmp_path):
    """Read columns x and y of a second sheet that starts at B2, after edits to the XML."""

    def run(rows, edits=(), kind="number", merge=None, **settings):
        book, buffer = openpyxl.Workbook(), io.BytesIO()
        book.active.append(["Notes", "=2+2"])
        sheet = book.create_sheet("Data")
        for row in [[], ["x", "y"], *rows]:
            sheet.append([None, *row])
        if merge:
            sheet.merge_cells(merge)
        book.save(buffer)
        with zipfile.ZipFile(buffer) as old, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as new:
            parts = {name: old.read(name).decode() for name in old.namelist()}
            for before, after in edits:
                assert any(before in xml for xml in parts.values())
                parts = {name: xml.replace(before, after) for name, xml in parts.items()}
            for name, xml in parts.items():
                new.writestr(name, xml)
        table = read_table(tmp_path / "t.xlsx", {"x": kind}, FileFormat(**settings), target="y")
        return table.astype(object).where(table.notna(), None).to_numpy().tolist()

    return run


def test_error_cells_are_missing_or_refused_but_never_a_class(read):
    assert read([["#N/A", "a"], [2, "#N/A"]]) == [[None, "a"], [2, None]]
    with pytest.raises(UserError, match=r"row 4, column 'y'.*#REF!.*data.format.missing"):
        read([[1, "a"], [2, "#REF!"]])
    assert read([[1, "a"], [2, "#REF!"]], missing=["#ref!"]) == [[1, "a"], [2, None]]


@pytest.mark.parametrize("stored", [FORMULA, "<f>1+1</f>", "<f>1+1</f><v>0</v>"])
def test_formula_without_a_result_is_refused(read, stored):
    with pytest.raises(UserError, match="row 4, column 'x' is a formula that was never calc"):
        read([[1, "a"], ["=1+1", "b"]], [(FORMULA, stored)])


def test_calculated_formulas_give_their_result(read):
    rows, saved = [[1, "a"], ["=1+1", "b"]], (' fullCalcOnLoad="1"', "")
    assert read(rows, [(FORMULA, "<f>1+1</f><v>2</v>")])[1] == [2, "b"]
    assert read(rows, [(FORMULA, "<f>1-1</f><v>0</v>"), saved])[1] == [0, "b"]
    assert read(rows, [(f">{FORMULA}", ' t="str"><f>""</f><v></v>')])[1] == [None, "b"]


def test_cells_read_like_the_csv_export(read):
    rows = [[True, "a_x000D_\nb"], [False, "c_x000D_"]]
    assert read(rows, kind="category") == [["TRUE", "a\r\nb"], ["FALSE", "c"]]


def test_durations_are_seconds(read):
    assert read([[timedelta(hours=26, seconds=1.5), "a"]]) == [[93601.5, "a"]]


def test_merged_cell_fills_its_rows(read):
    assert read([[1, "a"], [2], [3]], merge="C3:C4") == [[1, "a"], [2, "a"], [3, None]]


def test_empty_fill_and_strict_ooxml(read):
    usual, strict = "http://schemas.openxmlformats.org", "http://purl.oclc.org/ooxml"
    edits = [
        ("<fill><patternFill /></fill>", "<fill/>"),
        (f"{usual}/spreadsheetml/2006/main", f"{strict}/spreadsheetml/main"),
        (f"{usual}/officeDocument/2006/relationships", f"{strict}/officeDocument/relationships"),
    ]
    assert read([[1, "a"]], edits) == [[1, "a"]]


def test_stray_cell_far_away_is_refused(read):
    with pytest.raises(UserError, match="far from the table"):
        read([[1, "a"], [2]], [('r="B4"', 'r="XFD1048576"')])


@pytest.mark.parametrize("hours", [[0, 7.5, 24, 30.25, 1_500], [24, 26.5, 48, 75]])
def test_hours_past_24_are_durations(hours, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["x", "y"])
    for row, value in enumerate(hours, 2):
        book.active.append([value / 24, "a"])
        book.active.cell(row, 1).number_format = "h:mm"
    book.save(tmp_path / "t.xlsx")
    found = profile_table(tmp_path / "t.xlsx", "y", FileFormat())
    table = read_table(tmp_path / "t.xlsx", found.columns, found.file_format)
    assert (table["x"] / 3_600).tolist() == hours
