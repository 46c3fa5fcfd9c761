"""The structures that could make rows depend on each other. Names play no part."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

import numpy as np
import pandas as pd

from knnlab.evaluation.audit.near_copies import copy_radius, copy_sets, measurements
from knnlab.evaluation.audit.sample import AuditSample

MIN_GROUPS = 5
FEW_LEVELS = 20
_MAX_GROUP_SHARE = 0.6
_MIXED = 0.1  # groups have one label each if they mix labels less than this part of chance
_WINDOWS = (2, 16, 128)  # rows on either side, in an order
_LIFETIME = np.timedelta64(30 * 365, "D")
# 12a and S12T3; then codes that end in a take's number.
_STEMS = (r"^(.*\d)\D+\d*$", r"^(.+).$", r"^(.+)..$", r"^(.+)...$")


@dataclass(frozen=True)
class Structure:
    """Rows that share a value, that are near-copies, or that are close in an order."""

    kind: Literal["group", "copies", "order"]
    column: str | None = None  # None for near-copies, and for the order of the file
    pattern: str | None = None  # of a group: the part of the value that names it
    radius: float | None = None  # of near-copies


@dataclass(frozen=True)
class Relation:
    """A structure in the sample: two rows are related if their keys differ by at most `width`."""

    structure: Structure
    keys: np.ndarray  # NaN for a row that is related to none
    width: float = 0
    # Whether keys run along a quantity, in which neighbours are close with no structure at all.
    graded: bool = False
    # Blocks of a sorted file, in which rows are alike with no structure at all.
    blocks: np.ndarray | None = None
    # How much it takes to count; see `evidence.BARS`.
    bar: Literal["one label", "low", "usual", "drift", "high", "hidden", "closeness"] = "low"

    def holds(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.abs(self.keys.take(left) - self.keys.take(right)) <= self.width

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Related rows that follow each other in the order of the keys."""
        order = np.argsort(self.keys)
        related = self.holds(order[1:], order[:-1])
        return order[1:][related], order[:-1][related]


def group_relations(frame: pd.DataFrame, sample: AuditSample) -> Iterator[Relation]:
    """Columns whose values repeat, and the stems of identifiers."""
    for name, column in frame.iloc[sample.rows].items():
        if column.dtype.kind == "M":
            continue
        relation = group_relation(Structure("group", str(name)), column, sample.classes)
        # A quantity's commonest value, such as 0, names no group.
        is_heaped = (
            relation.graded
            and relation.bar != "one label"
            and (column.value_counts(normalize=True).max() > _MAX_GROUP_SHARE / 3)
        )
        if not is_heaped and could_split(relation.keys, sample.classes):
            yield relation
        for pattern in _stem_patterns(column.dropna()):
            relation = group_relation(
                Structure("group", str(name), pattern), column, sample.classes
            )
            if could_split(relation.keys, sample.classes):
                yield relation


def group_relation(structure: Structure, column: pd.Series, classes: np.ndarray) -> Relation:
    codes, levels = pd.factorize(stems(column, structure.pattern), sort=True)
    relation = Relation(structure, _as_keys(codes), graded=column.dtype.kind == "f")
    left, right = relation.pairs()
    by_chance = np.mean(classes[1:] != classes[:-1])
    if len(left) and np.mean(classes[left] != classes[right]) < _MIXED * by_chance:
        return replace(relation, bar="one label")
    if column.dtype == "str":
        return relation
    return replace(relation, bar="high" if len(levels) < FEW_LEVELS else "usual")


def stems(column: pd.Series, pattern: str | None) -> pd.Series:
    """The part of each value in the pattern's parentheses; the whole of one that does not match."""
    if pattern is None:
        return column
    text = _as_text(column)
    return text.str.extract(pattern)[0].fillna(text)


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype("str").str.removesuffix(".0")


def copy_relations(features: pd.DataFrame, sample: AuditSample) -> Iterator[Relation]:
    points = measurements(features.iloc[sample.rows])
    if radius := copy_radius(points, sample.queries):
        keys = _as_keys(copy_sets(points, radius, sample.queries))
        if could_split(keys, sample.classes):
            yield Relation(Structure("copies", radius=radius), keys)


def order_relations(
    frame: pd.DataFrame,
    features: pd.DataFrame,
    classes: np.ndarray,
    clocks: Collection[str],
    sample: AuditSample,
) -> Iterator[Relation]:
    """Each order at several widths: the columns that may be time, then the file's own order."""
    events, in_order = event_columns(frame, clocks), sorted_by(features)
    times = [*events, *(name for name in in_order if name not in events and _ticks(frame[name]))]
    for name in times:
        keys = places(frame[name])[sample.rows].astype(np.float32)
        yield from _windows(Relation(Structure("order", name), keys), len(frame), broad=True)
    if any(runs_in_order(frame[name]) for name in times):
        return
    # A list of combinations of a few levels is in some order of their values.
    is_coarse = all(features[name].iloc[sample.rows].nunique() <= FEW_LEVELS for name in features)
    relation = Relation(
        Structure("order", next(iter(in_order), None)),
        sample.rows.astype(np.float32),
        blocks=_sorted_blocks(features.iloc[np.sort(sample.rows)], classes, sample.rows),
        bar="closeness" if is_coarse else "usual",
    )
    # Along a measurement that the file is sorted by, the label may change slowly as well.
    yield from _windows(relation, len(frame), broad=not in_order)


def hidden_orders(
    frame: pd.DataFrame, clocks: Collection[str], sample: AuditSample
) -> Iterator[Relation]:
    """Any number, date or numbered id whose values mostly differ: it may be a shuffled time."""
    events = event_columns(frame, clocks)
    for name, part in frame.iloc[sample.rows].items():
        if name in events or part.dtype == "category" or part.nunique() < len(part) / 2:
            continue
        if part.dtype == "str" and not part.dropna().str.fullmatch(r"\d{1,15}").all():
            continue
        column = pd.to_numeric(frame[name], errors="coerce") if part.dtype == "str" else frame[name]
        if part.notna().mean() < 0.9 or runs_in_order(column):
            continue
        keys = np.searchsorted(np.sort(column.to_numpy()), column.to_numpy()[sample.rows])
        keys = np.where(part.isna(), np.nan, keys).astype(np.float32)
        relation = Relation(Structure("order", str(name)), keys, bar="hidden")
        yield from islice(_windows(relation, len(frame), broad=False), 2)


def _windows(relation: Relation, rows: int, *, broad: bool) -> Iterator[Relation]:
    for width in (width for width in _WINDOWS if width < rows / 20):
        yield replace(relation, width=width, graded=True)
    if broad:
        yield replace(
            relation, width=rows / 10, bar="drift" if relation.bar == "usual" else relation.bar
        )


def sorted_by(features: pd.DataFrame) -> list[str]:
    return [name for name in features.select_dtypes("float") if runs_in_order(features[name])]


def event_columns(frame: pd.DataFrame, clocks: Collection[str]) -> list[str]:
    """The dates and clocks that may say when a row was recorded, those in file order first."""
    events = {}
    for name in (
        name for name, dtype in frame.dtypes.items() if dtype.kind == "M" or name in clocks
    ):
        column = frame[name].dropna()
        if len(column) < 0.9 * len(frame) or column.head(100_000).nunique() < MIN_GROUPS:
            continue
        in_order = runs_in_order(column)
        # Shuffled dates that span a lifetime are births or the like, not the times of recording.
        if in_order or name in clocks or column.max() - column.min() < _LIFETIME:
            events[str(name)] = in_order
    return sorted(events, key=lambda name: not events[name])


def runs_in_order(column: pd.Series) -> bool:
    steps = np.sign(np.diff(column.dropna().to_numpy()[:100_000]).astype(np.float64))
    moves = np.count_nonzero(steps)
    return bool(moves >= 20 and abs(steps.sum()) >= 0.96 * moves)


def is_one_run_each(classes: np.ndarray) -> bool:
    return bool(np.count_nonzero(np.diff(classes)) < 1.5 * np.count_nonzero(np.bincount(classes)))


def places(column: pd.Series) -> np.ndarray:
    """Each row's place in the column's order; equal values keep the file's. NaN if missing."""
    place = np.empty(len(column))
    place[np.argsort(column.to_numpy(), kind="stable")] = np.arange(len(column))
    return np.where(column.isna(), np.nan, place)


def _ticks(column: pd.Series) -> bool:
    """Whether the values step evenly and seldom repeat, as a clock's do."""
    steps = np.abs(np.diff(column.dropna().to_numpy()[:100_000]))
    step = np.median(steps)
    return bool(step > 0 and np.isclose(steps, step, rtol=0.05).mean() > 0.8)


def _sorted_blocks(in_order: pd.DataFrame, classes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Number each of `rows` by its block, if the file is sorted by columns of repeating values."""
    columns = [pd.factorize(in_order[name], use_na_sentinel=False)[0] for name in in_order]
    columns = [codes for codes in columns if codes.max() < len(rows) / 5]
    columns.append(pd.factorize(classes[np.sort(rows)])[0])
    blocks = np.zeros(len(rows), np.int64)
    for _ in range(4):  # sort keys
        for codes in columns:
            finer = pd.factorize(blocks * len(rows) + codes)[0]
            if finer.max() > blocks.max() and np.count_nonzero(np.diff(finer)) == finer.max():
                blocks = finer
                break
        else:
            break
    return blocks[rows.argsort().argsort()]


def _stem_patterns(ids: pd.Series) -> list[str]:
    if ids.dtype.kind == "f" and not ((ids.to_numpy() % 1 == 0).all() and ids.is_unique):
        return []
    if ids.nunique() <= max(FEW_LEVELS, len(ids) / 10):
        return []
    ids = _as_text(ids.head(1_000))
    head = ids.head(200)
    if head.str.len().median() > 80 or head.str.count(r"\s").median() > 2:
        return []  # prose
    marks = Counter(mark for value in head for mark in set(re.findall(r"[\W_]", value)))
    common = [re.escape(mark) for mark, count in marks.most_common(2) if count > len(head) / 2]
    parts = ("^([^{0}]*){0}", "^(.*){0}", "{0}([^{0}]*)$", "{0}([^{0}]*){0}")
    patterns = [part.format(mark) for mark in common for part in parts]
    # In a plain counter every last digit is as common as any other, and its stem is row order.
    endings = ids.str[-1].value_counts(normalize=True)
    is_counter = len(endings) == 10 and endings.max() < 0.2 and ids.str[-2:].nunique() > 50
    patterns += _STEMS[:1] if is_counter else _STEMS
    return [pattern for pattern in patterns if head.str.extract(pattern)[0].notna().mean() > 0.5]


def _as_keys(codes: np.ndarray) -> np.ndarray:
    return np.where(codes < 0, np.nan, codes).astype(np.float32)


def could_split(keys: np.ndarray, classes: np.ndarray, per_class: int = 3) -> bool:
    """Whether whole groups can be held out, and still leave most classes on both sides."""
    known = ~np.isnan(keys)
    codes, classes = keys[known].astype(np.int64), classes[known]
    sizes = np.bincount(codes)
    if np.count_nonzero(sizes > 1) < MIN_GROUPS or sizes.max() > _MAX_GROUP_SHARE * len(keys):
        return False
    groups_per_class = np.bincount(pd.unique(classes * len(sizes) + codes) // len(sizes))
    return bool(np.median(groups_per_class[classes]) >= per_class)
