"""Which rows train, which of those validate, and which are the test."""

import hashlib
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from knnlab.data.labels import label_codes
from knnlab.errors import UserError
from knnlab.features.dataset import Dataset, quoted
from knnlab.settings import SplitConfig
from knnlab.splitting.leaks import refuse_sorted_labels

MAX_VALIDATION_ROWS = 100_000
_BIN_ROWS = 20
MAX_UNDATED = 0.1  # of the rows
_SIZE_TOLERANCE = 0.25  # of the test set, when whole groups are drawn
_MIN_OTHER_CLASSES = 10  # validation rows outside the commonest class


class Fold(NamedTuple):
    """Positions, in file order, of rows to fit and of rows to predict."""

    fit: np.ndarray
    queries: np.ndarray


@dataclass(frozen=True)
class Split:
    train: np.ndarray
    test: np.ndarray
    fold: np.ndarray  # of each training row
    validates: np.ndarray  # whether a training row is a validation query
    forward: bool  # whether a fold is fitted on earlier folds only
    giveaways: tuple[str, ...] = ()  # features that all but give the training labels away
    crossed: np.ndarray | None = None  # as in the Dataset

    def folds(self, groups: np.ndarray | None) -> Iterator[Fold]:
        for number in np.unique(self.fold[self.validates]):
            fit = self.train[self.fold < number if self.forward else self.fold != number]
            queries = self.train[(self.fold == number) & self.validates]
            yield Fold(_apart_from(fit, queries, groups, self.crossed), queries)

    @cached_property
    def hash(self) -> str:
        parts = (self.train, self.test, self.fold, self.validates)
        digests = [hashlib.sha256(np.ascontiguousarray(part).data).digest() for part in parts]
        return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def make_split(data: Dataset, config: SplitConfig) -> Split:
    order = row_order(data, config)
    in_test = _test_rows(data, config, order)
    # Rows are scored only where both their subjects are drawn. Those with one are on neither side.
    crossed = None if config.path else data.crossed
    seconds = None
    if crossed is not None and config.name in ("group", "random", "stratified"):
        seconds = np.unique(crossed, return_inverse=True)[1]
        in_test &= draw(seconds, np.zeros_like(seconds), config.test_size, config.seed)
    test = np.flatnonzero(in_test)
    # A row with no place in time could belong on either side, so it is on neither.
    in_train = ~in_test if order is None else ~in_test & (order > -np.inf)
    # The owner of a test file has chosen both sides; what they share is reported with the score.
    groups = None if config.path else data.groups
    train = _apart_from(np.flatnonzero(in_train), test, groups, crossed)
    if not len(test) or len(train) < 2:
        raise UserError(
            f"split={config.name} with split.test_size={config.test_size} leaves {len(train):,} "
            f"training and {len(test):,} test rows of {len(in_test):,}. Change split.test_size."
        )
    random = np.random.default_rng(config.seed)
    forward = order is not None
    if order is None:
        fold = _folds(data, train, config, random)
    else:
        fold = _forward_folds(order[train], data.codes_at(train), config)
    candidates = np.flatnonzero(fold > 0) if forward else np.arange(len(train))
    if seconds is not None:
        candidates = np.flatnonzero(fold == pd.factorize(seconds[train])[0] % config.folds)
    if len(candidates) > MAX_VALIDATION_ROWS:
        candidates = random.choice(candidates, MAX_VALIDATION_ROWS, replace=False)
    validates = np.zeros(len(train), bool)
    validates[candidates] = True
    return Split(train, test, fold.astype(np.int16), validates, forward, crossed=crossed)


def row_order(data: Dataset, config: SplitConfig) -> np.ndarray | None:
    """Each row's place in a forward split, -inf where it has none; None under other splits."""
    if not config.forward:
        return None
    order = _days(data) if config.name == "time" else np.arange(len(data.labels), dtype=np.float64)
    if not config.by_class:
        return order
    placed = pd.Series(order).where(order > -np.inf)
    return placed.groupby(data.codes).rank(method="first", pct=True).fillna(-np.inf).to_numpy()


def _test_rows(data: Dataset, config: SplitConfig, order: np.ndarray | None) -> np.ndarray:
    rows = len(data.labels)
    size = _share_of(rows, config.test_size)
    if config.name == "file":
        return np.arange(rows) >= data.source.rows
    if config.name == "head":
        refuse_sorted_labels(data.codes)
        return np.arange(rows) < size
    if order is not None:
        return _latest(order, size)
    grouped = data.source.layout.group is not None
    if config.name == "group" and not grouped:
        raise UserError(
            "split=group needs the column that names each row's subject. Set data.group, or use "
            "split=stratified."
        )
    groups = np.arange(rows) if data.groups is None else data.groups
    # Repeats keep their places in the draw, so that finding one moves no other row.
    drawn = np.unique(groups) if grouped or data.source.layout.near_copies else np.arange(rows)
    ordinals, strata = np.arange(len(drawn)), np.zeros(len(drawn), np.uint64)
    if config.name == "stratified":
        # The bins of numbers come from the first rows, so that appended rows cannot move them.
        codes = label_codes(data.labels, edges_from=_BIN_ROWS)[drawn]
        ordinals = pd.Series(codes).groupby(codes).cumcount().to_numpy()
        keys = np.array([zlib.crc32(label.encode()) for label in data.classes])
        strata = codes if data.is_numeric else keys[codes]
    picked = np.zeros(rows, bool)
    picked[drawn] = draw(ordinals, strata, config.test_size, config.seed)
    if data.groups is not None:
        _even_out(picked, np.bincount(groups, minlength=rows), size)
    return picked[groups]


def _even_out(picked: np.ndarray, sizes: np.ndarray, wanted: int) -> None:
    """Move whole groups across while large ones leave the draw far from `wanted` rows."""
    while abs(excess := sizes[picked].sum() - wanted) > _SIZE_TOLERANCE * wanted:
        movable = np.flatnonzero((picked == (excess > 0)) & (sizes > 0))
        left = np.abs(abs(excess) - sizes[movable])
        if left.min() >= abs(excess) or (excess > 0 and len(movable) == 1):
            return
        picked[movable[left.argmin()]] ^= True


def _share_of(rows: int, share: float) -> int:
    return math.ceil(round(rows * share, 6))


def _days(data: Dataset) -> np.ndarray:
    days = data.features.days
    if days is None:
        raise UserError(
            "split=time needs the column that orders the rows, and this table has none. Set "
            "data.time, or use split=stratified."
        )
    missing = np.isnan(days)
    if not missing.any():
        return days
    if missing.mean() > MAX_UNDATED:
        raise UserError(
            f"split=time cannot place {missing.sum():,} rows that have no "
            f"{quoted(data.source.layout.time)} (the first is data row "
            f"{data.labels.index[missing.argmax()] + 1}). Fill it in, remove them, or use another "
            "split."
        )
    steps = np.diff(days[~missing])
    if (steps >= 0).all() or (steps <= 0).all():  # The file's order places them.
        return np.interp(np.arange(len(days)), np.flatnonzero(~missing), days[~missing])
    return np.where(missing, -np.inf, days)


def _latest(days: np.ndarray, size: int) -> np.ndarray:
    """The last `size` rows of a stable sort by time, found without sorting."""
    if size == 0:
        return np.zeros(len(days), bool)
    boundary = np.partition(days, -size)[-size]
    latest = days > boundary
    latest[np.flatnonzero(days == boundary)[latest.sum() - size :]] = True
    return latest


def _forward_folds(order: np.ndarray, codes: np.ndarray, config: SplitConfig) -> np.ndarray:
    """Fold 0 holds the earliest rows, and is only ever fitted."""
    most = len(order) // (config.folds + 1)
    size = min(_share_of(len(order), config.test_size), most)
    if size == 0:
        raise UserError(
            f"{len(order)} training rows cannot make {config.folds} folds. Lower split.folds."
        )
    # Rows of one class cannot tell models apart, so the folds reach back until there are others.
    needed = min(_MIN_OTHER_CLASSES, -(-_outside_commonest(codes) // 10))
    while _outside_commonest(codes[_latest(order, size * config.folds)]) < needed:
        if size * config.folds >= min(0.75 * len(order), len(order) - config.folds):
            raise UserError(
                "Nearly all of the later training rows are of one class, so they cannot tell "
                "models apart. Set split.by_class=true, or use split=stratified."
            )
        size = min(size + max(1, size // 4), (len(order) - 1) // config.folds)
    fold = np.zeros(len(order), np.int16)
    for folds_back in range(1, config.folds + 1):
        fold += _latest(order, size * folds_back)
    return fold


def _outside_commonest(codes: np.ndarray) -> int:
    return int(len(codes) - np.bincount(codes).max())


def _folds(
    data: Dataset, train: np.ndarray, config: SplitConfig, random: np.random.Generator
) -> np.ndarray:
    """Deal whole groups to the folds, class by class."""
    groups = train if data.groups is None else data.groups[train]
    _, first, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    if len(first) < 2:
        raise UserError(
            "The training rows are all one subject's, so none can validate. Check data.group."
        )
    shuffled = random.permutation(len(first))
    # Classes go by first appearance, so that the folds do not depend on how labels are spelt.
    classes = pd.factorize(data.codes_at(train[first]))[0]
    dealt = shuffled[np.argsort(classes[shuffled], kind="stable")]
    fold = np.empty(len(first), np.int16)
    fold[dealt] = np.arange(len(first)) % config.folds
    return fold[group_of_row]


def _apart_from(fit: np.ndarray, scored: np.ndarray, *groupings: np.ndarray | None) -> np.ndarray:
    """Drop from `fit` the rows that share a subject or a record with a scored row."""
    kept = fit
    for groups in (groups for groups in groupings if groups is not None):
        is_scored = np.zeros(len(groups), bool)
        is_scored[groups[scored]] = True
        kept = kept[~is_scored[groups[kept]]]
    if len(fit) and not len(kept):
        raise UserError(
            "Every training row shares its subject or its record with a row to be scored. Use "
            "split=group, or set data.group=null to score on subjects that the model has seen."
        )
    return kept


def draw(ordinals: np.ndarray, strata: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Pick `share` of the items: one at random from each run of about 1 / share in a stratum.

    An item's lot depends only on the seed, its stratum and its ordinal within that stratum.

    >>> int(draw(np.arange(1000), np.zeros(1000, int), 0.3, seed=1).sum())
    300
    """
    if share > 0.5:
        return ~draw(ordinals, strata, 1 - share, seed)
    picked, out_of = max(
        Fraction(share).limit_denominator(10**6), Fraction(1, 10**6)
    ).as_integer_ratio()
    run = ordinals.astype(np.int64) * picked // out_of
    start, end = -(-run * out_of // picked), -(-(run + 1) * out_of // picked)
    lots = _mix(
        _mix(strata.astype(np.uint64) << np.uint64(32) | np.uint64(seed)) + run.astype(np.uint64)
    )
    return ordinals == start + (lots % (end - start).astype(np.uint64)).astype(np.int64)


def _mix(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's hash. A library's generator could change, and move rows, with its version."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
