from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from knnlab.report.data_plots import CLOSE_UP_ROWS, PAIR_ROWS, plot_map, plot_pairs


def points_by_class(figure, axes):
    """Read the points off a panel as a person would, by matching colours to the legend."""
    (legend,) = figure.legends
    entries = zip(legend.legend_handles, legend.texts, strict=True)
    names = {dot.get_color(): text.get_text() for dot, text in entries}
    points = defaultdict(list)
    for line in axes.lines:
        for x, y in line.get_xydata():
            points[names[line.get_color()]].append((x, y))
    return {name: sorted(found) for name, found in points.items()}


def test_every_pair_has_a_panel_with_each_row_in_its_class_colour(tmp_path, drawn):
    features = pd.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6], "c": [7, 8, 9]}, index=[9, 5, 7])
    plot_pairs(features, pd.Series(["yes", "no", "maybe"]), tmp_path / "pairs.png", title="")
    assert [points_by_class(drawn[0], axes) for axes in drawn[0].axes] == [
        {"yes": [(1, 4)], "no": [(2, 5)], "maybe": [(3, 6)]},
        {"yes": [(1, 7)], "no": [(2, 8)], "maybe": [(3, 9)]},
        {"yes": [(4, 7)], "no": [(5, 8)], "maybe": [(6, 9)]},
    ]


def test_a_wide_table_shows_its_telling_columns(tmp_path, drawn):
    labels = pd.Series(np.arange(200) % 2)
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 300))).add_prefix("c")
    features["c250"] += labels
    plot_pairs(features, labels, tmp_path / "pairs.png", title="")
    assert "c250" in {name for a in drawn[0].axes for name in (a.get_xlabel(), a.get_ylabel())}
    assert "5 of 300 columns" in drawn[0].get_supxlabel()


def test_sampling_keeps_a_rare_class_in_sight(tmp_path, drawn):
    features = pd.DataFrame({"a": np.arange(500_000), "b": 1})
    labels = pd.Series(["common"] * 499_997 + ["rare"] * 3)
    plot_pairs(features, labels, tmp_path / "pairs.png", title="")
    points = points_by_class(drawn[0], drawn[0].axes[0])
    assert (len(points["common"]), len(points["rare"])) == (PAIR_ROWS, 3)
    assert "of 500,000 rows" in drawn[0].get_supxlabel()


def test_thousands_of_classes_are_pooled(tmp_path, drawn):
    labels = pd.Series([*range(3000), 2999])
    plot_pairs(labels.to_frame("a"), labels, tmp_path / "pairs.png", title="")
    assert [text.get_text() for text in drawn[0].legends[0].texts][-2:] == [
        "2999",
        "(2,990 others)",
    ]


@pytest.mark.parametrize(
    ("values", "visible"),
    [
        (pd.Series([1.0, np.nan, np.inf]), 1),
        (pd.Series([np.nan] * 3), 0),
        (pd.Series([1, None, 3], dtype="Int64"), 2),
        (pd.Series([True, None, False], dtype="boolean"), 2),
        (pd.Series(["north", None, "south"]), 2),
        (pd.Series([None] * 3, dtype="category"), 0),
        (pd.Series([1e18] * 3), 3),
    ],
    ids=lambda value: str(getattr(value, "dtype", value)),
)
def test_any_kind_of_column_shows_the_rows_that_have_a_value(tmp_path, drawn, values, visible):
    plot_pairs(values.to_frame("a"), pd.Series(["x"] * 3), tmp_path / "pairs.png", title="")
    (axes,) = drawn[0].axes
    low, high = axes.get_xlim()
    assert sum(low < x < high for x, _ in points_by_class(drawn[0], axes)["x"]) == visible
    assert ("lacks a value" in drawn[0].get_supxlabel()) == (visible < 3)


def test_the_map_counts_all_rows_and_its_close_up_has_every_row_in_the_box(tmp_path, drawn):
    x, y = map(pd.Series, np.random.default_rng(0).uniform(0, 10, (2, 1_000_000)))
    labels = pd.Series(pd.Categorical.from_codes((x > 5).astype(int), ["west", "east"]))
    plot_map(x, y, labels, tmp_path / "map.png", title="")
    whole, close = drawn[0].axes[:2]
    assert whole.images[0].get_array().sum() == pytest.approx(1_000_000)
    box = whole.patches[0].get_bbox().padded(1e-9)
    inside = (x.between(box.x0, box.x1) & y.between(box.y0, box.y1)).sum()
    points = points_by_class(drawn[0], close)
    assert sum(map(len, points.values())) == inside == pytest.approx(CLOSE_UP_ROWS, rel=0.1)
    assert max(points["west"])[0] <= 5 < min(points["east"])[0]


def test_the_map_skips_rows_without_a_position(tmp_path, drawn):
    x, y = pd.Series([1.0, np.nan, 2.0]), pd.Series([1.0, 1.0, np.nan])
    plot_map(x, y, pd.Series(["a", "b", "c"]), tmp_path / "map.png", title="")
    assert points_by_class(drawn[0], drawn[0].axes[1]) == {"a": [(1, 1)]}
