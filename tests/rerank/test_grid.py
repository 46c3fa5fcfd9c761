import numpy as np

from knnlab.rerank.grid import Grid
from knnlab.rerank.inputs import Context


def test_the_last_digit_of_an_attribute_does_not_change_its_bin():
    rng = np.random.default_rng(0)
    values = np.log10(rng.integers(1, 60, (2000, 1)) / 7.5)
    time, position, codes = rng.random(2000), rng.random((2000, 1)), rng.integers(0, 5, 2000)
    grid = Grid.fit(codes, Context(time, position, values), ())
    assert np.isin(grid.edges, values).any()
    exact = np.searchsorted(grid.edges[0], values)
    for seen in (values, np.nextafter(values, -9), np.nextafter(values, 9)):
        assert (grid.bins(0, Context(time, position, seen), position, codes) == exact).all()


def visits_by_the_clock(rng, rhythm):
    """Simulated visits over 500 days, an hour early on days 100 to 299 of each year."""
    codes, day = rng.integers(200, size=40_000), rng.integers(500, size=40_000)
    hour = (rng.uniform(0, 24, 200)[codes] + rng.normal(0, rhythm, 40_000)) % 24
    time = day + (hour - (abs(day % 365 - 199.5) < 100)) / 24
    return codes, Context(time, np.empty((40_000, 0)), np.empty((40_000, 0)))


def test_a_change_of_the_clocks_is_found_and_expected_a_year_later():
    grid = Grid.fit(*visits_by_the_clock(np.random.default_rng(0), rhythm=2), (7.0, 1.0))
    days = np.array([50, 200, 400, 550, 720, 930.0])
    hours = 24 * (days - grid.clock_time(days))
    np.testing.assert_allclose(hours - hours[0], [0, -1, 0, -1, 0, -1], atol=0.3)


def test_classes_without_a_rhythm_move_no_clock():
    grid = Grid.fit(*visits_by_the_clock(np.random.default_rng(0), rhythm=100), (1.0, 7.0))
    assert np.abs(24 * grid.clock).mean() < 0.25
