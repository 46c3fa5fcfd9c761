from dataclasses import replace

import numpy as np

from knnlab.neighbors.classifier import KNNClassifier
from knnlab.rerank.backtests import Sample
from knnlab.rerank.inputs import RerankSettings
from knnlab.rerank.sampling import compact_regions


def test_cuts_run_from_earlier_to_later(earlier):
    cuts = Sample.choose(*earlier, RerankSettings()).cuts(5, np.random.default_rng(0))
    time = earlier.context.time
    assert [time[known].max() < time[asked].min() for known, asked in cuts] == [True] * 6 + [False]
    assert not any((known & asked).any() for known, asked in cuts)


def test_backward_cuts_ask_for_earlier_rows_under_the_same_clock(earlier):
    sample = Sample.choose(*earlier, RerankSettings())
    sample.grid.clock[:] = np.linspace(0, 0.1, len(sample.grid.clock))
    mirrored, time = sample.backward(), earlier.context.time
    cuts = mirrored.cuts_in_time(5)
    assert [time[asked].max() < time[known].min() for known, asked in cuts] == [True] * 6
    both_ways = sample.grid.clock_time(time) + mirrored.grid.clock_time(mirrored.context.time)
    np.testing.assert_allclose(both_ways, sample.grid.span.sum(), atol=1e-3)


def test_features_do_not_see_the_labels_of_the_rows_they_describe(earlier):
    sample = Sample.choose(*earlier, RerankSettings())
    for cut in sample.cuts(5, np.random.default_rng(0))[-2:]:
        codes = sample.codes.copy()
        codes[cut.asked] = np.roll(codes[cut.asked], 1)
        true, shuffled = (
            rows.backtest(cut, KNNClassifier(5)) for rows in (sample, replace(sample, codes=codes))
        )
        np.testing.assert_array_equal(true.rows.features, shuffled.rows.features)
        assert true.right.sum() > shuffled.right.sum()


def test_regions_keep_the_density():
    rng = np.random.default_rng(0)
    points = rng.random((100_000, 2))
    rows = compact_regions(points, np.ones(2), 10_000, rng)
    assert 5_000 < len(rows) <= 10_000
    nearest = (
        KNNClassifier(1).fit(points, np.zeros(len(points), int)).kneighbors(points[rows], 2)[1]
    )
    assert np.isin(nearest[:, 1], rows).mean() > 0.95


def test_regions_of_equal_points_respect_the_limit():
    rows = compact_regions(np.zeros((5_000, 2)), np.ones(2), 100, np.random.default_rng(0))
    assert len(set(rows)) == 100
