from typing import NamedTuple

import numpy as np
import pytest

from knnlab.neighbors.classifier import KNNClassifier
from knnlab.rerank.inputs import Context, RerankSettings
from knnlab.rerank.reranker import Reranker


class Visits(NamedTuple):
    X: np.ndarray
    codes: np.ndarray
    context: Context

    def take(self, rows):
        return Visits(self.X[rows], self.codes[rows], self.context[rows])

    def map_at_3(self, ranking):
        return ((ranking.codes[:, :3] == self.codes[:, None]) / [1, 2, 3]).sum(axis=1).mean()


@pytest.fixture(scope="session")
def visits():
    """Simulated visits to 60 overlapping places, each with its own hour and its busy spells."""
    rng = np.random.default_rng(0)
    places, rows = 60, 30_000
    codes, day = rng.integers(places, size=rows).astype(np.int32), rng.integers(200, size=rows)
    spell = (day + rng.integers(30, size=places)[codes]) // 30
    kept = rng.random(rows) < rng.choice([0.03, 0.03, 1], size=(places, 8))[codes, spell]
    time = day + (rng.random(places)[codes] + rng.normal(0, 0.2, rows)) % 1
    position = rng.random((places, 2))[codes] + rng.normal(0, 0.12, (rows, 2))
    size = rng.normal(size=(places, 1))[codes] + rng.normal(0, 2, (rows, 1))
    return Visits(position, codes, Context(time, position, size)).take(kept)


@pytest.fixture(scope="session")
def earlier(visits):
    return visits.take(visits.context.time < 160)


@pytest.fixture(scope="session")
def later(visits):
    return visits.take(visits.context.time >= 160)


@pytest.fixture(scope="session")
def fit():
    def fitted(rows, n_jobs=1, **settings):
        classifier = KNNClassifier(25, weights="distance", n_jobs=n_jobs)
        return Reranker(classifier, RerankSettings(**settings)).fit(*rows)

    return fitted


@pytest.fixture(scope="session")
def model(fit, earlier):
    return fit(earlier)
