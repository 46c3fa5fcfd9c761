"""Finds the ways to group a table's rows that have the shape of subjects."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from knnlab.data.infer.kinds import names_subjects
from knnlab.data.labels import label_codes
from knnlab.splitting.audit.quick_model import comparable, sample_units, unlike
from knnlab.splitting.groups import is_nested, subject_codes

_FEW, _SOME, _MANY = 5, 10, 20  # subjects
_MAX_SHARE = 0.5  # of the rows, for one subject
_MAX_PAIRED, _MAX_DESCRIBING = 6, 30  # columns
_HEAD_ROWS, _COMPARED_ROWS, _DESCRIBED_ROWS = 2_000, 1_000, 20_000
# 12a and S12T3; L0001 and R0001; then codes that end in the number of a repeat.
_STEMS = (r"^(.*\d)\D+\d*$", r"^\D+(\d+)\D*$", r"^(.+).$", r"^(.+)..$", r"^(.+)...$")
TOGETHER, EVEN = "each one's rows lie together", "each has about as many rows"
ALIKE, NAMED = "each one's rows are alike", "it is written like an id"


@dataclass(frozen=True, eq=False)
class Subjects:
    """A way to group the rows, and the signs that its groups are subjects."""

    columns: tuple[str, ...]
    pattern: str | None
    codes: np.ndarray
    count: int
    signs: tuple[str, ...]
    is_number: bool  # whether a model would see the column as a number
    is_plain: bool  # False if the groups may as well be a category's levels

    @property
    def spare_signs(self) -> int:
        """The signs beyond those that so many groups need to be subjects."""
        return max(0, len(self.signs) - _signs_needed(self.count)) if len(self.columns) == 1 else 0

    @property
    def rank(self) -> tuple[int, bool]:
        """Higher for a grouping with more signs and, of two with as many, for an id."""
        return len(self.signs), NAMED in self.signs

    def lies_in(self, other: "Subjects") -> bool:
        return is_nested(self.codes, other.codes)


def _signs_needed(groups: int) -> int:
    return 2 if groups >= _SOME else 3


class SubjectFinder:
    """Looks for subjects in the columns of `frame`, of which a model sees only `features`."""

    def __init__(self, frame: pd.DataFrame, features: pd.DataFrame, labels: pd.Series) -> None:
        self._frame, self._features, self._labels = frame, features, labels
        self._classes = len(np.unique(label_codes(labels)))
        self._fewest_ids = 0 if labels.dtype.kind == "f" else 2 * self._classes

    def named(self) -> list[Subjects]:
        """Groupings by a column of text or whole numbers, by an id's stem, or by two columns."""
        spread = self._frame.iloc[:: max(1, len(self._frame) // _HEAD_ROWS)]
        names = [str(name) for name, column in spread.items() if _could_be_code(column)]
        found = [subjects for name in names for subjects in self._shaped((name,))]
        # Two columns name a subject, as a ward and a bed do, if neither alone has alike rows.
        whole = {subjects.columns[0] for subjects in found if ALIKE in subjects.signs}
        parts = [n for n in names if n not in whole and 1 < spread[n].nunique() < len(spread) / 4]
        parts = sorted(parts, key=lambda name: not names_subjects(name))[:_MAX_PAIRED]
        for pair in combinations(sorted(parts, key=names.index), 2):
            shaped = self._shaped(pair)
            found += [s for s in shaped if {EVEN, ALIKE} <= {*s.signs} and s.count >= _MANY]
        for name in names:
            for pattern in _stem_patterns(self._frame[name].head(_HEAD_ROWS).dropna()):
                # Any id has stems, so being one is no sign, and cut digits are often just a count.
                telling = {ALIKE} if pattern in _STEMS[2:] else {ALIKE, TOGETHER}
                shaped = self._shaped((name,), pattern)
                found += [s for s in shaped if EVEN in s.signs and telling & {*s.signs}]
        return found

    def described(self) -> Iterator[Subjects]:
        """Group by the columns that repeat together, as do the attributes of unnamed subjects."""
        head = self._frame[self._frame.columns.intersection(self._features.columns)]
        head = head.head(_DESCRIBED_ROWS).sample(frac=1, random_state=0)
        codes = {str(name): pd.factorize(column)[0] + 1 for name, column in head.items()}
        names = [name for name, own in codes.items() if 1 < own.max() <= len(head) / 2]
        names = sorted(names, key=lambda name: -codes[name].max())[-_MAX_DESCRIBING:]
        random = np.random.default_rng(0)
        hashes = {n: random.integers(2**56, size=codes[n].max() + 1)[codes[n]] for n in names}
        while len(names) > 1:  # Drop the column that the others tell least, until they tell all.
            whole = np.sum([hashes[name] for name in names], axis=0)
            told = [_told_by(whole - hashes[name], codes[name]) for name in names]
            if min(told) > 0.9:
                shaped = self._shaped(tuple(name for name in codes if name in names))
                yield from (subjects for subjects in shaped if subjects.count >= _MANY)
                return
            del names[np.argmin(told)]

    def _shaped(self, columns: tuple[str, ...], pattern: str | None = None) -> Iterator[Subjects]:
        """Yield the grouping with its signs, unless it cannot be one of subjects."""
        codes = subject_codes(self._frame, columns, pattern)
        known = codes[codes >= 0]
        sizes = np.bincount(known)
        count, repeats = len(sizes), len(known) - len(sizes)
        if count < _FEW or repeats < len(codes) / 10 or sizes.max() > _MAX_SHARE * len(codes):
            return
        codes = np.where(codes < 0, count + np.cumsum(codes < 0) - 1, codes)
        rows, last = sample_units(codes, _COMPARED_ROWS), self._frame[columns[-1]]
        # Groups are compared with those of the next value, so that a quantity shows as one.
        keys = [codes[rows]] if pattern else [self._frame[n].iloc[rows] for n in columns[:2]]
        orders = [rows[np.lexsort((codes[rows], comparable(pd.Series(key))))] for key in keys]
        runs = np.count_nonzero(np.diff(known)) + 1
        small, middle, large = np.quantile(sizes, [0.25, 0.5, 0.9])
        is_id = bool(pattern) or any(map(names_subjects, columns))
        holds = {
            TOGETHER: runs <= min(3 * count, count + 0.3 * repeats),
            EVEN: middle > 1
            and large <= (4 if count >= _MANY else 2) * small
            and sizes.max() < 20 * middle,
            ALIKE: all(self._are_alike(order, codes, columns) for order in orders),
            NAMED: is_id or (count >= _SOME and _are_numbered(last)),
        }
        signs = tuple(sign for sign in holds if holds[sign])
        is_plain = len(signs) >= _signs_needed(count)
        within, beside = _variation(self._labels.iloc[orders[0]], codes[orders[0]])
        if within < 0.05:  # The groups hold the label.
            if count < (self._fewest_ids if holds[NAMED] else _FEW * self._classes):
                return
            is_plain &= holds[NAMED] or columns[0] in self._features
        if is_number := last.dtype.kind == "f" and len(columns) == 1 and not pattern:
            is_code = {*signs} - {ALIKE} and within < 0.7 and 1 - beside < 0.3 * (1 - within)
        else:
            is_code = count >= _MANY or holds[TOGETHER] or within < 0.05
        if is_plain or (count >= _SOME and is_code):
            yield Subjects(columns, pattern, codes, count, signs, is_number, is_plain)

    def _are_alike(self, rows: np.ndarray, codes: np.ndarray, columns: tuple[str, ...]) -> bool:
        """Whether another column is constant within each group, or most vary far less there."""
        others = self._features.iloc[rows].drop(columns=list(columns), errors="ignore")
        left, attributes, count = [], 0, len(pd.unique(codes[rows]))
        for _, column in others.items():
            within, beside = _variation(column, codes[rows])
            if beside < 0.02:  # A column that only follows this one shows nothing.
                continue
            if within < 0.02 * beside:  # One with a value for each group may just rename it.
                attributes += 1 if column.nunique() > 0.9 * count else 2
            else:
                left.append(within / beside)
        return attributes >= 2 or (bool(left) and bool(np.median(left) < 0.5))


def _variation(column: pd.Series, codes: np.ndarray) -> tuple[float, float]:
    """How much rows differ within a group and between adjacent groups, where random rows have 1.

    The rows come sorted by group.
    """
    values, same = comparable(column), np.diff(codes) == 0
    chance = unlike(values, np.random.default_rng(0).permutation(values)).mean()
    if not chance or same.all() or not same.any():
        return 1.0, 0.0
    steps = unlike(values[1:], values[:-1]) / chance
    return float(steps[same].mean()), float(steps[~same].mean())


def _could_be_code(column: pd.Series) -> bool:
    """Whether it holds text or whole numbers. Fractions are measurements."""
    return column.dtype.kind != "f" or bool((column.dropna() % 1 == 0).all())


def _are_numbered(column: pd.Series) -> bool:
    """Whether the values are texts such as C017."""
    head = column.head(200).dropna().astype("str")
    return column.dtype.kind != "f" and head.str.fullmatch(r"[^\d\s]{1,12} ?\d+").mean() > 0.9


def _told_by(others: np.ndarray, codes: np.ndarray) -> float:
    """How far beyond chance the rows that share a value of `others` share their code, up to 1."""
    order = np.argsort(others, kind="stable")
    same = np.diff(others[order]) == 0
    if same.sum() < len(codes) / 3:
        return 0.5  # Too few rows agree to say, which is less damning than rows that disagree.
    chance = 1 - ((np.bincount(codes) / len(codes)) ** 2).sum()
    return float(1 - np.mean(np.diff(codes[order])[same] != 0) / chance)


def _stem_patterns(ids: pd.Series) -> list[str]:
    """Regular expressions for the parts of these ids that may name a subject."""
    if ids.nunique() <= max(_MANY, len(ids) / 10) or (ids.dtype.kind == "f" and not ids.is_unique):
        return []
    ids = ids.astype("str").str.removesuffix(".0")
    head = ids.head(200)
    if head.str.len().median() > 80 or head.str.contains(r"\d").mean() < 0.9:
        return []
    marks = Counter(mark for value in head for mark in set(re.findall(r"[\W_]", value)))
    common = [re.escape(mark) for mark in sorted(marks) if marks[mark] > len(head) / 2][:2]
    parts = ("^([^{0}]*){0}", "^(.*){0}", "{0}([^{0}]*)$", "{0}([^{0}]*){0}")
    patterns = [part.format(mark) for mark in common for part in parts]
    # In a plain counter every last digit is as common as any other, and its stem is row order.
    endings = ids.str[-1].value_counts(normalize=True)
    is_counter = len(endings) == 10 and endings.max() < 0.2 and ids.str[-2:].nunique() > 50
    patterns += _STEMS[:2] if is_counter else _STEMS
    stems = {pattern: head.str.extract(pattern)[0] for pattern in patterns}
    distinct = {tuple(s.dropna()): p for p, s in reversed(stems.items()) if s.notna().mean() > 0.5}
    return [pattern for pattern in stems if pattern in distinct.values()]
