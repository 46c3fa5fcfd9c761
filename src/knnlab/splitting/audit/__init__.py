"""The audit: finds what makes a table's rows depend on each other, and so how to split them.

A structure changes the split if it plainly looks like subjects (subjects.py) or like time
(orders.py), and if a small kNN scores worse when the split respects it (quick_model.py). A
structure that lowers the score but may be an ordinary column is left to the user, as an open
question. docs/scores.md gives the rules.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import TypeVar

import numpy as np
import pandas as pd

from knnlab.data.columnar import number_columns
from knnlab.data.labels import label_codes
from knnlab.data.vectors import vector_columns
from knnlab.features.blocks import without_blocks
from knnlab.features.dataset import Finding
from knnlab.splitting.audit.orders import Order, clock, runs_in_order, series, time_columns
from knnlab.splitting.audit.quick_model import MAX_ROWS, ROWS_PER_UNIT, Gap, QuickModel
from knnlab.splitting.audit.subjects import ALIKE, NAMED, SubjectFinder, Subjects
from knnlab.splitting.leaks import comes_in_runs
from knnlab.splitting.near_copies import close_rows, copy_radius, copy_sets

MIN_ROWS = 20
_MAX_NUMBERS, _MAX_TRIED, _COPY_QUERIES = 48, 6, 600
_STRETCHES = 5  # of an order, each of which is held out whole
# The plainer a structure's shape, the smaller the gap at which it matters.
_SLIGHT, _MATTERS, _LARGE = Gap(0.02, 2.5), Gap(0.1, 3.5), Gap(0.25, 4)

Structure = Subjects | Order
S = TypeVar("S", Subjects, Order)


def audit(frame: pd.DataFrame, features: Collection[str], labels: pd.Series) -> list[Finding]:
    """Return the structures that call for a stricter split or, if none does, one open question.

    `frame` holds the identifiers too, and `features` names the columns that a model sees.
    """
    frame = _narrowed(frame)
    inputs = frame[[name for name in features if name in frame]]
    if len(frame) < MIN_ROWS or inputs.empty:
        return []
    return _Audit(frame, inputs, labels).findings()


class _Audit:
    def __init__(self, frame: pd.DataFrame, features: pd.DataFrame, labels: pd.Series) -> None:
        # Only the quick model and the search for copies can compare texts and vectors.
        self._inputs, self._features = features, without_blocks(features)
        self._frame, self._labels = frame.drop(columns=vector_columns(frame)), labels
        self._model, self._classes = QuickModel(features, labels), label_codes(labels)
        self._gap, self._places = cache(self._measure), cache(self._place)

    def findings(self) -> list[Finding]:
        times = list(time_columns(self._frame))
        others = self._frame.drop(columns=[name for columns in times for name in columns])
        finder = SubjectFinder(others, self._features, self._labels)
        groupings = sorted(finder.named(), key=lambda s: s.rank, reverse=True)
        orders = [order for columns in times if (order := clock(self._frame, columns))]
        subjects, crossed = self._subjects([s for s in groupings if s.is_plain])
        order = self._first([order for order in orders if order.is_plain], _MATTERS)
        if subjects and order:  # Each stays if it matters beyond the other.
            if not subjects.spare_signs and not self._gap(subjects, order).exceeds(_MATTERS):
                subjects = None
            elif not self._gap(order, subjects).exceeds(_LARGE):
                order = None
        if not subjects and not order:
            orders += self._series()
            order = self._first([o for o in orders if self._is_series(o)], _MATTERS)
        plain: list[Structure] = [structure for structure in (subjects, order) if structure]
        plain.sort(key=lambda structure: -self._gap(structure).rise)
        found = [self._finding(structure, crossed=crossed) for structure in plain]
        if subjects:
            return found
        copies, gap = self._near_copies(order)
        if found:
            return found + copies
        groupings = [replace(grouping, is_plain=False) for grouping in groupings[:_MAX_TRIED]]
        doubtful: list[Structure] = [*groupings, *finder.described(), *orders]
        # Some rows of one subject may look like copies, and then explain little of its gap.
        bar = _LARGE._replace(rise=max(_LARGE.rise, 2 * gap))
        doubtful = [structure for structure in doubtful if self._gap(structure).exceeds(bar)]
        question = max(doubtful, key=lambda s: self._gap(s).standard_errors, default=None)
        return [self._finding(question, is_open=True)] if question else copies

    def _subjects(self, groupings: list[Subjects]) -> tuple[Subjects | None, Subjects | None]:
        """Choose the grouping with the most signs that matters, and any that crosses it."""
        mattering = [
            s
            for s in groupings[: 2 * _MAX_TRIED]
            if self._gap(s).exceeds(_SLIGHT if s.spare_signs else _MATTERS)
        ]
        if not mattering:
            return None, None
        best = [s for s in mattering if s.rank == mattering[0].rank]
        finest = [s for s in best if not any(o.count > s.count and o.lies_in(s) for o in best)]
        first = max(finest, key=lambda s: self._gap(s).standard_errors)
        # One column can give several groupings. Take the finest whose gap is nearly the largest.
        family = [s for s in mattering if {*s.columns} & {*first.columns}]
        most = max(self._gap(s).rise for s in family)
        chosen = max((s for s in family if self._gap(s).rise > 0.8 * most), key=lambda s: s.count)
        ids = [s for s in mattering if NAMED in s.signs and len(s.columns) == 1 and not s.pattern]
        other = self._first([s for s in ids if not s.lies_in(chosen)], _MATTERS, chosen)
        return (other, None) if other and chosen.lies_in(other) else (chosen, other)

    def _series(self) -> list[Order]:
        if self._labels.dtype.kind == "f" and runs_in_order(self._labels.to_numpy()):
            return []  # A file that is sorted by its label.
        return list(series(self._frame, self._features, _in_spells(self._classes)))

    def _is_series(self, order: Order) -> bool:
        """Whether this is the file's own order, and more than the runs of one column's values."""
        if order.columns or not order.is_plain or not self._gap(order).exceeds(_MATTERS):
            return False
        places, keys = self._places(order), self._keys(order)
        for name, column in self._frame.items():
            runs = np.diff(pd.factorize(column)[0], prepend=0).astype(bool).cumsum()
            if 2 * _STRETCHES <= runs[-1] + 1 <= min(len(runs) / 5, 2 * column.nunique()):
                gap = self._model.gap(keys, [str(name)], runs, places // ROWS_PER_UNIT)
                if not gap.exceeds(_MATTERS):
                    return False
        return True

    def _first(self, structures: Sequence[S], bar: Gap, given: Structure | None = None) -> S | None:
        return next((s for s in structures[:_MAX_TRIED] if self._gap(s, given).exceeds(bar)), None)

    def _measure(self, structure: Structure, given: Structure | None = None) -> Gap:
        """The structure's gap, under a split that already respects the `given` one."""
        units = self._places(structure) // ROWS_PER_UNIT if isinstance(structure, Order) else None
        barred = self._keys(given) if given else None
        keys, columns = self._keys(structure), structure.columns
        if isinstance(structure, Order) or not structure.is_plain:
            return self._model.gap(keys, columns, barred, units)
        is_balanced = not np.ptp(np.quantile(np.bincount(keys), [0.2, 0.8]))
        if not is_balanced and not {ALIKE, NAMED} & {*structure.signs}:  # as a sorted category
            return self._model.gap(keys, columns, barred, own="ignored")
        is_number = structure.is_number and not given
        return self._model.gap(keys, columns, barred, own="corrected" if is_number else "used")

    def _keys(self, structure: Structure) -> np.ndarray:
        """Number the sets of rows that are held out whole: subjects, or stretches of an order."""
        if isinstance(structure, Subjects):
            return structure.codes
        places = self._places(structure)
        if not self._is_by_class(structure):
            return places * _STRETCHES // len(places)
        shares = pd.Series(places).groupby(self._classes).rank(pct=True).to_numpy()
        return np.ceil(shares * _STRETCHES).astype(int)

    def _place(self, order: Order) -> np.ndarray:
        return np.argsort(np.argsort(order.times, kind="stable"))

    def _is_by_class(self, order: Order) -> bool:
        """Whether the classes come one after another, so that the last rows lack some."""
        classes = np.empty_like(self._classes)
        classes[self._places(order)] = self._classes
        early, late = (
            np.bincount(part, minlength=classes.max() + 1) / len(part)
            for part in np.split(classes, [len(classes) * 4 // 5])
        )
        differs = np.count_nonzero(late) == 1 or (
            np.abs(early - late).sum() / 2 > 0.4 and not _in_spells(classes)
        )
        return bool(self._labels.dtype.kind != "f" and differs and comes_in_runs(classes))

    def _near_copies(self, order: Order | None) -> tuple[list[Finding], float]:
        """The finding of near-copies, if they matter beyond the `order`, and their gap."""
        rows, points = close_rows(self._inputs, MAX_ROWS)
        if not (radius := copy_radius(points, min(len(rows), _COPY_QUERIES))):
            return [], 0
        model = QuickModel(self._inputs.iloc[rows], self._labels.iloc[rows])
        given = self._keys(order)[rows] if order else None
        gap = model.gap(copy_sets(points, radius, len(rows)), given=given)
        if not gap.exceeds(_MATTERS):
            return [], 0
        reason = "many rows are near-copies of others"
        return [Finding(kind="copies", radius=radius, reason=reason)], gap.rise

    def _finding(
        self, found: Structure, *, is_open: bool = False, crossed: Subjects | None = None
    ) -> Finding:
        columns = found.columns[0] if len(found.columns) == 1 else found.columns or None
        if isinstance(found, Order):
            finding = Finding(kind="order", column=columns, reason=found.reason, is_open=is_open)
            return finding.model_copy(update={"by_class": self._is_by_class(found)})
        return Finding(
            kind="group",
            column=columns,
            pattern=found.pattern,
            reason=", ".join([f"{found.count:,} different values", *found.signs]),
            is_open=is_open,
            crossed=crossed.columns[0] if crossed else None,
        )


def _in_spells(classes: np.ndarray) -> bool:
    """Whether each class lasts a while and comes back often, as in no file sorted by label."""
    changes = int(np.count_nonzero(np.diff(classes)))
    return comes_in_runs(classes) and changes > 5 * len(np.unique(classes))


def _narrowed(frame: pd.DataFrame) -> pd.DataFrame:
    """Thin out many number columns, but keep likely ids and clocks: whole or rising numbers."""
    names = [name for name, _ in number_columns(frame)]
    if len(names) <= _MAX_NUMBERS:
        return frame
    first = np.nan_to_num(frame.head(500)[names].to_numpy().T)
    kept = np.zeros(len(names), bool)
    kept[:: -(-len(kept) // _MAX_NUMBERS)] = kept[:4] = kept[-4:] = True
    for stands_out in ((first % 1 == 0).all(axis=1), (np.diff(first) >= 0).mean(axis=1) > 0.95):
        kept |= stands_out & (stands_out.sum() <= _MAX_NUMBERS)
    dropped = {name for name, keep in zip(names, kept, strict=True) if not keep}
    return frame[[name for name in frame.columns.tolist() if name not in dropped]]
