"""How often `knnlab errors` names a segment, on simulated errors with and without a cause.

    python benchmarks/segments.py [--tables 400]

The exit status is 1 if over 5% of the tables of some kind get a false alarm.
"""

import argparse
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import norm, t

from knnlab.diagnosis.rows import ValidationRows
from knnlab.diagnosis.segments import RISK, find_segments
from knnlab.evaluation.metrics import LabelledPredictions

# Each turns a standard normal value into an error, so that related rows can have related errors.
ERRORS = {
    "2% wrong": lambda z: z > norm.isf(0.02),
    "20% wrong": lambda z: z > norm.isf(0.2),
    "70% wrong": lambda z: z > norm.isf(0.7),
    "normal": lambda z: z,
    "log-normal": lambda z: np.exp(1.5 * z),
    "Cauchy": lambda z: t.ppf(norm.cdf(z), 1),
}
SHAPES = ("independent", "repeats", "few large repeats", "8 subjects", "60 subjects", "series")
SIZES = (100, 400, 1500, 5000)
CAUSES = {
    "a category": (lambda c: c["c1"] == "a", {"c1"}),
    "a number's top tenth": (lambda c: c["x0"] > 1.28, {"x0"}),
    "a number's middle": (lambda c: c["x0"].abs() < 0.25, {"x0"}),
    "a missing cell": (lambda c: c["x2"].isna(), {"x2"}),
    "the last third of time": (lambda c: c["time"] > 0.67, {"time"}),
    "two columns together": (lambda c: (c["c0"] == "a") & (c["x0"] > 0.52), {"c0", "x0"}),
}


def simulate(shape: str, errors: str, size: int, rng: np.random.Generator) -> ValidationRows:
    """Twelve columns, and errors that depend on none of them."""
    groups, values = np.arange(size), rng.normal(size=(size, 13))
    if shape == "repeats":
        groups = rng.integers(size // 4, size=size)
        values = values[groups]
    elif shape == "few large repeats":
        groups = np.repeat(groups, np.minimum(rng.zipf(2, size), size // 10))[:size]
        values = values[groups]
    elif shape.endswith("subjects"):  # of uneven sizes; every other column describes the subject
        count = int(shape.split()[0])
        groups = rng.choice(count, size, p=rng.dirichlet(np.full(count, 2.0)))
        own = np.append(np.tile([1.0, 0.3], 6), 0.6)
        values = np.sqrt(own) * values[groups] + np.sqrt(1 - own) * rng.normal(size=values.shape)
    elif shape == "series":
        values = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], values, axis=0)
    cells = pd.DataFrame(values[:, :8]).add_prefix("x")
    cells["x1"], cells["x3"] = np.exp(cells["x1"]), cells["x3"].round()
    cells["x2"] = cells["x2"].where(cells["x2"] < 1.28)
    for number, levels in enumerate((3, 5, 2, 26)):
        codes = (norm.cdf(values[:, 8 + number]) * levels).astype(int)
        cells[f"c{number}"] = pd.Categorical.from_codes(codes, [*map(chr, range(97, 97 + levels))])
    kinds = {name: "number" if name[0] == "x" else "category" for name in cells}
    order = np.arange(size) if shape == "series" else None
    return ValidationRows(answers(ERRORS[errors](values[:, 12]), groups), cells, kinds, order=order)


def answers(errors: np.ndarray, groups: np.ndarray) -> LabelledPredictions:
    true = errors.astype(int) if errors.dtype == bool else errors
    return LabelledPredictions(true, np.zeros_like(true)[:, None], groups, ("no", "yes"))


def false_alarms(shape: str, errors: str, tables: int) -> float:
    rng = np.random.default_rng([SHAPES.index(shape), [*ERRORS].index(errors)])
    drawn = (simulate(shape, errors, SIZES[n % len(SIZES)], rng) for n in range(tables))
    return float(np.mean([bool(find_segments(rows).found) for rows in drawn]))


def found(cause: str, size: int, is_number: bool, tables: int) -> float:
    """How often the first segment has just the cause's columns."""
    rng, (holds, columns), hits = np.random.default_rng(size), CAUSES[cause], 0
    for _ in range(tables):
        rows = simulate("independent", "normal", size, rng)
        if "time" in columns:  # as under a split by time
            cells, kinds = rows.cells.assign(time=np.linspace(0, 1, size)), {"time": "number"}
            rows = replace(rows, cells=cells, kinds={**rows.kinds, **kinds}, order=np.arange(size))
        inside, z = holds(rows.cells).to_numpy(), rows.answers.true
        errors = (
            z * np.where(inside, 2, 1) if is_number else z > norm.isf(np.where(inside, 0.4, 0.15))
        )
        segments = find_segments(replace(rows, answers=answers(errors, rows.answers.groups))).found
        hits += bool(segments) and set(segments[0].conditions) == columns
    return hits / tables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=400, help="of each kind")
    tables = parser.parse_args().tables
    rates = [[false_alarms(shape, errors, tables) for errors in ERRORS] for shape in SHAPES]
    print("Simulated tables with a false alarm")
    print(pd.DataFrame(rates, SHAPES, [*ERRORS]).map("{:.1%}".format).to_string())
    cases = {
        f"{size:,} rows, {'number' if is_number else 'classes'}": (size, is_number)
        for is_number in (False, True)
        for size in (750, 3000)
    }
    hits = [[found(cause, *case, tables // 8) for case in cases.values()] for cause in CAUSES]
    print("\nCauses named first: 40% against 15% wrong, or errors twice as large")
    print(pd.DataFrame(hits, [*CAUSES], [*cases]).map("{:.0%}".format).to_string())
    sys.exit(int(np.max(rates) > RISK))


if __name__ == "__main__":
    main()
