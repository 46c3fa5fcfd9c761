from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from knnlab.config.identity import file_hash
from knnlab.data.format import FileFormat
from knnlab.data.infer.profile import profile_table
from knnlab.data.read import parquet
from knnlab.data.table import parse_frame, read_table
from knnlab.errors import UserError


def read(path, **columns):
    table = read_table(path, columns, FileFormat())
    return table.astype(object).where(table.notna(), None).to_dict("list")


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_durations_are_seconds_in_any_unit(unit, tmp_path):
    frame = pd.DataFrame({"wait": pd.to_timedelta(["26:00:01", None]).as_unit(unit)})
    frame.to_parquet(tmp_path / "t")
    assert read(tmp_path / "t", wait="number") == {"wait": [93601, None]}
    assert parse_frame(frame, {"wait": "number"}, FileFormat())["wait"][0] == 93601


def test_named_range_index_is_a_column(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_CHUNK_CELLS", 2)
    pd.DataFrame({"x": [1, 2, 3]}, pd.RangeIndex(10, 16, 2, name="id")).to_parquet(tmp_path / "t")
    assert read(tmp_path / "t", id="identifier") == {"id": ["10", "12", "14"]}


def test_int96_dates_reach_the_year_9999(tmp_path):
    table = pa.table({"until": [datetime(9999, 12, 31)]})
    pq.write_table(table, tmp_path / "t", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(tmp_path / "t", until="time") == table.to_pydict()


def test_partitioned_folder_is_one_table(tmp_path):
    rows = {"x": [1.5, 2, 3], "shop": ["007", None, "a/b c"]}
    pd.DataFrame(rows).to_parquet(tmp_path, partition_cols=["shop"])
    before = file_hash(tmp_path)
    for name in ("_SUCCESS", ".part.crc", "README.md"):
        (tmp_path / name).write_text("x")
    assert read(tmp_path, x="number", shop="category") == rows
    assert file_hash(tmp_path) == before
    (tmp_path / "shop=007").rename(tmp_path / "shop=008")
    assert file_hash(tmp_path) != before


def test_parts_may_differ_in_types_but_not_in_columns(tmp_path):
    for name, x in {"a": [None], "b": [1], "c": [2.5]}.items():
        pq.write_table(pa.table({"x": x, "y": [name]}), tmp_path / name)
    assert profile_table(tmp_path, "y", FileFormat()).columns == {"x": "number"}
    assert read(tmp_path, x="number") == {"x": [None, 1, 2.5]}
    pq.write_table(pa.table({"x": [1]}), tmp_path / "d")
    with pytest.raises(UserError, match="has the column 'y'"):
        read(tmp_path, x="number")


@pytest.mark.parametrize(
    ("name", "message"),
    [(".hidden", "without Parquet"), ("a.csv", "only Parquet"), ("_delta_log", "Delta table")],
)
def test_other_folders_are_refused(name, message, tmp_path):
    (tmp_path / name).write_text("x\n1\n")
    with pytest.raises(UserError, match=message):
        read(tmp_path, x="number")


@pytest.mark.parametrize("step", ["Y", "Q-MAR", "M", "W", "D", "h"])
def test_periods_are_their_first_moments(step, tmp_path):
    periods = pd.period_range("2020-05-04", periods=3, freq=step).insert(3, pd.NaT)
    pd.DataFrame({"when": periods, "y": "a"}).to_parquet(tmp_path / "t")
    assert profile_table(tmp_path / "t", "y", FileFormat()).columns == {"when": "time"}
    assert read(tmp_path / "t", when="time") == {"when": [*periods[:3].start_time, None]}
