import json
import tracemalloc
from dataclasses import asdict

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix

from knnlab.report.class_counts import MAX_CLASSES, ConfusionTable, confusion_table
from knnlab.report.result_plots import draw_confusion


def labels(values):
    return pd.Series(values, dtype="category")


def counted(true, predicted):
    names = true.cat.categories.union(predicted.cat.categories)
    return confusion_table(names.get_indexer(true), names.get_indexer(predicted), names)


def label_pairs(classes, fewest):
    label = st.integers(0, classes - 1).map(str)
    return st.lists(st.tuples(label, label), min_size=fewest, max_size=80)


@given(label_pairs(12, fewest=1) | label_pairs(60, fewest=40))
def test_counts_agree_with_scikit_learn(pairs):
    true, predicted = map(list, zip(*pairs, strict=True))
    table = counted(labels(true), labels(predicted))
    pooled = [[x if x in table.labels else "rest" for x in side] for side in (true, predicted)]
    expected = confusion_matrix(*pooled, labels=[*table.labels, "rest"])
    side = len(table.counts)
    assert table.counts == expected[:side, :side].tolist()
    assert np.sum(table.counts) == len(pairs)
    assert table.pooled_correct == sum(a == b and a not in table.labels for a, b in pairs)
    assert len(table.labels) + table.pooled_classes == len({*true, *predicted})
    assert len(table.labels) <= MAX_CLASSES


def test_rows_without_a_prediction_are_counted_and_unused_categories_are_not():
    true = pd.Series(pd.Categorical(["10", "10", "2"], categories=["10", "2", "unused"]))
    table = counted(true, labels(["10", None, "10"]))
    assert table == ConfusionTable(["2", "10"], [[0, 1], [0, 1]], [0, 1], 0, 0)


def test_many_classes_take_little_memory_and_show_the_largest_with_its_rival():
    names = [f"place {number}" for number in range(100_000)]
    true = labels(names + ["place 7"] * 50)
    predicted = labels(names + ["place 99999"] * 50)
    tracemalloc.start()
    table = counted(true, predicted)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.labels[:2] == ["place 7", "place 99999"]
    assert table.counts[0][:2] == [1, 50]
    assert peak < 100e6


def test_pooled_mistakes_are_drawn_off_the_diagonal(tmp_path, drawn):
    table = ConfusionTable(["a"], [[5, 1], [2, 30]], [0, 4], pooled_classes=9, pooled_correct=10)
    draw_confusion(table, tmp_path / "plot.png", title="")
    cells = {text.get_position()[::-1]: text.get_text() for text in drawn[0].axes[0].texts}
    assert cells == {(0, 0): "5", (0, 2): "1", (1, 0): "2", (1, 1): "10", (1, 2): "20", (1, 3): "4"}
    assert drawn[0].get_supxlabel().startswith("15 of 42 rows right. Shown: 1 of 10 classes")


def test_a_table_stored_as_json_redraws_the_same_picture(tmp_path):
    true, predicted = map(labels, np.random.default_rng(0).integers(30, size=(2, 99)).astype(str))
    stored = json.dumps(asdict(counted(true, predicted)))
    draw_confusion(counted(true, predicted), tmp_path / "direct.png", title="Test rows")
    draw_confusion(ConfusionTable(**json.loads(stored)), tmp_path / "stored.png", title="Test rows")
    assert (tmp_path / "direct.png").read_bytes() == (tmp_path / "stored.png").read_bytes()
