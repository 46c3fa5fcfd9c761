"""Finds the columns in which new rows differ from a model's training rows.

Every test compares a share of the new rows with that of the training rows. A difference must be
both significant (or small files would raise false alarms) and large (or big files would).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from knnlab.data.columnar import number_columns
from knnlab.features.dataset import Layout, names_of
from knnlab.features.encoding import Category
from knnlab.model.training_profile import (
    CategoryProfile,
    NumberProfile,
    TextProfile,
    TrainingProfile,
    coverage,
    group_size,
    lengths,
    shares_below,
    standard_ranks,
)
from knnlab.splitting.groups import subject_codes
from knnlab.text.terms import distinct_texts

MIN_SHIFT = 0.15  # of the rows: between ranges, between categories, or to and from missing
MIN_UNSEEN = 0.05  # of the rows: to values that training has not seen
MIN_FOREIGN = 0.25  # of the texts: to unfamiliar spelling, which a new topic has some of
_ODDS = 300  # against a column failing by chance; multiplied by the number of columns
_FAR, _FAR_IN_TIME = 3, 20  # a median this many training ranges away is always a finding
_SAMPLE_ROWS, _SAMPLE_CELLS = (1_000, 20_000), 2_000_000
_MAX_SWAP_SEARCH = 20
_MIN_SWAP_ROWS, _MIN_CONTRAST = 30, 0.3  # to tell two columns apart by their correlations


class DriftCheck:
    """Compares a uniform sample of a file, given chunk by chunk, with the training profile."""

    def __init__(self, profile: TrainingProfile, layout: Layout) -> None:
        self._profile, self._layout = profile, layout
        self._size = int(np.clip(_SAMPLE_CELLS // len(layout.columns), *_SAMPLE_ROWS))
        self._random, self._keys = np.random.default_rng(0), np.empty(0)
        self._sample, self._rows = pd.DataFrame(), 0

    def add(self, frame: pd.DataFrame) -> None:
        """Add a chunk. Each row draws a random key, and the sample keeps the smallest keys."""
        self._rows += len(frame)
        keys = self._random.random(len(frame))
        limit = self._keys.max() if len(self._keys) == self._size else 1.0
        rows = np.flatnonzero(keys < limit)
        rows = rows[np.argsort(keys[rows])[: self._size]]
        names = frame.columns.intersection([*self._profile.columns, *self._layout.subject_columns])
        parts = [self._sample] if len(self._keys) else []
        parts.append(frame[names].iloc[rows])
        keys = np.append(self._keys, keys[rows])
        kept = np.argsort(keys)[: self._size]
        self._sample, self._keys = pd.concat(parts).iloc[kept], keys[kept]

    def findings(self) -> dict[str, str]:
        """For each column that differs from training, a phrase that says how."""
        if not self._rows:
            return {}
        new, old = self._group_sizes()
        threshold = np.log(_ODDS * len(self._profile.columns))
        test = _ShareTest(len(self._sample), self._profile.rows, new, old, threshold)

        numbers = dict(number_columns(self._sample))

        def finding(name: str, given: str) -> str | None:
            """How the new column `given` differs from the training column `name`."""
            cells = numbers[given] if given in numbers else self._sample[given]
            return next(self._differences(name, cells, test), None)

        found = {name: text for name in self._profile.columns if (text := finding(name, name))}
        kinds = self._layout.columns
        for one, other in combinations(found if len(found) <= _MAX_SWAP_SEARCH else (), 2):
            if kinds[one] == kinds[other] and not (finding(one, other) or finding(other, one)):
                found[one] += f"; it may have been swapped with {other!r}"
        if pair := self._swapped_lookalikes(set(found), test):
            for one, other in (pair, pair[::-1]):
                found[one] = f"relates to the other columns as {other!r} did, as if swapped with it"
        return found

    def _swapped_lookalikes(self, unfit: set[str], test: "_ShareTest") -> tuple[str, str] | None:
        """Find two number columns with similar values that were swapped, by their correlations."""
        related, columns = self._profile.related, self._profile.columns
        usable = columns.keys() - {*unfit, *names_of(self._layout.time)}
        names = [name for name in related if name in usable]
        if len(names) < 3 or len(self._sample) < _MIN_SWAP_ROWS:
            return None
        old = pd.DataFrame(related, list(related)).loc[names, names].to_numpy()
        ranks = standard_ranks(self._sample[names])
        new = ranks.T @ ranks / len(ranks)
        test = replace(test, correlation=max(columns[name].correlation for name in names))
        best, pair = 2 * test.threshold, None
        for one, other in combinations(range(len(names)), 2):
            contrast = old[one] - old[other]
            contrast[[one, other]] = 0
            # `now` equals `before` if nothing has changed, and its negative after a swap.
            before, now = contrast @ contrast, contrast @ (new[one] - new[other])
            if before > _MIN_CONTRAST**2 and now < -before / 2:
                by_row = (ranks[:, one] - ranks[:, other]) * (ranks @ contrast)
                evidence = (before - now) ** 2 / (by_row.var() * (1 / test.draws).sum() + 1e-12)
                if evidence > best:
                    best, pair = evidence, (names[one], names[other])
        return pair

    def _group_sizes(self) -> tuple[float, float]:
        """The typical group size in the sample and in training. One unknown follows the other."""
        layout, old = self._layout, self._profile.group_size
        names = names_of(layout.group)
        if not names or not set(names) <= set(self._sample):
            return old or 1.0, old or 1.0
        new = group_size(subject_codes(self._sample, names, layout.group_pattern))
        return new, old or 1 + (new - 1) * self._rows / len(self._sample)

    def _differences(
        self, name: str, cells: np.ndarray | pd.Series, test: "_ShareTest"
    ) -> Iterator[str]:
        column, values = self._profile.columns[name], cells[pd.notna(cells)]
        missing = 1 - len(values) / len(cells)
        floor = MIN_SHIFT if len(values) else 0.0
        if replace(test, correlation=column.missing_correlation).differs(
            missing, column.missing, floor
        ):
            yield f"is empty in {_against(missing, column.missing)}"
        # New rows are expected to have new subjects, and other years, months and days.
        clock = self._layout.time if isinstance(self._layout.time, tuple) else ()
        if not len(values) or name in (*self._layout.subject_columns, *clock):
            return
        test = replace(test, correlation=column.correlation).among(1 - missing, 1 - column.missing)
        if column.categories:
            yield from _of_categories(column.categories, pd.Series(values), test)
        elif column.lengths:
            if column.texts:
                yield from _of_texts(column.texts, pd.Series(values), test)
            sizes = lengths(pd.Series(values))
            for text in _of_numbers(column.lengths, sizes, test, is_time=False):
                yield f"has changed in length, which {text}"
        elif column.numbers:
            is_time = name == self._layout.time
            yield from _of_numbers(column.numbers, np.asarray(values), test, is_time=is_time)


@dataclass(frozen=True)
class _ShareTest:
    """A likelihood-ratio test of two shares, allowing for correlated rows within a group."""

    new_rows: float
    old_rows: float
    new_group: float
    old_group: float
    threshold: float
    correlation: float = 0.0

    def among(self, new: float, old: float) -> "_ShareTest":
        """The same test on only these fractions of the new and of the old rows."""
        return replace(self, new_rows=self.new_rows * new, old_rows=self.old_rows * old)

    @property
    def draws(self) -> np.ndarray:
        """The effective sample sizes of the new and of the old rows."""
        rows = np.maximum([self.new_rows, self.old_rows], 1)
        sizes = np.minimum([self.new_group, self.old_group], rows)
        return rows / (1 + (sizes - 1) * self.correlation)

    def differs(self, new: ArrayLike, old: ArrayLike, floor: float) -> bool:
        """Whether any pair of shares is more than `floor` apart, and further than by chance."""
        shares = np.array([new, old], float).reshape(2, -1)
        if not (is_large := np.abs(shares[0] - shares[1]) > floor).any():
            return False
        draws = self.draws
        pooled = draws @ shares / draws.sum()
        evidence = draws @ (rel_entr(shares, pooled) + rel_entr(1 - shares, 1 - pooled))
        return bool((is_large & (evidence > self.threshold)).any())


def _of_numbers(
    trained: NumberProfile, values: np.ndarray, test: _ShareTest, *, is_time: bool
) -> Iterator[str]:
    low, high, others = trained.low, trained.high, np.sort(values[values != 0])
    median = np.median(others) if len(others) else 0.0
    span = f"{_number(low)} to {_number(high)}"
    moved = f"has a median of {_number(median)}, against {_number(trained.median)} in training"
    if trained.zeros > MIN_SHIFT:
        moved += " (zeros aside)"
    moved += f", where it ran from {span}"
    reach = (_FAR_IN_TIME if is_time else _FAR) * (high - low)
    if reach and not low - reach <= np.median(values) <= high + reach:
        yield moved
    if is_time or (trained.rising and values.min() >= high):  # expected to keep growing
        return
    if len(others) and trained.quantiles:
        among = test.among(len(others) / len(values), 1 - trained.zeros)
        shares = shares_below(others, np.array(trained.quantiles))
        # Where many values are 0, a share of the others makes a smaller share of the rows.
        if among.differs(shares, trained.shares, MIN_SHIFT / max(1 - trained.zeros, 0.5)):
            yield moved
        outside, expected = min(shares[0] + 1 - shares[-1], 1), 1 / (among.draws[1] + 1)
        if outside > expected and among.differs(outside, expected, MIN_UNSEEN):
            yield f"has {outside:.0%} of its values outside the training range, {span}"
    zeros = 1 - len(others) / len(values)
    if test.differs(zeros, trained.zeros, MIN_SHIFT):
        yield f"is 0 in {_against(zeros, trained.zeros)}"


def _of_categories(trained: CategoryProfile, values: pd.Series, test: _ShareTest) -> Iterator[str]:
    counts, levels = values.astype("str").value_counts(), tuple(trained.shares)
    places = Category(name="", levels=levels, fill=None, refuse_gaps=False).places(counts.index)
    shares = np.bincount(places + 1, counts, len(levels) + 1) / len(values)
    unseen, new, old = shares[0], shares[1:], np.array(list(trained.shares.values()))
    if unseen > trained.unseen and test.differs(unseen, trained.unseen, MIN_UNSEEN):
        example = counts.index[places < 0][0][:40]
        yield f"holds unseen categories, such as {example!r}, in {unseen:.0%} of the rows"
    if test.differs(new, old, MIN_SHIFT):
        most = np.abs(new - old).argmax()
        yield f"is {levels[most][:40]!r} in {_against(new[most], old[most])}"


def _of_texts(trained: TextProfile, values: pd.Series, test: _ShareTest) -> Iterator[str]:
    texts = distinct_texts(values)[1]  # One text, however often it comes, is one draw.
    share = float(np.mean(coverage(texts, trained.runs) < trained.floor))
    test = replace(test, new_rows=len(texts), old_rows=trained.texts)
    if share > trained.below and test.differs(share, trained.below, MIN_FOREIGN):
        yield f"has unfamiliar words in {share:.0%} of its texts, as if in another language"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def _against(new: float, old: float) -> str:
    return f"{new:.0%} of the rows, against {old:.0%} in training"


def finding_lines(findings: dict[str, str]) -> str:
    return "\n".join(f"  {name!r} {text}." for name, text in findings.items())
