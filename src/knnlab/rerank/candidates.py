"""Each row's candidate classes, which are those of its neighbours, and their input features."""

from typing import NamedTuple

import numpy as np

from knnlab.neighbors.classifier import KNNClassifier
from knnlab.neighbors.compiled import frozen, kernel
from knnlab.neighbors.votes import neighbor_weights, rank_votes
from knnlab.rerank.inputs import Context, RerankSettings
from knnlab.rerank.profiles import Profiles

VOTE_FEATURES = 7


class Candidates(NamedTuple):
    codes: np.ndarray  # int32 (rows, candidates); -1 where there is none
    votes: np.ndarray  # float32 (VOTE_FEATURES, rows, candidates)


class Description(NamedTuple):
    """The networks' inputs. `fit` and `popularity` are the parts that those networks read."""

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


def propose(model: KNNClassifier, X: np.ndarray, settings: RerankSettings) -> Candidates:
    """Return each row's candidates, as positions in `model.classes_`."""
    reach = min(max(settings.neighbors, model.n_neighbors + 1), model.n_samples_fit_)
    distances, found = model.kneighbors(X, reach)
    voters = model.codes_.take(found)
    # Without the offset, a neighbour at distance 0 would take the whole vote.
    relative = (distances + 1e-30) / (distances[:, -1:] + 1e-30) + 0.02
    n_classes, top = len(model.classes_), settings.candidates
    wide = rank_votes(relative, voters, k=reach, weights="distance", n_classes=n_classes, top=top)
    own = neighbor_weights(distances, k=model.n_neighbors, weights=model.weights, power=model.power)
    votes = np.zeros((VOTE_FEATURES, *wide.codes.shape), np.float32)
    slots = np.full(n_classes, -1, np.int32)
    _tally(frozen(relative), frozen(voters), frozen(own), frozen(wide.codes), slots, votes)
    votes[0] /= own.sum(axis=1, keepdims=True)
    votes[5] = wide.shares
    votes[6] = distances[:, -1:]
    floors = np.array([0.003, 0.5, 1, 0.01, 0.01, 0.003, 1e-6], np.float32)
    return Candidates(wide.codes, np.log(votes + floors[:, None, None]))


def describe(profiles: Profiles, context: Context, candidates: Candidates) -> Description:
    """Return each candidate's features: its neighbours' votes and its class's statistics."""
    codes, grid = candidates.codes.clip(0), profiles.grid
    moments = grid.moments(context.time)
    fit = [*candidates.votes, *profiles.fit_features(context, codes)]
    *popularity, staleness = profiles.popularity_features(moments, codes)
    if history := profiles.history:
        points = grid.points(context, profiles.centres, codes)
        # A row outside the training span is compared with the nearest end of that span.
        points[0] = points[0].clip(0, profiles.timeline.shape[1] - 1)
        suits, rates = history.features(grid, points, codes)
        fit, popularity = fit + suits, popularity + rates
    columns = [*fit, *popularity, staleness]
    features = np.empty((len(columns), *codes.shape), np.float32)
    for feature, column in zip(features, columns, strict=True):
        feature[...] = column
    return Description(candidates.codes, features, np.floor(moments).astype(np.int32), len(fit))


@kernel
def _tally(
    distances: np.ndarray,
    voters: np.ndarray,
    own: np.ndarray,
    codes: np.ndarray,
    slots: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Write each candidate's kNN vote, 1/d⁴ vote, count and two nearest distances to `votes`."""
    for row in range(len(codes)):
        for slot in range(codes.shape[1]):
            if codes[row, slot] >= 0:
                slots[codes[row, slot]] = slot
            votes[3, row, slot] = votes[4, row, slot] = 1.2
        for j in range(distances.shape[1] - 1, -1, -1):
            slot, distance = slots[voters[row, j]], distances[row, j]
            if slot >= 0:
                if j < own.shape[1]:
                    votes[0, row, slot] += own[row, j]
                votes[1, row, slot] += 1 / (distance * distance) ** 2
                votes[2, row, slot] += 1
                votes[4, row, slot] = votes[3, row, slot]
                votes[3, row, slot] = distance
        for slot in range(codes.shape[1]):
            slots[codes[row, slot]] = -1
