"""The networks' training examples: training rows held out and predicted from the others."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import clone

from knnlab.errors import UserError
from knnlab.neighbors.classifier import KNNClassifier
from knnlab.rerank.candidates import Candidates, Description, describe, propose
from knnlab.rerank.grid import Grid
from knnlab.rerank.inputs import Context, RerankSettings
from knnlab.rerank.profiles import Profiles
from knnlab.rerank.sampling import compact_regions

MIN_QUERIES = 200
FIRST_CUT, LAST_CUT = 0.25, 0.87
INSIDE_SHARE = 0.15
CHUNK_ROWS = 16_384
USUAL_CANDIDATES = 20  # with more, fewer rows take the same memory


class Cut(NamedTuple):
    """Masks over a `Sample`: the `known` rows are fitted, and the `asked` rows predicted."""

    known: np.ndarray
    asked: np.ndarray


class Backtest(NamedTuple):
    """The features of held-out rows' candidates, and which candidate is the true class."""

    rows: Description
    right: np.ndarray  # bool (rows, candidates)
    context: Context
    grid: Grid
    centres: np.ndarray


@dataclass(frozen=True)
class Sample:
    """The training rows that backtests use: on big data, those of a few compact regions."""

    X: np.ndarray  # the rows inside the regions
    inside: np.ndarray  # their positions in `codes` and `context`
    codes: np.ndarray  # every row of the classes that occur inside, numbered afresh
    context: Context
    grid: Grid
    settings: RerankSettings

    @classmethod
    def choose(
        cls, X: np.ndarray, codes: np.ndarray, context: Context, settings: RerankSettings
    ) -> Self:
        grid = Grid.fit(codes, context, settings.periods)
        points, scales = (
            (context.position, 1 / grid.spread) if len(grid.spread) else (X, np.ones(X.shape[1]))
        )
        limit = min(settings.max_rows, settings.max_rows * USUAL_CANDIDATES // settings.candidates)
        inside = compact_regions(points, scales, limit, np.random.default_rng(settings.seed))
        occurs = np.bincount(codes[inside], minlength=codes.max() + 1) > 0
        rows = np.flatnonzero(occurs[codes])
        renumbered = (occurs.cumsum(dtype=np.int32) - 1)[codes[rows]]
        return cls(
            X[inside], np.searchsorted(rows, inside), renumbered, context[rows], grid, settings
        )

    def backward(self) -> Self:
        """Return the same rows with time reversed, which gives more examples of the same kind."""
        context = replace(self.context, time=self.grid.span.sum() - self.context.time)
        return replace(self, context=context, grid=replace(self.grid, clock=-self.grid.clock[::-1]))

    def cuts_in_time(self, k: int) -> list[Cut]:
        time, inside = self.context.time, self.inside
        starts = np.linspace(LAST_CUT, FIRST_CUT, self.settings.cuts)
        levels = np.column_stack([starts, np.minimum(starts + self.settings.horizon, 1)])
        cuts = [
            Cut(time <= start, (time > start) & (time <= end))
            for start, end in np.quantile(time[inside], levels)
        ]
        return [cut for cut in cuts if cut.known[inside].sum() > k and cut.asked[inside].any()]

    def cuts(self, k: int, rng: np.random.Generator) -> list[Cut]:
        """Return earlier-to-later cuts, and last a random one for rows inside the training span."""
        cuts, inside = self.cuts_in_time(k), self.inside
        queries = sum(int(cut.asked[inside].sum()) for cut in cuts)
        if queries < MIN_QUERIES:
            raise UserError(
                f"Re-ranking learns by predicting later training rows from more than k = {k} "
                f"earlier ones. It needs {MIN_QUERIES} such predictions, but these {len(inside):,} "
                f"rows give {queries}. Use more rows with differing times, a lower model.k, or "
                "model=knn."
            )
        asked = np.zeros(len(self.codes), dtype=bool)
        asked[rng.choice(inside, int(INSIDE_SHARE * (len(inside) - k)) + 1, replace=False)] = True
        return [*cuts, Cut(~asked, asked)]

    def backtest(self, cut: Cut, model: KNNClassifier) -> Backtest:
        """Fit on the cut's known rows, and return the candidates and features of its asked rows."""
        n_classes = self.codes.max() + 1
        profiles = Profiles.fit(
            self.grid, self.codes[cut.known], self.context[cut.known], n_classes
        )
        known, asked = cut.known[self.inside], cut.asked[self.inside]
        model = clone(model).fit(self.X[known], self.codes[self.inside[known]])
        queries, rows = self.X[asked], self.inside[asked]
        chunks = [
            propose(model, queries[start : start + CHUNK_ROWS], self.settings)
            for start in range(0, len(rows), CHUNK_ROWS)
        ]
        positions = np.vstack([chunk.codes for chunk in chunks])
        codes = np.where(positions < 0, -1, model.classes_[positions])
        candidates = Candidates(codes, np.concatenate([chunk.votes for chunk in chunks], axis=1))
        context, right = self.context[rows], codes == self.codes[rows, None]
        described = describe(profiles, context, candidates)
        return Backtest(described, right, context, self.grid, profiles.centres)
