import numpy as np
import pandas as pd

from knnlab.commands.promote.matching import is_known

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(RANDOM.normal(size=(600, 6))).add_prefix("x")
ROWS["town"] = pd.Categorical(RANDOM.choice(["Ulm", "Bonn", None], 600))
ROWS["day"] = pd.to_datetime(RANDOM.integers(0, 99, 600), unit="D")


def test_old_rows_are_found_in_any_order():
    order = np.random.default_rng(1).permutation(600)
    known = is_known(ROWS[:400], ROWS.iloc[order].reset_index(drop=True))
    assert np.array_equal(known, order < 400)


def test_rounded_rows_are_old_and_rows_that_replace_dropped_ones_are_new():
    known = is_known(ROWS[:400], ROWS[100:].round({f"x{n}": 2 for n in range(6)}))
    assert known[:300].all() and known[300:].mean() < 0.05


def test_appended_rows_are_new_even_if_they_equal_old_ones():
    signs = (ROWS[["x0", "x1"]] > 0).astype(float)
    assert np.array_equal(is_known(signs[:400], signs), np.arange(600) < 400)
