import numpy as np
import pandas as pd
import pytest

from knnlab.data.labels import check_labels
from knnlab.errors import UserError

RANDOM = np.random.default_rng(0)


def labels(values):
    return pd.Series([v if v is None else str(v) for v in values], dtype="category", name="y")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([None, None], "empty in every row"),
        (["a", "a", None], "one class only, 'a'"),
        (RANDOM.normal(size=12), "continuous"),
        (RANDOM.normal(size=5000).round(1), "continuous"),
        ([f"${cents / 100:.2f}" for cents in range(5000, 5300)] * 2, "continuous"),
        ([f"{cents / 100:,.2f}" for cents in range(500_000, 500_300)] * 2, "continuous"),
        (RANDOM.integers(50, 900, 400) * 1000, "continuous"),
        ([f"name {i}" for i in range(50)], "different in each"),
    ],
)
def test_refused(values, message):
    with pytest.raises(UserError, match=message):
        check_labels(labels(values))


@pytest.mark.parametrize(
    "values",
    [
        [0, 1],
        [0.5, 1.0, 1.5] * 9,
        list(range(100)) * 5,
        10**9 + RANDOM.integers(0, 108_000, 120_000) * 7919,
        ["007", "7", "None", "A+", "A-"],
    ],
)
def test_accepted_without_notes(values):
    assert check_labels(labels(values)) == []


def test_unused_categories_are_not_classes():
    with pytest.raises(UserError, match="one class"):
        check_labels(labels(["a", "a", "b"])[:2])


def test_near_twins_are_pointed_out():
    numbers, words = check_labels(labels(["Yes", "yes", "no", "1", "1.0"]))
    assert "'1' and '1.0'" in numbers
    assert "'Yes' and 'yes' differ only by case" in words


def test_a_class_spelt_like_a_missing_value_is_named():
    (note,) = check_labels(labels(["EU", "NA", "AS"] * 9))
    assert "'NA' counts as a class" in note
    assert "data.format.missing_labels" in note


def test_the_rows_of_stray_classes_are_named():
    (note,) = check_labels(labels(["Answer", *["yes", "no"] * 20]))
    assert "'Answer', in row 1 below the header. If it is a second header" in note
    (note,) = check_labels(labels([*["yes", "no"] * 100, "yse", "on"]))
    assert "in rows 201, 202 below" in note
