import numpy as np
import pandas as pd
import pytest

from knnlab import KNNRegressor
from knnlab.features.dataset import Features
from knnlab.features.encoding import Category, Encoder, Number
from knnlab.model.backends.knn import KnnBackend, KnnModel
from knnlab.model.backends.reranked import RerankedModel, _context
from knnlab.model.rows import Rows, Targets


def test_the_reranker_gets_gaps_filled_as_in_training_and_in_their_own_units():
    features = Features(pd.DataFrame({"x": [1.0, np.nan]}), days=np.zeros(2))
    encoder = Encoder(columns=(Number(name="x", fill=7.0, centre=3.0, spread=2.0),))
    config = RerankedModel(
        name="reranked", k=1, weights="uniform", metric="euclidean", position=("x",)
    )
    context = _context(Rows(encoder, features, np.arange(2)), config)
    assert context.position.tolist() == [[1.0], [7.0]]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "minkowski", "cosine"])
def test_a_stored_knn_finds_the_one_hot_neighbours_by_their_codes(metric, tmp_path):
    rng = np.random.default_rng(0)
    kinds = [pd.Categorical(rng.choice([*"abcde", None], 300)) for _ in range(2)]
    features = Features(
        pd.DataFrame({"u": kinds[0], "x": rng.integers(0, 4, 300), "v": kinds[1]}), None
    )
    columns = (
        Category(name="u", levels=(*"abc", None), fill=None, refuse_gaps=False, weight=0.3),
        Number(name="x", fill=0.0, spread=3.0),
        Category(name="v", levels=(*"abcd",), fill="b", refuse_gaps=False, weight=0.7),
    )
    fitted, queries = (
        Rows(Encoder(columns=columns), features, part) for part in np.split(np.arange(300), [260])
    )
    config = KnnModel(name="knn", k=30, weights="uniform", metric=metric, p=3)
    targets = Targets(rng.normal(size=260), (), ())
    KnnBackend.fit(fitted, targets, config, 1).save(tmp_path)
    distances, rows, _ = KnnBackend.load(tmp_path, config, 1, set()).neighbors(queries, 30)
    assert fitted.encoded is None and queries.encoded is None
    one_hot = KNNRegressor(**config.knn_params(1)).fit(fitted.matrix, targets.values)
    expected = one_hot.kneighbors(queries.matrix)
    np.testing.assert_array_equal(rows, expected[1])
    np.testing.assert_allclose(distances, expected[0], rtol=0, atol=1e-14 * (metric == "cosine"))
