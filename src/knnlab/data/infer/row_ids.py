"""Tell whole numbers that number the rows from whole numbers that measure something."""

import numpy as np

_MIN_ROWS = 10  # fewer rows may be in order by chance
# The standard deviation of the log gaps between uniformly random points.
_LOG_SPACING_DEVIATION = 1.28


def numbers_rows(values: np.ndarray) -> bool:
    """Say whether mostly distinct whole numbers, in the file's order, are row ids."""
    distinct = np.unique(values)
    if len(distinct) >= 0.98 * len(values) and fills_range(distinct):
        return True
    steps = np.diff(values)
    # An id may start again: in each class of a sorted file, or where rows were appended.
    if len(distinct) < _MIN_ROWS or min((steps > 0).mean(), (steps < 0).mean()) > 0.1:
        return False
    return not _spaced_like_measurements(distinct, ties=int((steps == 0).sum()))


def fills_range(values: np.ndarray) -> bool:
    """Say whether the values, in any order, count from 0, 1, 101, 1001 or so, with few holes."""
    distinct = np.unique(values)
    low, span = distinct[0], np.ptp(distinct) + 1
    is_start = low <= max(1, span / 100) or (low > 100 and np.log10(low - 1).is_integer())
    most = 1.5 * len(distinct) if len(distinct) >= 50 else len(distinct)
    return bool(len(distinct) >= 5 and is_start and span <= most)


def _spaced_like_measurements(distinct: np.ndarray, ties: int) -> bool:
    """Whether sorted values repeat or thin out towards an end, as measurements do and ids don't."""
    spacing = np.diff(distinct)
    # Independent values are equal about half as often as they are 1 apart.
    if np.count_nonzero(spacing == 1) > 4 * ties + 8:
        return False
    if ties > 1:
        return True
    logs, tenth = np.log(spacing), max(2, len(spacing) // 10)
    middle = logs[2 * tenth : -2 * tenth]
    for end in (logs[:tenth], logs[-tenth:], np.r_[logs[:tenth], logs[-tenth:]]):
        error = _LOG_SPACING_DEVIATION * np.sqrt(1 / len(end) + 1 / len(middle))
        if end.mean() - middle.mean() > max(np.log(2), 3 * error):
            return True
    return False
