import numpy as np
from scipy.optimize import approx_fprime

from knnlab.rerank.batch_mode import NEGLIGIBLE, WINDOWS, BatchPrior, Scored, cross_entropy
from knnlab.rerank.scoring_network import ABSENT, probabilities


def random_batch(rng, rows=60):
    codes = np.array([rng.permutation(np.arange(-1, 5))[:3] for _ in range(rows)], np.int32)
    scores = np.where(codes < 0, ABSENT, rng.normal(size=codes.shape))
    prior = rng.dirichlet(np.ones(3), rows)
    return Scored(codes, scores, prior, rng.integers(-20, 150, rows), rng.random(rows))


def test_counts_equal_sums_over_the_other_rows():
    codes, scores, _, bins, _ = random_batch(np.random.default_rng(0))
    counts = BatchPrior.gather(codes, bins, scores).counts(codes, bins, scores)
    shares = probabilities(scores)
    for window, row, slot in np.ndindex(counts.shape):
        near = (np.abs(bins - bins[row]) <= WINDOWS[window]) & (np.arange(len(bins)) != row)
        counted = near[:, None] & (codes == codes[row, slot]) & (shares > NEGLIGIBLE)
        np.testing.assert_allclose(counts[window, row, slot], shares[counted].sum(), atol=1e-5)


def test_the_slope_in_trust_equals_finite_differences():
    rng = np.random.default_rng(0)
    rows, trust = random_batch(rng), rng.normal(size=len(WINDOWS) + 1)
    problem = (rows, rng.random((len(WINDOWS), 60, 3)), rows.codes == rng.integers(5, size=(60, 1)))
    numeric = approx_fprime(trust, lambda point: cross_entropy(point, *problem)[0])
    np.testing.assert_allclose(cross_entropy(trust, *problem)[1], numeric, atol=1e-4)
