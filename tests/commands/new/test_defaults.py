import numpy as np
import pandas as pd
import pytest

from knnlab.commands.new.defaults import choose_objective, choose_rare_classes


@pytest.mark.parametrize(
    ("sizes", "asked", "are_left_out"),
    [
        ([300, 100, 1], [], True),
        ([20, 10, 1], [], True),
        ([300, 100, 0], [], False),
        ([300, 100, 1], ["data.min_class_rows"], False),
        ([300, 3], [], False),
        ([30, 30, 4, 4], [], False),
        ([*[50] * 30, 1], [], False),
    ],
)
def test_only_stray_classes_are_left_out(sizes, asked, are_left_out):
    names = np.arange(len(sizes))
    labels = pd.Series(pd.Categorical(np.repeat(names, sizes), names))
    chosen = {key: choice.value for key, choice in choose_rare_classes(labels, asked).items()}
    left_out = {"data.min_class_rows": 5, "data.drop_rare_before_split": True}
    assert chosen == (left_out if are_left_out else {})


def test_classes_too_small_to_learn_do_not_decide_the_objective():
    assert choose_objective(np.array([60, 20, 3])).value == "accuracy"
    assert choose_objective(np.array([60, 3])).value == "balanced_accuracy"
    assert choose_objective(np.array([60, *[20] * 15, 3])).value == "balanced_accuracy"
