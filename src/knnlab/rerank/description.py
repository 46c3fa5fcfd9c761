"""The input features of the networks, for each row and candidate class."""

from typing import NamedTuple

import numpy as np

from knnlab.rerank.candidates import Candidates
from knnlab.rerank.context import Context
from knnlab.rerank.grid import TIME_BINS
from knnlab.rerank.profiles import RECENT_WINDOWS, Profiles

# Positions among the features, which end with those of `Profiles.popularity_features`.
_SIZE = -len(RECENT_WINDOWS) - 4
FIT = slice(None, _SIZE + 1)
POPULARITY = slice(_SIZE, None)
RECENT_RATE = _SIZE + 1
STALENESS = -1


class Description(NamedTuple):
    codes: np.ndarray  # int32 (rows, candidates); -1 where there is no candidate
    features: np.ndarray  # float32 (features, rows, candidates)
    bins: np.ndarray  # int32 (rows,): time bins


def describe(profiles: Profiles, context: Context, candidates: Candidates) -> Description:
    """Return each candidate's features: its neighbours' votes and its class's statistics."""
    codes = candidates.codes.clip(0)
    # Times further than one training span away share a bin, which bounds batch mode's table.
    moments = profiles.grid.time_bins(context.time).clip(-TIME_BINS, 2 * TIME_BINS)
    columns = [
        *candidates.votes,
        *profiles.fit_features(context, codes),
        *profiles.popularity_features(moments, codes),
    ]
    features = np.empty((len(columns), *codes.shape), np.float32)
    for feature, column in zip(features, columns, strict=True):
        feature[...] = column
    return Description(candidates.codes, features, np.floor(moments).astype(np.int32))
