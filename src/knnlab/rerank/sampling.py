"""Samples of big data that keep its density: every row of a few compact regions."""

import numpy as np

REGIONS = 4
PILOT_ROWS = 100_000
BLOCK_ROWS = 1 << 15


def compact_regions(
    points: np.ndarray, scales: np.ndarray, limit: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the ascending numbers of at most `limit` rows, which fill a few boxes.

    Distances are measured on `points * scales`. Small data is returned whole.
    """
    if len(points) <= limit:
        return np.arange(len(points))
    pilot = points[rng.integers(len(points), size=PILOT_ROWS)]
    chosen = np.zeros(len(points), dtype=bool)
    for anchor in pilot[:REGIONS]:
        box = _box_around(anchor, pilot, scales, 0.9 * limit / REGIONS / len(points))
        chosen[_rows_inside(points, box)] = True
    rows = np.flatnonzero(chosen)
    # The limit can only be exceeded by many equal points, which no box can divide.
    return rows if len(rows) <= limit else np.sort(rng.choice(rows, limit, replace=False))


def _box_around(
    anchor: np.ndarray, pilot: np.ndarray, scales: np.ndarray, share: float
) -> dict[int, tuple[float, float]]:
    """Bound the columns in which the `share` of rows nearest to `anchor` differ from the rest."""
    reach = (np.abs(pilot - anchor) * scales).max(axis=1)
    inside = pilot[reach <= np.quantile(reach, share)]
    radius = (np.abs(inside - anchor) * scales).max()
    box = {}
    for column in np.argsort(-np.ptp(pilot, axis=0) * scales):
        if np.abs(pilot[:, column] - anchor[column]).max() * scales[column] > radius:
            half = radius / scales[column]
            box[int(column)] = (anchor[column] - half, anchor[column] + half)
    return box


def _rows_inside(points: np.ndarray, box: dict[int, tuple[float, float]]) -> np.ndarray:
    found = []
    for start in range(0, len(points), BLOCK_ROWS):
        block = points[start : start + BLOCK_ROWS]
        rows = np.arange(len(block))
        for column, (low, high) in box.items():
            values = block[rows, column]
            rows = rows[(values >= low) & (values <= high)]
        found.append(start + rows)
    return np.concatenate(found)
