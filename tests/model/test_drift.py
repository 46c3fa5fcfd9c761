import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/drift.py"))
SHAPES, checker = SIMULATION["SHAPES"], SIMULATION["checker"]


@pytest.mark.parametrize("shape", [name for name in SHAPES if name != "wide"])
def test_fresh_rows_pass_and_broken_columns_are_named(shape):
    (draw, size), random = SHAPES[shape], np.random.default_rng(1)
    assert sum(not checker(draw(random, size))(draw(random, 100)) for _ in range(20)) >= 19
    for rows in (100, 30_000):
        assert all(
            dict(
                SIMULATION["outcomes"](draw(random, size), draw(random, rows), "x0", "x1")
            ).values()
        )


def test_a_change_of_unit_shows_in_a_column_of_mostly_zeros():
    (draw, size), random = SHAPES["skewed"], np.random.default_rng(0)
    failing, fresh = checker(draw(random, size)), draw(random, 100)
    assert failing(fresh.assign(x1=fresh.x1 * 100)) == {"x1"}
    assert failing(fresh.assign(x1=fresh.x1 / 100)) == {"x1"}


def test_a_shift_among_the_few_values_that_are_not_zero_passes():
    random = np.random.default_rng(0)
    old, new = (
        pd.DataFrame({"x0": random.normal(mean, 1, 3_000) * (random.random(3_000) < 0.4)})
        for mean in (10, 10.55)
    )
    assert not checker(old)(new)


def test_a_slight_shift_passes_however_many_rows_show_it():
    draw, random = SIMULATION["plain"], np.random.default_rng(0)
    assert not checker(draw(random, 50_000))(draw(random, 50_000) + 0.1)


def test_a_fault_is_found_wherever_in_the_file_it_lies():
    draw, random = SIMULATION["rare_levels"], np.random.default_rng(0)
    failing, chunks = checker(draw(random, 1_000)), [draw(random, 15_000) for _ in range(8)]
    broken = chunks[0].assign(x0=chunks[0].x0 * 100)
    assert not failing(*chunks)
    assert failing(broken, *chunks) == failing(*chunks, broken) == {"x0"}


def test_one_row_fails_only_if_it_is_far_out():
    draw, random = SIMULATION["plain"], np.random.default_rng(0)
    failing, rows = checker(draw(random, 200)), draw(random, 50)
    assert not any(failing(rows.iloc[[row]]) for row in range(50))
    assert failing(rows.iloc[:1].assign(x2=1100.0)) == {"x2"}


def test_a_counter_may_go_on_but_not_change_its_unit():
    failing = checker(pd.DataFrame({"month": np.repeat(np.arange(1.0, 13), 50)}))
    assert not failing(pd.DataFrame({"month": [13.0] * 100}))
    assert failing(pd.DataFrame({"month": [390.0] * 100}))


def test_columns_of_like_values_are_told_apart_by_their_correlations():
    def draw(rows):
        a, b, noise = random.normal(size=(3, rows))
        return pd.DataFrame({"a": a, "b": b, "c": a + noise})

    random = np.random.default_rng(0)
    failing = checker(draw(1_000))
    assert not any(failing(draw(100)) for _ in range(10))
    assert failing(draw(100).rename(columns={"a": "b", "b": "a"})) == {"a", "b"}


def test_respelt_categories_fail():
    towns = pd.DataFrame({"town": pd.Categorical(["Ulm", "Bonn", "Jena", "Kiel"] * 25)})
    assert checker(towns)(towns.apply(lambda column: column.str.upper())) == {"town"}
