import numpy as np
import pytest

from knnlab.rerank import densities
from knnlab.rerank.densities import WINDOW_ROWS, ClassRows, Densities, Near, by_class_and_time
from knnlab.rerank.grid import Grid, class_centres
from knnlab.rerank.inputs import Context
from knnlab.rerank.profiles import History


@pytest.mark.parametrize("seed", range(3))
def test_the_compiled_sums_equal_plain_ones(seed, model):
    rng, grid = np.random.default_rng(seed), model.profiles.grid
    codes = rng.choice([0, 2, 3], 700, p=[0.7, 0.27, 0.03]).astype(np.int32)
    points = rng.random((grid.position_columns.stop, 700), np.float32)
    order = by_class_and_time(codes, points[0])
    codes, points, weights = codes[order], points[:, order], rng.random(700, np.float32)
    asked = rng.integers(-1, 4, (20, 3), np.int32)
    queries = rng.random((len(points), *asked.shape), np.float32)
    own = rng.integers(-1, 700, asked.shape)
    wanted = [Densities([Near(1, 0.2)], given=[Near(3, 0.3), Near(4, 0.5)])]
    rows = ClassRows.of(codes, points, weights, 4)
    (rates,), (shares,) = rows.features(grid, queries, asked, [0.1], wanted, own)

    for cell in np.ndindex(asked.shape):
        members, query = np.flatnonzero(codes == asked[cell]), queries[:, *cell]
        middle = np.count_nonzero(points[0, members] < query[0]) - WINDOW_ROWS // 2
        members = members[max(min(middle, len(members) - WINDOW_ROWS), 0) :][:WINDOW_ROWS]
        members = members[members != own[cell]]
        apart = np.abs(points[:, members] - query[:, None])
        apart[1] = np.minimum(apart[1], 1 - apart[1])
        time, phase, _, first, second = (1 + (apart[:5].T / [0.1, 0.2, 1, 0.3, 0.5]).T ** 2) ** -2
        given = weights[members] * first * second
        prior = densities.PRIOR_ROWS
        share = (given @ phase + prior * densities.PRIOR_SHARE) / (given.sum() + prior)
        expected = np.log([weights[members] @ time + densities.MIN_ROWS, share])
        np.testing.assert_allclose([rates[cell], shares[cell]], expected, atol=1e-4)


def test_a_class_s_centre_and_scale_ignore_strays():
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(2, dtype=np.int32), 2000)
    position = (100 + np.array([1, 5])[codes] * rng.standard_t(3, 4000))[:, None]
    position[::200] += 1e4
    context = Context(rng.random(4000), position, np.empty((4000, 0)))
    grid = Grid.fit(codes, context, ())
    ((centres, scales),) = History.fit(
        grid, codes, context, class_centres(codes, position, 2)
    ).shapes
    np.testing.assert_allclose(scales * grid.spread, [1, 5], rtol=0.1)
    assert (np.abs(centres) < 0.1 * scales).all()
