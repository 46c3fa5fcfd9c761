import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from knnlab.data import columnar
from knnlab.data.format import FileFormat
from knnlab.data.infer.profile import profile_table
from knnlab.data.read import workbook
from knnlab.data.table import read_table


@pytest.mark.parametrize("wide", [1, 1000])
def test_a_wide_frame_equals_a_plain_one(wide, monkeypatch):
    monkeypatch.setattr(columnar, "_WIDE_COLUMNS", wide)
    numbers = np.random.default_rng(0).normal(size=(7, 4))
    columns = {f"x{place}": values for place, values in enumerate(numbers)}
    columns |= {"x1": pd.Categorical(list("abab")), "x4": np.arange(4).astype("M8[us]")}
    frame = columnar.frame_of(columns, pd.Index([3, 5, 7, 9]))
    pd.testing.assert_frame_equal(frame, pd.DataFrame(columns, [3, 5, 7, 9]))


def test_padded_codes_among_missing_values_are_no_numbers(tmp_path):
    rows = (f"{code},{code.lstrip('0')},a" for code in ["00202", "NA", "00463", "01000"] * 10)
    (tmp_path / "t.csv").write_text("\n".join(["padded,bare,label", *rows]))
    kinds = profile_table(tmp_path / "t.csv", "label", FileFormat()).columns
    assert kinds == {"padded": "category", "bare": "number"}


def test_a_workbook_is_reused_only_while_it_is_unchanged(tmp_path, monkeypatch):
    loads, load = [], workbook._values
    monkeypatch.setattr(workbook, "_values", lambda *given: loads.append(1) or load(*given))
    path = tmp_path / "t.xlsx"
    for value in (1.5, 2.5):
        pd.DataFrame({"x": [value], "label": "a"}).to_excel(path, index=False)
        kinds = profile_table(path, "label", FileFormat()).columns
        assert read_table(path, kinds, FileFormat(), target="label")["x"][0] == value
    assert len(loads) == 2


def test_texts_are_converted_without_a_python_object_each():
    cells = pa.chunked_array([pa.array(np.arange(100_000)).cast(pa.string())])
    columnar.to_pandas(cells[:1])  # for any imports
    tracemalloc.start()
    values = columnar.to_pandas(cells)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values.dtype == "str"
    assert peak < 10 * len(cells)
