import numpy as np

from knnlab.rerank.scoring_network import Examples, Network, gradients, probabilities, train_network


def random_layers(rng, dtype):
    return [rng.normal(size=shape).astype(dtype) for shape in ((6, 4), (5, 7), (1, 6))]


def by_matrices(layers, features):
    values = features.reshape(len(features), -1)
    for layer in layers:
        outputs = layer[:, :-1] @ values + layer[:, -1:]
        values = np.maximum(outputs, 0)
    return outputs.reshape(features.shape[1:])


def test_the_compiled_layers_equal_matrix_products():
    rng = np.random.default_rng(0)
    layers, features = random_layers(rng, np.float32), rng.normal(size=(3, 101, 7)).astype("f4")
    network = Network(np.array([[-1] * 3, [1] * 3], np.float32), *layers)
    expected = by_matrices(layers, features.clip(-1, 1))
    np.testing.assert_allclose(network.score(features), expected, atol=1e-4)


def test_gradients_equal_finite_differences():
    rng = np.random.default_rng(0)
    layers, right = random_layers(rng, float), rng.integers(5, size=(20, 1)) == np.arange(4)
    rows = Examples(rng.normal(size=(3, 20, 4)), rng.normal(size=(20, 4)), right)

    def loss():
        scores = rows.base + by_matrices(layers, rows.features)
        return np.log1p(np.exp(scores).sum(axis=1)).sum() - scores[right].sum()

    for layer, slope in zip(layers, gradients(layers, rows), strict=True):
        for cell in np.ndindex(layer.shape):
            before = loss()
            layer[cell] += 1e-7
            np.testing.assert_allclose((loss() - before) / 1e-7, slope[cell], atol=1e-3, rtol=1e-3)


def test_training_recovers_known_probabilities_from_unscaled_features():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(6_000, 4)).astype("f4")
    truth = probabilities(2 * signal)
    right = (truth.cumsum(axis=1) < rng.random((6_000, 1))).sum(axis=1)[:, None] == np.arange(4)
    features = 500 + 40 * signal[None]
    examples = Examples(features, np.zeros_like(signal), right)
    found = probabilities(train_network([examples], 4, rng).score(features))
    assert np.abs(found - truth).mean() < 0.02


def test_auxiliary_rows_teach_what_they_share_and_not_their_own_lean():
    rng = np.random.default_rng(0)

    def drawn(rows, lean):
        signal = rng.normal(size=(rows, 4)).astype("f4")
        truth = probabilities(2 * signal + lean)
        right = (truth.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)[:, None] == np.arange(4)
        return Examples(signal[None], np.zeros_like(signal), right), truth

    (own, truth), (auxiliary, _) = drawn(3_000, 0), drawn(9_000, -3)
    marked, pooled = (
        train_network([own], 4, rng, auxiliary=[auxiliary]),
        train_network([own, auxiliary], 4, rng),
    )
    errors = [np.abs(probabilities(n.score(own.features)) - truth).mean() for n in (marked, pooled)]
    assert errors[0] < 0.025 < 0.05 < errors[1]
