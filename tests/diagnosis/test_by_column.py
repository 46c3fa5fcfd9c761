import numpy as np
import pytest

from knnlab.diagnosis.scores import by_column
from knnlab.errors import UserError


def test_each_value_gets_its_own_error_and_bias_with_the_worst_first(make_rows):
    errors = np.array([1.0, -1, 1, -1, 1, -1, 4, 6, 4, 6, 4, 6, -2])
    rows = make_rows(errors, {"Shop": [*"aaaaaabbbbbb", None]}, kinds={"Shop": "identifier"})
    found = by_column(rows, "shop", "rmse", None)
    figures = [(part.name, part.rows, part.error, part.bias) for part in found.parts]
    assert figures == [("b", 6, 5, -5), ("missing", 1, 2, 2), ("a", 6, 1, 0)]
    assert found.parts[0].score == pytest.approx(26**0.5)
    assert found.parts[0].low < 5 < found.parts[0].high
    assert np.isnan(found.parts[1].low)
    cut = by_column(rows, "Shop", "rmse", 1)
    assert ([part.name for part in cut.parts], cut.values) == (["b"], 3)


def test_a_number_is_cut_into_ranges_and_a_common_value_stands_alone(make_rows):
    years = np.append(np.zeros(950), np.arange(1950, 2000))
    parts = by_column(make_rows(years > 0, {"year": years}), "year", "accuracy", 30).parts
    assert [(part.rows, part.error) for part in parts] == [(950, 0), (50, 1)]
    assert parts[0].name == "0"


def test_the_word_missing_is_told_from_an_empty_cell(make_rows):
    rows = make_rows([True, False], {"job": ["missing", None]})
    assert [p.name for p in by_column(rows, "job", "", 30).parts] == ["“missing”", "missing"]


def test_repeats_widen_an_interval_and_one_subjects_rows_do_not(make_rows):
    errors, cells = np.arange(200) < 60, {"site": ["a"] * 200}

    def width(**related):
        (part,) = by_column(make_rows(errors, cells, **related), "site", "accuracy", 30).parts
        return part.high - part.low

    assert width(groups=np.arange(200) // 10) > 2.5 * width()
    assert width(groups=np.zeros(200, int), has_subjects=True) == pytest.approx(width(), rel=0.02)
    assert np.isnan(width(groups=np.zeros(200, int)))


def test_the_label_can_be_named_and_a_text_or_an_unknown_column_cannot(make_rows):
    rows = make_rows([True, False, False], {"note": list("abc")}, kinds={"note": "text"})
    parts = by_column(rows, "label", "accuracy", 30).parts
    assert [(part.name, part.error) for part in parts] == [("yes", 1), ("no", 0)]
    with pytest.raises(UserError, match="'note' is a text column"):
        by_column(rows, "note", "accuracy", 30)
    with pytest.raises(UserError, match="Did you mean 'note'"):
        by_column(rows, "notes", "accuracy", 30)


def test_confusions_come_commonest_first(make_rows):
    rows = make_rows([True] * 4 + [False] * 6, {"x": np.zeros(10)})
    rows.answers.top[[0, 4]] = 1
    assert rows.confusions().to_numpy().tolist() == [
        ["yes", "no", 3, 0.75],
        ["no", "yes", 1, 1 / 6],
    ]
