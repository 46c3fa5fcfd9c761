"""Rehearsals of prediction inside the training rows, which the networks learn from."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from knnlab.errors import UserError
from knnlab.neighbors.classifier import KNNClassifier
from knnlab.rerank.candidates import Candidates, propose
from knnlab.rerank.context import Context
from knnlab.rerank.grid import Grid
from knnlab.rerank.network import stack
from knnlab.rerank.profiles import Profiles
from knnlab.rerank.regions import compact_regions
from knnlab.rerank.settings import RerankSettings

MIN_QUERIES = 200
FIRST_CUT, LAST_CUT = 0.45, 0.87
INSIDE_SHARE = 0.15
CHUNK_ROWS = 16_384


@dataclass(frozen=True)
class Rehearsal:
    """Held-out rows, described by the other rows only."""

    profiles: Profiles
    context: Context
    codes: np.ndarray  # (rows, candidates)
    features: np.ndarray  # (features, rows, candidates)
    right: np.ndarray  # bool (rows, candidates)

    def take(self, rows: np.ndarray) -> "Rehearsal":
        features = self.features.take(rows, axis=1)
        return Rehearsal(
            self.profiles, self.context[rows], self.codes[rows], features, self.right[rows]
        )


def rehearse(
    X: np.ndarray,
    codes: np.ndarray,
    context: Context,
    grid: Grid,
    model: KNNClassifier,
    settings: RerankSettings,
    rng: np.random.Generator,
) -> list[Rehearsal]:
    """Return a rehearsal for each cut of the training rows."""
    stage = Stage.choose(X, codes, context, grid, settings.max_rows, rng)
    cuts = stage.cuts(model.n_neighbors, settings, rng)
    return [stage.rehearse(known, asked, model, settings) for known, asked in cuts]


def describe(profiles: Profiles, context: Context, candidates: Candidates) -> np.ndarray:
    """Return the features that score each row alone, shape (features, rows, candidates)."""
    codes = candidates.codes.clip(0)
    features = [
        *candidates.votes,
        *profiles.fit_features(context, codes),
        *profiles.popularity_features(context.time, codes),
    ]
    return stack(features, codes.shape)


@dataclass(frozen=True)
class Stage:
    """The training rows that rehearsals use: on big data, those of a few compact regions."""

    X: np.ndarray  # the rows inside the regions
    inside: np.ndarray  # their positions in `codes` and `context`
    codes: np.ndarray  # every row of the classes that occur inside, numbered afresh
    context: Context
    grid: Grid

    @classmethod
    def choose(
        cls,
        X: np.ndarray,
        codes: np.ndarray,
        context: Context,
        grid: Grid,
        limit: int,
        rng: np.random.Generator,
    ) -> "Stage":
        if len(grid.spread):
            inside = compact_regions(context.position, 1 / grid.spread, limit, rng)
        else:
            inside = compact_regions(X, np.ones(X.shape[1]), limit, rng)
        occurs = np.bincount(codes[inside], minlength=codes.max() + 1) > 0
        rows = np.flatnonzero(occurs[codes])
        renumbered = (occurs.cumsum(dtype=np.int32) - 1)[codes[rows]]
        return cls(X[inside], np.searchsorted(rows, inside), renumbered, context[rows], grid)

    def rehearse(
        self, known: np.ndarray, asked: np.ndarray, model: KNNClassifier, settings: RerankSettings
    ) -> Rehearsal:
        """Describe the rows `asked` by the rows `known`; both are masks over `codes`."""
        profiles = Profiles.fit(
            self.grid, self.codes[known], self.context[known], self.codes.max() + 1
        )
        model = clone(model).fit(
            self.X[known[self.inside]], self.codes[self.inside][known[self.inside]]
        )
        queries, rows = self.X[asked[self.inside]], self.inside[asked[self.inside]]
        chunks = [
            propose(model, queries[start : start + CHUNK_ROWS], settings)
            for start in range(0, len(rows), CHUNK_ROWS)
        ]
        codes = np.append(model.classes_, np.int32(-1))[
            np.vstack([chunk.codes for chunk in chunks])
        ]
        candidates = Candidates(codes, np.concatenate([chunk.votes for chunk in chunks], axis=1))
        context = self.context[rows]
        features = describe(profiles, context, candidates)
        return Rehearsal(profiles, context, codes, features, codes == self.codes[rows, None])

    def cuts(
        self, k: int, settings: RerankSettings, rng: np.random.Generator
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return (known, asked) masks: earlier-to-later cuts, and last a random one.

        The random cut teaches the networks about rows that lie inside the training span.
        """
        time = self.context.time
        starts = np.linspace(LAST_CUT, FIRST_CUT, settings.cuts)
        levels = np.column_stack([starts, np.minimum(starts + settings.horizon, 1)])
        cuts = [
            (time <= start, (time > start) & (time <= end))
            for start, end in np.quantile(time[self.inside], levels)
        ]
        cuts = [cut for cut in cuts if cut[0][self.inside].sum() > k and cut[1][self.inside].any()]
        queries = sum(int(asked[self.inside].sum()) for _, asked in cuts)
        if queries < MIN_QUERIES:
            raise UserError(
                f"Re-ranking learns by predicting later training rows from more than k = {k} earlier "
                f"ones. It needs {MIN_QUERIES} such predictions, but these {len(self.X):,} rows give "
                f"{queries}. Use more rows with differing times, a lower model.k, or model=knn."
            )
        asked = np.zeros(len(time), dtype=bool)
        asked[rng.choice(self.inside, int(INSIDE_SHARE * (len(self.X) - k)) + 1, replace=False)] = (
            True
        )
        return [*cuts, (~asked, asked)]
