"""The second model: small networks that score each row's candidates.

`fit` says how well a row suits a class whose current popularity is known, and `popularity`
forecasts that popularity. Their sum is averaged with `direct`, which sees everything at once.
Keeping `fit` apart lets batch mode swap the forecast for what the batch shows.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from knnlab.neighbors.threads import in_threads
from knnlab.rerank.backtests import Backtest
from knnlab.rerank.batch_mode import WINDOWS, Batch, Scored, batch_counts, fit_trust
from knnlab.rerank.candidates import VOTE_FEATURES, Description
from knnlab.rerank.scoring_network import ABSENT, Examples, Network, train_network

HALF_LEARNED_ROWS = 10_000


class Networks(NamedTuple):
    fit: Network
    popularity: Network
    direct: Network

    def score(self, rows: Description) -> Scored:
        """Score each row without regard to the others."""
        fit = self.fit.score(rows.fit)
        forecast = _recent_share(rows) + self.popularity.score(rows.popularity)
        scores = (fit + forecast + self.direct.score(rows.features)) / 2
        absent = rows.codes < 0
        prior = softmax(np.where(absent, -np.inf, scores - fit), axis=1) + np.float32(1e-6)
        staleness = rows.staleness.copy()
        return Scored(rows.codes, np.where(absent, ABSENT, scores), prior, rows.bins, staleness)


@dataclass(frozen=True)
class Scorer:
    networks: Networks
    trust: np.ndarray  # how much batch mode believes the batch; see `batch_mode.revise`
    reviser: Network | None  # batch mode's last step; models up to format 2 have none

    @classmethod
    def learn(
        cls,
        forward: list[Backtest],
        backward: list[Backtest],
        epochs: int,
        rng: np.random.Generator,
        threads: int,
    ) -> Self:
        """Train the three networks, then batch mode's trust and its reviser.

        `backward` backtests predict earlier rows from later ones, and are not used for batch mode.
        """
        backtests = forward + backward
        described, rights = [part.rows for part in backtests], [part.right for part in backtests]
        one, other = rng.spawn(2)

        def train(
            inputs: list[np.ndarray],
            bases: Iterable[ArrayLike],
            passes: int,
            rng: np.random.Generator,
        ) -> Network:
            parts = [
                Examples(features, np.where(rows.codes < 0, ABSENT, base), right)
                for features, rows, base, right in zip(
                    inputs, described, bases, rights, strict=True
                )
            ]
            return train_network(
                parts[: len(forward)], passes, rng, auxiliary=parts[len(forward) :]
            )

        # With more threads BLAS would round differently, and be no faster on such small matrices.
        with threadpool_limits(1, user_api="blas"):
            true_shares = map(_true_share, described, rights)
            fit = train([rows.fit for rows in described], true_shares, epochs, one)
            bases = (fit.score(rows.fit) + _recent_share(rows) for rows in described)
            popularity = train([rows.popularity for rows in described], bases, -(-epochs // 2), one)
            direct = train([rows.features for rows in described], [0] * len(rights), epochs, other)
            networks = Networks(fit, popularity, direct)
            alone = list(in_threads(networks.score, described[: len(forward)], threads))
            right = np.vstack(rights[: len(forward)])
            trust, scores = fit_trust(alone, right)
            batches = list(zip(forward, alone, scores, strict=True))
            parts = list(in_threads(lambda batch: _revision_examples(*batch), batches, threads))
            reviser = train_network(parts, epochs, rng, min_steps=0)
        # With few rows the reviser learns mostly noise, so its corrections are shrunk.
        reviser.last[:] *= len(right) / (len(right) + HALF_LEARNED_ROWS)
        return cls(networks, trust, reviser)


def _revision_examples(backtest: Backtest, alone: Scored, scores: np.ndarray) -> Examples:
    batch = Batch.gather(backtest.grid, backtest.centres, backtest.context, alone, scores)
    trained = np.take_along_axis(backtest.rows.features[VOTE_FEATURES:], batch.slots[None], 2)
    right = np.take_along_axis(backtest.right, batch.slots, 1)
    return Examples(batch.features(slice(None), trained), batch.scores, right)


def _true_share(rows: Description, right: np.ndarray) -> np.ndarray:
    """Return each candidate's log share of the other backtested rows around that time."""
    counts = batch_counts(rows.codes, rows.bins, np.where(right, -ABSENT, ABSENT))
    rate = (counts[2] + 0.2) / WINDOWS[2] + (counts[3] + 0.2) / WINDOWS[3]
    return _log_share(rate, rows.codes)


def _recent_share(rows: Description) -> np.ndarray:
    return _log_share(rows.recent_rate, rows.codes)


def _log_share(rate: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.log(rate / (rate * (codes >= 0)).sum(axis=1, keepdims=True))
