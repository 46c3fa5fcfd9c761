"""Numbers and dates: one reading for a whole column, or a refusal."""

import pandas as pd
import pytest

from knnlab.data.format import FileFormat
from knnlab.data.read import delimited
from knnlab.data.table import read_table
from knnlab.errors import UserError


@pytest.fixture(params=[1, 1000], ids=["line by line", "whole"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", request.param)

    def read_column(kind, cells, other="", separator="\t", **settings):
        path = tmp_path / "table.txt"
        path.write_text(f"a{separator}b\n" + "".join(f"{c}{separator}{other}\n" for c in cells))
        file_format = FileFormat(separator=separator, **settings)
        return read_table(path, {"a": kind, "b": kind}, file_format)["a"].tolist()

    return read_column


@pytest.mark.parametrize(
    ("cells", "context", "expected"),
    [
        (["1,234", "7", "0,5"], {}, [1.234, 7, 0.5]),
        (["1,234", "7", "0.5"], {}, [1234, 7, 0.5]),
        (["1.234", "7", "1.234.567"], {}, [1234, 7, 1234567]),
        (["1.234", "7"], {}, [1.234, 7]),
        (["1.234"], {"other": "0,5"}, [1234]),
        (["1,234"], {"other": "0.5"}, [1234]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1\u00a0234,5", "−2", "3 €", "1,5E3"], {}, [1234.5, -2, 3, 1500]),
        (["1'234.5", "+.5", "-$2"], {}, [1234.5, 0.5, -2]),
        (["0", "7.1%", "0"], {}, [0, 0.071, 0]),
    ],
)
def test_numbers(read, cells, context, expected):
    assert read("number", cells, **context) == expected


@pytest.mark.parametrize(
    ("cells", "context", "message"),
    [
        (["7", "1,234"], {}, r"line 3, column 'a': '1,234'.*data.format.decimal"),
        (["1.234"], {"separator": ";"}, r"line 2.*data.format.decimal"),
        (["1.5", "2.5", "3,5"], {}, r"line 4.*decimal mark '\.'"),
        (["1.5"], {"decimal": ","}, r"line 2.*decimal mark ','"),
        (["1", "1 2"], {}, r"line 3.*data.format.missing"),
        (["12%", "0", "14"], {}, "line 4, column 'a': '14' has no % sign"),
        (["14", "NA", "12%"], {}, "line 4, column 'a': '12%' has a % sign"),
        (["$1", "2", "€3"], {}, r"line 4.*another currency than the \$"),
        (["NaN"], {"missing": ()}, "not a finite number"),
    ],
)
def test_doubtful_numbers_are_refused(read, cells, context, message):
    with pytest.raises(UserError, match=message):
        read("number", cells, **context)


def test_a_number_can_be_listed_as_a_gap(read):
    first, second = read("number", ["-999", "5%"], missing=(-999,))
    assert pd.isna(first) and second == 0.05


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "2024.01.31", "20240131", "2024年1月31日", "2024-Jan-31"),
        *("31/01/2024", "1/31/2024", "31.01.24", "31-01-2024", "1/31/24 12:00 AM"),
        *("31 Jan 2024", "31-JAN-24", "January 31st, 2024", "Wed, 31 Jan 2024 00:00:00 GMT"),
        *("2024-01-31T02:00:00+02:00", "2024-01-31T00:00:00.000000001Z", "2024-01-30 19:00 -0500"),
    ],
)
def test_date_spellings(read, cell):
    assert read("time", [cell]) == [pd.Timestamp("2024-01-31")]


@pytest.mark.parametrize(
    ("cells", "context", "first"),
    [
        (["03/04/2020", "25/04/2020"], {}, "2020-04-03"),
        (["03/04/2020", "04/25/2020"], {}, "2020-03-04"),
        (["03/04/2020"], {"other": "25/04/2020"}, "2020-04-03"),
        (["03/04/2020 13:30"], {"date_format": "%m/%d/%Y"}, "2020-03-04 13:30"),
        (["20-03-04"], {"date_format": "%y-%m-%d"}, "2020-03-04"),
        (["20/04/21", "20/04/22", "28/04/22"], {}, "2021-04-20"),
        (["04/04/70"], {}, "1970-04-04"),
    ],
)
def test_order_of_day_and_month(read, cells, context, first):
    assert read("time", cells, **context)[0] == pd.Timestamp(first)


@pytest.mark.parametrize(
    "cell", ["03/04/2020", "2020-02-30", "2020/13/04", "20-03-04", "May", "10:30", "45322", "today"]
)
def test_doubtful_dates_are_refused(read, cell):
    with pytest.raises(UserError, match=rf"line 3, column 'a': '{cell}'.*data.format.date_format"):
        read("time", ["2020-01-01", cell])


def test_dates_that_fit_better_with_the_year_first_are_refused(read):
    cells = ["20/04/25", "20/04/25", "20/04/26", "20/05/01"]
    with pytest.raises(UserError, match="line 2, column 'a': '20/04/25' could have the year first"):
        read("time", cells)
    assert read("time", cells, date_format="%y/%m/%d")[-1] == pd.Timestamp("2020-05-01")


def test_a_column_that_was_read_ahead_is_checked_for_the_year_first_too(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("a,b\n03/04/2020,20/04/25\n03/04/2020,20/05/01\n")
    with pytest.raises(UserError, match="column 'b': '20/04/25' could have the year first"):
        read_table(path, {"a": "time", "b": "time"}, FileFormat())


@pytest.mark.parametrize("clock", ["", " 1:00 PM"])
def test_dates_in_both_orders_are_refused(read, clock):
    with pytest.raises(UserError, match="line 4"):
        read("time", ["25/04/2020", "26/04/2020", f"04/27/2020{clock}"])
