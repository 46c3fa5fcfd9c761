"""How often the 95% interval of a regression score holds the score on fresh rows. All simulated.

python benchmarks/score_intervals.py [--tables 400]

Each table is split as knnlab splits it: a quarter of the groups, or of the rows, is tested, and the
rest is validated in five folds. The model is a kNN at k = 15.
"""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial import cKDTree

from knnlab.evaluation.answers import NONE
from knnlab.evaluation.metrics import LabelledPredictions

SCORES = ("rmse", "mae", "r2")
FRESH_ROWS = 20_000
Table = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # features, labels, groups
Simulator = Callable[[np.random.Generator, int], Table]


def independent(label: Callable[[np.random.Generator, np.ndarray], np.ndarray]) -> Simulator:
    def draw(random: np.random.Generator, rows: int) -> Table:
        X = random.normal(size=(rows, 2))
        return X, label(random, X[:, 0]), None

    return draw


def grouped(size: int, effect: float, uneven: bool = False) -> Simulator:
    """Each group has its own level of one feature, and an offset that no feature shows."""

    def draw(random: np.random.Generator, rows: int) -> Table:
        count = rows // size
        groups = np.repeat(np.arange(count), random.geometric(1 / size, count) if uneven else size)
        X = np.column_stack([random.normal(size=len(groups)), random.normal(size=count)[groups]])
        noise = effect * random.normal(size=count)[groups] + random.normal(0, 0.5, len(groups))
        return X, X.sum(axis=1) + noise, groups

    return draw


def zero_inflated(rate: float, sigma: float) -> Simulator:
    def label(random: np.random.Generator, x: np.ndarray) -> np.ndarray:
        is_paid = random.random(len(x)) < 2 * rate / (1 + np.exp(-2 * x))
        return is_paid * random.lognormal(5 + x / 3, sigma)

    return independent(label)


normal = independent(lambda random, x: x + random.normal(size=len(x)))
student = independent(lambda random, x: x + random.standard_t(3, len(x)))
lognormal = independent(lambda random, x: random.lognormal(x / 2, 1))
outliers = independent(lambda r, x: x + r.normal(0, np.where(r.random(len(x)) < 0.01, 10, 0.5)))
KINDS: dict[str, tuple[Simulator, int]] = {
    "normal errors, 60 rows": (normal, 60),
    "normal errors, 1,000 rows": (normal, 1000),
    "Student's t(3), 1,000 rows": (student, 1000),
    "lognormal, 200 rows": (lognormal, 200),
    "lognormal, 2,000 rows": (lognormal, 2000),
    "1% outliers, 600 rows": (outliers, 600),
    "80% zeros, 400 rows": (zero_inflated(0.2, 1), 400),
    "90% zeros, 1,500 rows": (zero_inflated(0.1, 1), 1500),
    "80% zeros, heavier tail": (zero_inflated(0.2, 1.5), 1500),
    "12 groups": (grouped(30, 1), 360),
    "30 groups": (grouped(20, 1), 600),
    "30 groups, large offsets": (grouped(20, 3), 600),
    "30 uneven groups": (grouped(20, 1, uneven=True), 600),
    "200 groups": (grouped(5, 1), 1000),
}


def predicted(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return y[cKDTree(X).query(queries, 15)[1]].mean(axis=1, keepdims=True)


def trials(
    draw: Simulator, rows: int, tables: int
) -> Iterator[tuple[LabelledPredictions, LabelledPredictions, dict[str, float]]]:
    """Yield each table's test rows, its validation rows, and its model's scores on fresh rows."""
    for seed in range(tables):
        random = np.random.default_rng([rows, seed])
        X, y, groups = draw(random, rows)
        units = np.arange(len(y)) if groups is None else groups
        fold = np.where(units % 4 == 0, -1, units % 5)
        made = np.empty((len(y), 1))
        for number in np.unique(fold):
            fitted = (fold != number) & (fold >= 0)
            made[fold == number] = predicted(X[fitted], y[fitted], X[fold == number])
        table = LabelledPredictions(y, made, NONE() if groups is None else groups)
        new_X, new_y, _ = draw(random, FRESH_ROWS)
        fresh = LabelledPredictions(new_y, predicted(X[fold >= 0], y[fold >= 0], new_X))
        yield table.take(fold < 0), table.take(fold >= 0), fresh.scores()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=400)
    tables = parser.parse_args().tables
    print(f"{'':28}", *(f"{name:>6}" for name in SCORES), " median rmse_high / rmse_low")
    for kind, (draw, rows) in KINDS.items():
        held, widths = [], []
        for test, validation, fresh in trials(draw, rows, tables):
            ends = {name: test.interval(name, validation=validation) for name in SCORES}
            held.append([low <= fresh[name] <= high for name, (low, high) in ends.items()])
            widths.append(ends["rmse"][1] / ends["rmse"][0])
        shares = (f"{share:6.1%}" for share in np.mean(held, axis=0))
        print(f"{kind:28}", *shares, f"{np.median(widths):6.2f}", flush=True)


if __name__ == "__main__":
    main()
