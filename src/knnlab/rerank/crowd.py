"""What the other rows of an unlabelled batch say about each class's current popularity."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from knnlab.rerank.context import Context
from knnlab.rerank.grid import TIME_BINS
from knnlab.rerank.network import probabilities, stack
from knnlab.rerank.profiles import Profiles

WINDOWS = ((1, 1), (4, 4), (12, 12), (36, 36), (18, 0), (0, 18))  # time bins before and after
HALF_TRUST_ROWS = 10  # with this many other rows at its candidates, a correction counts half
NEGLIGIBLE = 0.002
BLOCK_ROWS = 1 << 17


@dataclass(frozen=True)
class Crowd:
    """A batch's rows, shared out among their candidates by predicted probability."""

    profiles: Profiles
    first_bin: int
    timeline: np.ndarray  # float32 (classes, bins + 1): expected rows before each time bin

    @classmethod
    def gather(
        cls, profiles: Profiles, context: Context, codes: np.ndarray, scores: np.ndarray
    ) -> Self:
        bins = _time_bins(profiles, context.time)
        first_bin = int(bins.min())
        timeline = np.zeros((len(profiles.centres), bins.max() - first_bin + 2), np.float32)
        for start in range(0, len(codes), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            shares = _shares(scores[block])
            rows, slots = np.nonzero(shares)
            cells = codes[block][rows, slots] * np.intp(timeline.shape[1]) + bins[block][rows]
            np.add.at(timeline.reshape(-1), cells - first_bin + 1, shares[rows, slots])
        return cls(profiles, first_bin, np.cumsum(timeline, axis=1, out=timeline))

    def describe(
        self, context: Context, codes: np.ndarray, alone: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the features of rows of the batch, and how far to trust a correction by them.

        `scores` are those that were gathered; a row's own share is left out of its counts.
        """
        present, codes, own = codes >= 0, codes.clip(0), _shares(scores)
        history = self.profiles.popularity_features(context.time, codes)
        usual = np.exp(history[1]) * present
        usual /= usual.sum(axis=1, keepdims=True)
        bins = self.timeline.shape[1] - 1
        now = _time_bins(self.profiles, context.time)[:, None] - self.first_bin
        starts = codes * np.intp(bins + 1)
        features = [alone, np.log(probabilities(alone) + 1e-4), *history]
        for before, after in (*WINDOWS, (bins, bins)):
            low, high = np.maximum(now - before, 0), np.minimum(now + after + 1, bins)
            seen = self.timeline.take(starts + high) - self.timeline.take(starts + low)
            seen = np.maximum(seen - own, 0) * present
            # Comparing a class with its rivals cancels the batch's size and its reach.
            total = seen.sum(axis=1, keepdims=True)
            features += [np.log((seen + 0.3) / (usual * total + 0.3)), np.log(seen + 0.3)]
        features.append(np.log1p(total))
        return stack(features, codes.shape), present * total / (total + HALF_TRUST_ROWS)


def _time_bins(profiles: Profiles, time: np.ndarray) -> np.ndarray:
    """Times further than one training span away share a bin, which bounds the table."""
    return np.floor(profiles.grid.moments(time).clip(-TIME_BINS, 2 * TIME_BINS)).astype(np.intp)


def _shares(scores: np.ndarray) -> np.ndarray:
    shares = probabilities(scores)
    return shares * (shares > NEGLIGIBLE)
