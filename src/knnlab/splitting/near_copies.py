"""Finds records that were entered twice with small changes: rounded, or with one value altered."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from knnlab.data.repeats import linked
from knnlab.features.blocks import first_numbers

MAX_COPIES = 24
_MIN_COLUMNS, _MAX_COLUMNS, _MIN_LEVELS = 2, 32, 10
_MIN_COLUMNS_TO_FORGIVE_ONE = 5
_MAX_DIRECT_PAIRS = 3e7  # more are left to the compiled search, which takes longer to load
_CLOSED = 0.8  # this share of copies must be close to this share of the others in their set
# Widening the copies' radius by the factor _VALLEY may add less than this share of pairs.
_VALLEY, _MAX_IN_VALLEY = 1.5, 0.2


def ranks(column: pd.Series) -> np.ndarray:
    """Ranks between -0.5 and 0.5, which no unit or outlier distorts. A missing value is 0."""
    return (column.rank(pct=True) - 0.5).fillna(0).to_numpy(np.float32)


def squared_distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    distances = (-2 * queries) @ points.T
    distances += (points**2).sum(axis=1)
    distances += (queries**2).sum(axis=1)[:, None]
    return distances


def fine_columns(records: pd.DataFrame) -> list[str]:
    """The columns in which closeness is no accident.

    Coarse columns count only where there are too few fine ones, and enough of all together.
    """
    step = max(1, len(records) // 10_000)
    levels = {name: column.iloc[::step].nunique() for name, column in records.items()}
    names = [n for n in records.select_dtypes("float") if levels[n] >= _MIN_LEVELS]
    coarse = [
        n for n in records if levels[n] > 1 and n not in names and records[n].dtype.kind != "M"
    ]
    if len(names) < _MIN_COLUMNS_TO_FORGIVE_ONE <= len(names) + len(coarse):
        names += coarse
    return names[:_MAX_COLUMNS] if len(names) >= _MIN_COLUMNS else []


def measurements(records: pd.DataFrame) -> np.ndarray:
    """The ranks of the `fine_columns`, NaN where missing."""
    records = first_numbers(records, _MAX_COLUMNS)
    columns = [records[name] for name in fine_columns(records)]
    places = [np.where(c.isna(), np.nan, ranks(_as_number(c))) for c in columns]
    return np.column_stack(places) if places else np.empty((len(records), 0))


def close_rows(records: pd.DataFrame, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Sample rows so that most keep their copies; return them, and their ranks in the whole table.

    Copies are close in every column, so the sample is a slice along the finest one.
    """
    records = first_numbers(records, _MAX_COLUMNS)
    spread = records.iloc[:: max(1, len(records) // 50_000)]
    names = fine_columns(spread)
    if not names:
        return np.arange(0), np.empty((0, 0))
    finest = _as_number(records[max(names, key=lambda name: spread[name].nunique())])
    rows = np.argsort(finest.to_numpy())[max(0, (len(records) - size) // 2) :][:size]
    rows, places = np.random.default_rng(0).permutation(rows), []
    for name in names:
        known, own = np.sort(_as_number(spread[name]).dropna()), records[name].iloc[rows]
        place = np.add(*(np.searchsorted(known, _as_number(own), s) for s in ("left", "right")))
        places.append(np.where(own.isna(), np.nan, place / (2 * len(known)) - 0.5))
    return rows, np.column_stack(places).astype(np.float32)


def _as_number(column: pd.Series) -> pd.Series:
    return column.cat.codes if column.dtype == "category" else column


def copy_radius(points: np.ndarray, queries: int) -> float | None:
    """A distance that many pairs lie within, and next to none just beyond; None if there is none.

    Among rows drawn independently, the number of pairs grows at least in step with the distance.
    """
    if not points.shape[1]:
        return None
    left, _, distances = _close_pairs(points, queries)
    order = np.argsort(distances)
    # Past the distance at which rows' lists end, pairs are missing rather than absent.
    horizon = np.quantile(pd.Series(distances).groupby(left).max(), 0.1)
    left, distances = left[order], distances[order]
    radii = np.geomspace(0.002, 0.3, 60)
    within, beyond = np.searchsorted(distances, [radii, radii * _VALLEY], side="right")
    rows = np.searchsorted(np.sort(np.unique(left, return_index=True)[1]), within)
    spill = (beyond - within + 1) / (within + 1)
    fits = (rows >= max(10, 0.02 * queries)) & (spill < _MAX_IN_VALLEY)
    fits &= radii * _VALLEY < horizon
    if not fits.any():
        return None
    # The widest set of copies, and the emptiest stretch beyond it.
    fits &= within > within[fits].max() * (1 - _MAX_IN_VALLEY)
    return float(f"{radii[fits][spill[fits].argmin()] * _VALLEY**0.5:.2g}")


def copy_sets(points: np.ndarray, radius: float, queries: int | None = None) -> np.ndarray:
    """Number the rows so that near-copies of the first `queries` rows share a number with them."""
    if not points.shape[1]:
        return np.arange(len(points))
    left, right, _ = _close_pairs(points, queries or len(points), radius)
    sets = linked(len(points), left, right)
    # Copies are all close to each other. Rows on a grid, each next to a few others, form chains.
    others = np.bincount(sets)[sets] - 1
    close = np.bincount(left, minlength=len(points))
    if queries and np.mean(close[left] >= _CLOSED * others[left]) < _CLOSED:
        return np.arange(len(points))
    return sets


def _close_pairs(
    points: np.ndarray, queries: int, radius: float = np.inf
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of a query and a row near it, with their root mean square difference in rank.

    With enough columns, the one in which a pair differs most is left out. To find such pairs, the
    search runs three times, each time without a third of the columns.
    """
    width, k = points.shape[1], min(MAX_COPIES + 1, len(points) - 1)
    forgiven = int(width >= _MIN_COLUMNS_TO_FORGIVE_ONE)
    views = [np.arange(width) % 3 != third for third in range(3)] if forgiven else [slice(None)]

    def keep(rows: np.ndarray, near: np.ndarray) -> None:
        squares = (points[near] - points[rows, None]) ** 2
        compared = np.count_nonzero(~np.isnan(squares), axis=2) - forgiven
        squares = np.nan_to_num(squares)
        total = np.maximum(squares.sum(axis=2) - forgiven * squares.max(axis=2), 0)
        distances = np.where(
            2 * compared > width - forgiven, np.sqrt(total / np.maximum(compared, 1)), 1
        )
        close = (distances <= radius) & (near != rows[:, None])
        found.append(((rows[:, None] * len(points) + near)[close], distances[close]))

    found: list[tuple[np.ndarray, np.ndarray]] = []
    for view in views:
        _search(np.nan_to_num(points[:, view]), queries, k, keep)
    pairs, lengths = map(np.concatenate, zip(*found, strict=True))
    pairs, first = np.unique(pairs, return_index=True)
    return pairs // len(points), pairs % len(points), lengths[first]


def _search(
    points: np.ndarray, queries: int, k: int, keep: Callable[[np.ndarray, np.ndarray], None]
) -> None:
    if queries * len(points) <= _MAX_DIRECT_PAIRS:
        distances = squared_distances(points[:queries], points)
        keep(np.arange(queries), np.argpartition(distances, k - 1)[:, :k])
        return
    from knnlab.neighbors.index import Index
    from knnlab.neighbors.threads import thread_count

    points, threads = np.ascontiguousarray(points, np.float64), thread_count(None)
    Index.build(points, threads).search(
        points[:queries], k, 2.0, threads, lambda rows, _, near: keep(rows, near)
    )
