import numpy as np

from knnlab.rerank.context import Context
from knnlab.rerank.grid import Grid


def test_the_last_digit_of_an_attribute_does_not_change_its_bin():
    rng = np.random.default_rng(0)
    values = np.log10(rng.integers(1, 60, (2000, 1)) / 7.5)
    time, position, codes = rng.random(2000), rng.random((2000, 1)), rng.integers(0, 5, 2000)
    grid = Grid.fit(codes, Context(time, position, values), ())
    assert np.isin(grid.edges, values).any()
    exact = np.searchsorted(grid.edges[0], values)
    for seen in (values, np.nextafter(values, -9), np.nextafter(values, 9)):
        assert (grid.bins(0, Context(time, position, seen), position, codes) == exact).all()
