"""Which rows train, which of those validate, and which are the test."""

import hashlib
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from knnlab.config.schema import SplitConfig
from knnlab.errors import UserError
from knnlab.evaluation.leaks import refuse_sorted_labels
from knnlab.evaluation.sampling import draw
from knnlab.features.dataset import Dataset

MAX_VALIDATION_ROWS = 100_000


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

    def folds(self, groups: np.ndarray | None) -> Iterator[Fold]:
        for number in np.unique(self.fold[self.validates]):
            fit = self.train[self.fold < number if self.forward else self.fold != number]
            queries = self.train[(self.fold == number) & self.validates]
            yield Fold(_apart_from(fit, queries, groups), queries)

    @cached_property
    def hash(self) -> str:
        parts = (self.train, self.test, self.fold, self.validates)
        digests = [hashlib.sha256(np.ascontiguousarray(part).data).digest() for part in parts]
        return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def make_split(data: Dataset, config: SplitConfig) -> Split:
    in_test = _test_rows(data, config)
    test = np.flatnonzero(in_test)
    train = _apart_from(np.flatnonzero(~in_test), test, data.groups)
    if not len(test) or len(train) < 2:
        raise UserError(
            f"split={config.name} with split.test_size={config.test_size} leaves {len(train):,} "
            f"training and {len(test):,} test rows of {len(in_test):,}. Change split.test_size."
        )
    random = np.random.default_rng(config.seed)
    forward = config.name == "time"
    fold = _forward_folds(data, train, config) if forward else _folds(data, train, config, random)
    candidates = np.flatnonzero(fold > 0) if forward else np.arange(len(train))
    if len(candidates) > MAX_VALIDATION_ROWS:
        candidates = random.choice(candidates, MAX_VALIDATION_ROWS, replace=False)
    validates = np.zeros(len(train), bool)
    validates[candidates] = True
    return Split(train, test, fold.astype(np.int16), validates, forward)


def _test_rows(data: Dataset, config: SplitConfig) -> np.ndarray:
    rows = len(data.labels)
    size = _share_of(rows, config.test_size)
    if config.name == "head":
        refuse_sorted_labels(data.codes)
        return np.arange(rows) < size
    if config.name == "time":
        return _latest(_days(data), size)
    grouped = data.source.layout.group is not None
    if config.name == "group" and not grouped:
        raise UserError(
            "split=group needs the column that names each row's subject. Set data.group, or use "
            "split=stratified."
        )
    groups = np.arange(rows) if data.groups is None else data.groups
    # Repeats keep their places in the draw, so that finding one moves no other row.
    drawn = np.unique(groups) if grouped else np.arange(rows)
    ordinals, strata = np.arange(len(drawn)), np.zeros(len(drawn), np.uint64)
    if config.name == "stratified":
        codes = data.codes[drawn]
        ordinals = pd.Series(codes).groupby(codes).cumcount().to_numpy()
        strata = np.array([zlib.crc32(label.encode()) for label in data.classes])[codes]
    picked = np.zeros(rows, bool)
    picked[drawn] = draw(ordinals, strata, config.test_size, config.seed)
    return picked[groups]


def _share_of(rows: int, share: float) -> int:
    return math.ceil(round(rows * share, 6))


def _days(data: Dataset) -> np.ndarray:
    days = data.features.days
    if days is None:
        raise UserError(
            "split=time needs the column that orders the rows, and this table has none. Set "
            "data.time, or use split=stratified."
        )
    if (gaps := np.isnan(days)).any():
        raise UserError(
            f"split=time cannot place {gaps.sum():,} rows that have no {data.source.layout.time!r} "
            f"(the first is data row {data.labels.index[gaps.argmax()] + 1}). Fill it in, remove "
            "them, or use another split."
        )
    return days


def _latest(days: np.ndarray, size: int) -> np.ndarray:
    """The last `size` rows of a stable sort by time, found without sorting."""
    if size == 0:
        return np.zeros(len(days), bool)
    boundary = np.partition(days, -size)[-size]
    latest = days > boundary
    latest[np.flatnonzero(days == boundary)[latest.sum() - size :]] = True
    return latest


def _forward_folds(data: Dataset, train: np.ndarray, config: SplitConfig) -> np.ndarray:
    """Fold 0 holds the earliest rows, and is only ever fitted."""
    days = _days(data)[train]
    size = min(_share_of(len(train), config.test_size), len(train) // (config.folds + 1))
    if size == 0:
        raise UserError(
            f"{len(train)} training rows cannot make {config.folds} folds. Lower split.folds."
        )
    fold = np.zeros(len(train), np.int16)
    for folds_back in range(1, config.folds + 1):
        fold += _latest(days, size * folds_back)
    return fold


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
    classes = pd.factorize(data.codes[train[first]])[0]
    dealt = shuffled[np.argsort(classes[shuffled], kind="stable")]
    fold = np.empty(len(first), np.int16)
    fold[dealt] = np.arange(len(first)) % config.folds
    return fold[group_of_row]


def _apart_from(fit: np.ndarray, scored: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Drop from `fit` the rows that share a subject or a record with a scored row."""
    if groups is None:
        return fit
    is_scored = np.zeros(len(groups), bool)
    is_scored[groups[scored]] = True
    kept = fit[~is_scored[groups[fit]]]
    if len(fit) and not len(kept):
        raise UserError(
            "Every training row shares its subject or its record with a row to be scored. Use "
            "split=group, or set data.group=null to score on subjects that the model has seen."
        )
    return kept
