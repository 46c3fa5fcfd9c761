import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnlab import KNNClassifier
from knnlab.features.encoding import allocate
from knnlab.neighbors import index, regions, scan
from knnlab.neighbors.compiled import frozen
from knnlab.neighbors.index import Index
from knnlab.neighbors.kernels import rounding
from knnlab.neighbors.kernels.rounding import round_tree
from knnlab.neighbors.tree import build_tree

ORDERS = [1.0, 2.0, np.inf]
TABLES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "integer grid": lambda rng, shape: rng.integers(-2, 3, shape) * 1.0,
    "decimal grid": lambda rng, shape: rng.integers(0, 8, shape) * 0.1,
    "duplicates": lambda rng, shape: rng.normal(size=(5, shape[1]))[rng.integers(0, 5, shape[0])],
    "identical": lambda rng, shape: np.full(shape, 3.7),
    "constant columns": lambda rng, shape: rng.normal(size=shape) * (np.arange(shape[1]) % 2),
    "offset": lambda rng, shape: 1e9 + rng.normal(size=shape) * 1e-3,
    "far clusters": lambda rng, shape: rng.integers(0, 2, (shape[0], 1)) * 1e6 + rng.random(shape),
    "near ties": lambda rng, shape: rng.integers(0, 2, shape) + rng.integers(0, 4, shape) * 2e-16,
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 5,
    "outliers": lambda rng, shape: rng.normal(size=shape) + (rng.random(shape) < 0.003) * 1e9,
    "sparse": lambda rng, shape: rng.random(shape) * (rng.random(shape) < 0.05),
    "decaying": lambda rng, shape: rng.normal(size=shape) / np.arange(1, shape[1] + 1),
    "huge": lambda rng, shape: rng.normal(size=shape) * 1e140,
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-161,
}


def oracle(X, queries, k, p):
    """Brute force, adding the features up in order and breaking ties by row."""
    totals = np.zeros((len(queries), len(X)))
    for feature in range(X.shape[1]):
        gaps = np.abs(X[:, feature] - queries[:, feature, None])
        totals = np.maximum(totals, gaps) if p == np.inf else totals + gaps**p
    distances = totals if p in (1, np.inf) else totals ** (1 / p)
    rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows


def neighbors(X, queries, k, p=2, n_jobs=1):
    model = KNNClassifier(k, metric="minkowski", p=p, n_jobs=n_jobs)
    return model.fit(X, np.zeros(len(X), int)).kneighbors(queries)


def scanned(X, queries, k, p):
    tree, found = build_tree(X, 1), index._empty_neighbors(len(queries), k)
    scan.search(tree, round_tree(tree, p), p, queries, *found)
    return found


def walk(X, queries, k, p):
    found = np.empty((len(queries), k)), np.empty((len(queries), k), np.int32)
    return found, Index.build(X, 1)._walk(p, queries, *found)


@st.composite
def problems(draw, kinds=tuple(TABLES), widths=(1, 2, 3, 10, 40)):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows = draw(st.sampled_from([1, 2, 31, 32, 33, 200, 512, 513, 1500, 8193]))
    shape = n_rows + 8, draw(st.sampled_from(widths))
    table = TABLES[draw(st.sampled_from(kinds))](rng, shape)
    k = min(draw(st.sampled_from([1, 2, 5, 44, 150, 1500])), n_rows)
    return table[:n_rows], table[-11:], k  # Some queries are training rows.


@settings(max_examples=300)
@given(problems(), st.sampled_from(ORDERS))
def test_the_walk_equals_brute_force(problem, p):
    np.testing.assert_equal(walk(*problem, p)[0], oracle(*problem, p))


@settings(max_examples=300)
@given(problems(), st.sampled_from(ORDERS), st.sampled_from([0, 0, 1e4, 1e30]))
def test_the_scan_equals_brute_force(problem, p, shift):
    X, queries, k = problem
    k, queries = max(1, min(k, len(X) // 8)), queries + shift
    np.testing.assert_equal(scanned(X, queries, k, p), oracle(X, queries, k, p))


@pytest.mark.parametrize("kind", TABLES)
def test_the_scan_of_wide_rows_equals_the_walk(kind):
    table = TABLES[kind](np.random.default_rng(6), (2437, 259))
    X = table[:2403]
    for n_queries, k, p in [(1, 1, 2.0), (43, 10, 2.0), (9, 300, 2.0), (9, 7, 1.0), (9, 7, np.inf)]:
        queries = table[-n_queries:]
        np.testing.assert_equal(scanned(X, queries, k, p), walk(X, queries, k, p)[0])


@pytest.mark.parametrize("p", ORDERS)
def test_the_scan_finds_a_row_that_rounding_moves_away_in_every_feature(p):
    tree = build_tree(np.random.default_rng(7).normal(size=(2000, 64)), 1)
    grid, points = round_tree(tree, p).grid, tree.points.copy()
    # The query rounds down and its nearest row up, while a farther row rounds onto the query.
    query, nearest, farther = (grid.centre + steps / grid.scale for steps in (0.49, 0.51, 0.4))
    points[0, :, 0], points[5, :, 0] = farther, nearest
    tree, found = tree._replace(points=frozen(points)), index._empty_neighbors(1, 1)
    scan.search(tree, rounding._round(grid, p, tree.points), p, query[None], *found)
    assert found[1] == tree.rows[5, 0]


@pytest.mark.parametrize("kind", ["normal", "offset", "outliers", "decaying", "huge"])
@pytest.mark.parametrize("p", ORDERS)
def test_the_scan_measures_few_groups_exactly(kind, p, monkeypatch):
    X, queries = np.split(TABLES[kind](np.random.default_rng(8), (4021, 64)), [4000])
    measured, measure = [], scan._measure_groups

    def count(tree, queries, k, p, bounds, span, *rest):
        measured.append(((span[0] < bounds) & (bounds <= span[1])).sum(axis=(0, 2)))
        measure(tree, queries, k, p, bounds, span, *rest)

    monkeypatch.setattr(scan, "_measure_groups", count)
    scanned(X, queries, 10, p)
    assert np.median(sum(measured)[:21]) < 20  # of 500


@pytest.mark.parametrize(("n_features", "scans"), [(3, False), (64, True)])
def test_single_queries_are_scanned_once_a_walk_has_read_most_leaves(n_features, scans):
    X = np.random.default_rng(9).normal(size=(4000, n_features))
    built, plans = Index.build(X, 1), []
    for query in X[:40, None] + 0.1:
        plans.append(built._plan(query, 5, 2.0).search.func is scan.search)
        np.testing.assert_equal(built.nearest(query, 5, 2.0, 1), oracle(X, query, 5, 2))
    assert not plans[0] and (sum(plans) > 30 if scans else not any(plans))


@given(problems(), st.sampled_from(ORDERS))
def test_kneighbors_equals_brute_force(problem, p):
    np.testing.assert_equal(neighbors(*problem, p), oracle(*problem, p))


@given(
    problems(kinds=("normal", "integer grid", "duplicates", "offset"), widths=(1, 3, 10)),
    st.sampled_from([3.0, 4.0]),
)
def test_other_minkowski_orders_equal_brute_force(problem, p):
    distances, rows = neighbors(*problem, p)
    expected_distances, expected_rows = oracle(*problem, p)
    np.testing.assert_array_equal(rows, expected_rows)
    np.testing.assert_allclose(distances, expected_distances, rtol=1e-14)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_a_high_minkowski_order_neither_overflows_nor_underflows(scale):
    X = np.random.default_rng(0).uniform(size=(300, 3))
    distances, rows = neighbors(X * scale, X[:20] * scale, 5, p=60)
    expected_distances, expected_rows = oracle(X, X[:20], 5, 60)
    np.testing.assert_array_equal(rows, expected_rows)
    np.testing.assert_allclose(distances / scale, expected_distances)


def test_squares_with_the_same_root_are_a_tie():
    X = np.array([[1, 1.1 * 2**-26]] + [[1, 0]] * 99)
    assert (X[0] ** 2).sum() > 1
    np.testing.assert_equal(neighbors(X, [[0, 0]], 2), ([[1, 1]], [[0, 1]]))


@pytest.mark.parametrize("n_features", [3, 30])
def test_threads_chunks_and_query_order_change_nothing(n_features, monkeypatch):
    rng = np.random.default_rng(1)
    X, queries = np.split(TABLES["integer grid"](rng, (20_600, n_features)), [20_000])
    distances, rows = neighbors(X, queries, 9)
    monkeypatch.setattr(index, "_CHUNK_NEIGHBORS", 100)
    monkeypatch.setattr(index, "_ROWS_LOCATED_AT_ONCE", (70, 70))
    for threads, order in [(2, rng.permutation(600)), (5, np.arange(600)[::-1]), (3, [17])]:
        found = neighbors(X, queries[order], 9, n_jobs=threads)
        np.testing.assert_equal(found, (distances[order], rows[order]))


def test_the_index_is_the_same_for_any_threads_and_little_larger_than_the_data():
    X = np.random.default_rng(2).normal(size=(40_000, 10))
    tree = build_tree(X, 1)
    np.testing.assert_equal(tuple(build_tree(X, 4)), tuple(tree))
    assert sum(array.nbytes for array in tree) < 1.2 * X.nbytes


@pytest.mark.parametrize("kind", TABLES)
def test_moving_rows_between_halves_keeps_each_with_its_number(kind, monkeypatch):
    monkeypatch.setattr("knnlab.neighbors.tree._CACHED_VALUES", 0)
    X = TABLES[kind](np.random.default_rng(5), (9001, 3))
    np.testing.assert_array_equal(Index.build(X, 2).training_rows(np.arange(len(X))), X)
    np.testing.assert_equal(neighbors(X, X[:5], 9), oracle(X, X[:5], 9, 2))


@pytest.mark.parametrize("p", [*ORDERS, 3.0])
@pytest.mark.parametrize("offset", [0, 0.3])
def test_identical_rows_are_not_all_read(p, offset):
    rng = np.random.default_rng(3)
    distinct = rng.normal(size=(3, 4))
    owners = rng.integers(0, 3, 90_000)
    (_, rows), leaves_read = walk(distinct[owners], distinct + offset * 0.1, 10, p)
    np.testing.assert_array_equal(rows, [np.flatnonzero(owners == i)[:10] for i in range(3)])
    assert leaves_read < 3 * 60  # Each row's copies fill over 900 leaves.


@pytest.mark.parametrize(("n_features", "scans"), [(3, False), (64, True)])
def test_wide_data_is_scanned_and_narrow_data_is_not(n_features, scans):
    X = np.random.default_rng(4).normal(size=(4000, n_features))
    search = Index.build(X, 1)._plan(X[:100], 5, 2.0).search
    assert (search.func is scan.search) == scans


def test_a_trial_walk_ends_once_the_scan_is_sure_to_be_quicker():
    X = np.random.default_rng(4).normal(size=(16_000, 64))
    assert 50 < Index.build(X, 1)._leaves_read(X[:8] + 1, 5, 2.0, enough=50) < 70  # of 500


def test_values_whose_squares_overflow_are_refused():
    with pytest.raises(ValueError, match="Rescale"):
        neighbors([[1e200], [0]], [[0]], 1)
    with pytest.raises(ValueError, match="Rescale"):
        neighbors([[1], [0]], [[-1e200]], 1)


@pytest.mark.parametrize("shape", [(1, 1), (32, 3), (4096, 1), (4097, 10), (20_011, 23)])
def test_an_index_built_in_the_matrixs_own_memory_is_the_same(shape):
    X = allocate(*shape)
    X[:] = np.random.default_rng(0).normal(size=shape)
    expected = Index.build(X, 2).to_arrays()
    index = Index.build(X, 2, overwrite=True)
    assert index.n_rows == shape[0] and np.shares_memory(index.to_arrays()["points"], X.base)
    np.testing.assert_equal(index.to_arrays(), expected)


@pytest.mark.parametrize("kind", TABLES)
def test_the_search_by_regions_equals_the_walk(kind):
    table = TABLES[kind](np.random.default_rng(0), (110_000, 3))
    built, queries = Index.build(table[:-8], 1), table[-11:]
    for k, p in [(1, 2.0), (150, 2.0), (44, 1.0), (5, np.inf), (5, 3.0)]:
        found, walked = (index._empty_neighbors(len(queries), k) for _ in range(2))
        regions.search(built._tree, p, queries, *found)
        built._walk(p, queries, *walked)
        np.testing.assert_equal(found, walked)


def test_many_queries_that_each_read_much_of_a_large_tree_go_by_regions():
    X = np.random.default_rng(0).normal(size=(150_000, 24)) * 0.9 ** np.arange(24) ** 1.3
    built = Index.build(X, 1)
    assert built._plan(X[:2000], 128, 2.0)[0].func is regions.search
    assert built._plan(X[:50], 128, 2.0)[0].func is not regions.search
