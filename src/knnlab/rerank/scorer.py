"""The second model: three small networks that score each row's candidates.

`fit` says how well a row suits a class whose current popularity is known, and `popularity`
forecasts that popularity. Their sum is averaged with `direct`, which sees everything at once.
Keeping `fit` apart lets batch mode swap the forecast for what the batch shows.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from knnlab.rerank.batch_prior import WINDOWS, Scored, batch_counts, fit_trust
from knnlab.rerank.cuts import Backtest
from knnlab.rerank.description import FIT, POPULARITY, RECENT_RATE, STALENESS, Description
from knnlab.rerank.network import ABSENT, Network
from knnlab.rerank.training import Examples, train_network


class Networks(NamedTuple):
    fit: Network
    popularity: Network
    direct: Network

    def score(self, rows: Description) -> Scored:
        """Score each row without regard to the others."""
        fit = self.fit.score(rows.features[FIT])
        forecast = _recent_share(rows) + self.popularity.score(rows.features[POPULARITY])
        scores = (fit + forecast + self.direct.score(rows.features)) / 2
        absent = rows.codes < 0
        prior = softmax(np.where(absent, -np.inf, scores - fit), axis=1) + np.float32(1e-6)
        staleness = rows.features[STALENESS, :, 0].copy()
        return Scored(rows.codes, np.where(absent, ABSENT, scores), prior, rows.bins, staleness)


@dataclass(frozen=True)
class Scorer:
    networks: Networks
    trust: np.ndarray  # how much batch mode believes the batch; see `batch_prior.revise`

    @classmethod
    def learn(cls, backtests: list[Backtest], epochs: int, rng: np.random.Generator) -> Self:
        def train(inputs: slice, bases: list[np.ndarray], passes: int) -> Network:
            parts = [
                Examples(rows.features[inputs], np.where(rows.codes < 0, ABSENT, base), right)
                for (rows, right), base in zip(backtests, bases, strict=True)
            ]
            return train_network(parts, passes, rng)

        described = [rows for rows, _ in backtests]
        # BLAS sums in another order on more threads, and these matrices are too small to gain.
        with threadpool_limits(1, user_api="blas"):
            fit = train(FIT, [_true_share(*part) for part in backtests], epochs)
            bases = [fit.score(rows.features[FIT]) + _recent_share(rows) for rows in described]
            popularity = train(POPULARITY, bases, -(-epochs // 2))
            direct = train(slice(None), [np.zeros_like(base) for base in bases], epochs)
            networks = Networks(fit, popularity, direct)
            right = np.vstack([right for _, right in backtests])
            return cls(networks, fit_trust([networks.score(rows) for rows in described], right))


def _true_share(rows: Description, right: np.ndarray) -> np.ndarray:
    """Return each candidate's log share of the other backtested rows around that time."""
    counts = batch_counts(rows.codes, rows.bins, np.where(right, -ABSENT, ABSENT))
    rate = (counts[2] + 0.2) / WINDOWS[2] + (counts[3] + 0.2) / WINDOWS[3]
    return _log_share(rate, rows.codes)


def _recent_share(rows: Description) -> np.ndarray:
    return _log_share(np.exp(rows.features[RECENT_RATE]), rows.codes)


def _log_share(rate: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.log(rate / (rate * (codes >= 0)).sum(axis=1, keepdims=True))
