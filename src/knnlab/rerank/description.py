"""The input features of the networks, for each row and candidate class."""

from typing import NamedTuple

import numpy as np

from knnlab.rerank.candidates import Candidates
from knnlab.rerank.context import Context
from knnlab.rerank.profiles import Profiles


class Description(NamedTuple):
    codes: np.ndarray  # int32 (rows, candidates); -1 where there is no candidate
    features: np.ndarray  # float32 (features, rows, candidates)
    bins: np.ndarray  # int32 (rows,): time bins
    size_at: int  # the class's size is the last feature of `fit` and the first of `popularity`

    @property
    def fit(self) -> np.ndarray:
        return self.features[: self.size_at + 1]

    @property
    def popularity(self) -> np.ndarray:
        return self.features[self.size_at :]

    @property
    def recent_rate(self) -> np.ndarray:
        return np.exp(self.popularity[1])

    @property
    def staleness(self) -> np.ndarray:
        return self.features[-1, :, 0]


def describe(profiles: Profiles, context: Context, candidates: Candidates) -> Description:
    """Return each candidate's features: its neighbours' votes and its class's statistics."""
    codes, grid = candidates.codes.clip(0), profiles.grid
    moments = grid.moments(context.time)
    fit = [*candidates.votes, *profiles.fit_features(context, codes)]
    *popularity, staleness = profiles.popularity_features(moments, codes)
    if history := profiles.history:
        points = grid.points(context, profiles.centres, codes)
        # Outside the training rows' span, what is recent is what lies nearest.
        points[0] = points[0].clip(0, profiles.timeline.shape[1] - 1)
        suits, rates = history.features(grid, points, codes)
        fit, popularity = fit + suits, popularity + rates
    columns = [*fit, *popularity, staleness]
    features = np.empty((len(columns), *codes.shape), np.float32)
    for feature, column in zip(features, columns, strict=True):
        feature[...] = column
    return Description(candidates.codes, features, np.floor(moments).astype(np.int32), len(fit))
