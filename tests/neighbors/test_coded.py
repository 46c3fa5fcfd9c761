"""A coded pair of columns gives what its one-hot columns give."""

import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnlab import KNNClassifier
from knnlab.neighbors import scan
from knnlab.neighbors.index import Index
from knnlab.neighbors.kernels.rounding import round_tree
from knnlab.neighbors.tree import build_tree

N_QUERIES = 12


@st.composite
def tables(draw):
    """Return a table one-hot, the same table coded, and its coded columns. 0 levels is a number."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows = draw(st.sampled_from([9, 33, 600, 1500])) + N_QUERIES
    scale = draw(st.sampled_from([1, 1e-30, 1e30]))
    dense, coded, columns = [], [], []
    for levels in draw(st.lists(st.sampled_from([0, 0, 1, 2, 5, 40]), min_size=1, max_size=6)):
        weight = scale * draw(st.sampled_from([0, 1e-5, 0.1, 0.7, 1, 1e4]))
        if levels:
            codes = rng.integers(-1, levels, n_rows)  # -1 is an unseen level
            columns.append(len(coded))
            coded += [codes, (codes >= 0) * weight]
            dense += [(codes == level) * weight for level in range(levels)]
        else:
            values = rng.normal(size=n_rows).round(draw(st.sampled_from([0, 9]))) * weight
            coded.append(values)
            dense.append(values)
    return np.column_stack(dense) * 1.0, np.column_stack(coded) * 1.0, columns


def fitted(table, k, **params):
    return KNNClassifier(k, **params).fit(table[N_QUERIES:], np.zeros(len(table) - N_QUERIES, int))


def neighbors(table, k, **params):
    return fitted(table, k, **params).kneighbors(table[:N_QUERIES])


@settings(max_examples=150)
@given(tables(), st.sampled_from([1, 2, 3, np.inf]), st.sampled_from([1, 9]))
def test_all_searches_equal_the_one_hot_search_to_the_bit(table, p, k):
    dense, coded, columns = table
    k, p = min(k, (len(dense) - N_QUERIES) // 8), float(p)
    expected = neighbors(dense, k, metric="minkowski", p=p)
    tree = build_tree(coded[N_QUERIES:], 1, columns)
    index = Index(tree, len(coded) - N_QUERIES)
    scans = [] if p == 3 else [partial(scan.search, tree, round_tree(tree, p), p)]
    for search in [partial(index._walk, p), *scans]:
        found = np.empty((N_QUERIES, k)), np.empty((N_QUERIES, k), np.int32)
        search(coded[:N_QUERIES], *found)
        np.testing.assert_equal(found, expected)


@given(tables())
def test_cosine_finds_the_same_rows(table):
    dense, coded, columns = table
    expected, _ = neighbors(dense, 7, metric="cosine")
    distances, _ = neighbors(coded, 7, metric="cosine", coded_columns=columns)
    np.testing.assert_allclose(distances, expected, atol=1e-12)


def test_cosine_keeps_its_ties():
    rng = np.random.default_rng(0)
    numbers, codes = rng.integers(0, 3, 900), rng.integers(-1, 30, 900)
    dense = np.column_stack([numbers, (codes[:, None] == np.arange(30)) * 0.3])
    coded = np.column_stack([numbers, codes, (codes >= 0) * 0.3])
    _, rows = neighbors(coded, 60, metric="cosine", coded_columns=[1])
    np.testing.assert_equal(rows, neighbors(dense, 60, metric="cosine")[1])


def test_a_saved_model_keeps_its_coded_columns():
    model = KNNClassifier(1, coded_columns=[0]).fit([[0, 1], [8, 1]], [0, 1])
    restored = KNNClassifier.from_arrays(model.to_arrays(), n_neighbors=1)
    for copy in restored, pickle.loads(pickle.dumps(model)):
        np.testing.assert_equal(copy.kneighbors([[7, 1]]), ([[2**0.5]], [[0]]))
    with pytest.raises(ValueError, match="coded_columns"):
        KNNClassifier.from_arrays(model.to_arrays() | {"coded_columns": np.array([1])})


@pytest.mark.parametrize("columns", [[2], [-1], [0, 1], [0.0], [[0]], 0])
def test_columns_that_start_no_pair_are_refused(columns):
    with pytest.raises(ValueError, match="coded_columns"):
        KNNClassifier(1, coded_columns=columns).fit([[0, 1, 1]], [0])


@pytest.mark.parametrize("row", [[0.5, 1], [2**25, 1], [0, -1]])
def test_a_pair_that_is_no_level_and_value_is_refused(row):
    model = KNNClassifier(1, coded_columns=[0])
    with pytest.raises(ValueError, match="whole numbers"):
        model.fit([row], [0])
    with pytest.raises(ValueError, match="whole numbers"):
        model.fit([[0, 1]], [0]).predict([row])
