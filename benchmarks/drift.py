"""How often `knnlab check` passes fresh rows, and names a broken column. See README.md.

    python benchmarks/drift.py [TABLE.csv ...]

The shapes are simulated. Each TABLE is split at random into training rows and fresh ones.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator

from knnlab.data.format import FileFormat
from knnlab.features.dataset import Layout
from knnlab.model.drift import DriftCheck
from knnlab.model.training_profile import TrainingProfile

Draw = Callable[[Generator, int], pd.DataFrame]
REPEATS = {100: 100, 1_000_000: 20}


def plain(random: Generator, rows: int, width: int = 4) -> pd.DataFrame:
    values = random.normal(5 + 3 * (np.arange(width) % 7), size=(rows, width))
    return pd.DataFrame(values).add_prefix("x")


def skewed(random: Generator, rows: int) -> pd.DataFrame:
    amount = random.lognormal(3, 2, rows)
    refund = random.lognormal(2, 1, rows) * (random.random(rows) < 0.1)
    gappy = np.where(random.random(rows) < 0.6, np.nan, random.standard_cauchy(rows))
    return pd.DataFrame({"x0": amount, "x1": refund, "x2": gappy})


def discrete(random: Generator, rows: int) -> pd.DataFrame:
    columns = random.poisson(1, rows), random.integers(1, 6, rows), random.random(rows) < 0.02
    return pd.DataFrame(np.column_stack(columns).astype(float)).add_prefix("x")


def rare_levels(random: Generator, rows: int) -> pd.DataFrame:
    names = np.arange(5_000).astype(str)
    codes = {"town": random.zipf(1.2, rows) % 5_000, "shop": random.integers(0, 3_000, rows)}
    return plain(random, rows, 2).assign(
        **{name: pd.Categorical.from_codes(each, names) for name, each in codes.items()}
    )


def grouped(random: Generator, rows: int) -> pd.DataFrame:
    subject = np.arange(rows) // 20
    count = subject[-1] + 1
    frame = plain(random, count).iloc[subject].reset_index(drop=True)
    ward = pd.Categorical.from_codes(random.integers(0, 6, count)[subject], list("abcdef"))
    return (frame + random.normal(0, 0.3, frame.shape)).assign(ward=ward, subject=subject)


SHAPES: dict[str, tuple[Draw, int]] = {
    "plain": (plain, 2_000),
    "tiny training set": (plain, 15),
    "wide": (lambda random, rows: plain(random, rows, 100), 1_000),
    "skewed": (skewed, 2_000),
    "discrete": (discrete, 2_000),
    "rare levels": (rare_levels, 1_000),
    "grouped": (grouped, 800),
}


def checker(training: pd.DataFrame) -> Callable[..., set[str]]:
    """A function from the chunks of a file to the columns that it fails on."""
    groups = training["subject"].to_numpy() if "subject" in training else None
    inputs = training.drop(columns="subject", errors="ignore")
    layout = Layout(
        target="label",
        columns={n: "category" if c.dtype == "category" else "number" for n, c in inputs.items()},
        identifiers=(),
        format=FileFormat(),
        time=None,
        time_unit=None,
        group=None if groups is None else "subject",
    )
    profile = TrainingProfile.of(inputs, groups)

    def failing(*chunks: pd.DataFrame) -> set[str]:
        check = DriftCheck(profile, layout)
        for chunk in chunks:
            check.add(chunk)
        return set(check.findings())

    return failing


def outcomes(
    training: pd.DataFrame, fresh: pd.DataFrame, one: str, other: str
) -> Iterator[tuple[str, bool]]:
    failing = checker(training)
    yield "passes", not failing(fresh)
    yield "unit named", one in failing(fresh.assign(**{one: fresh[one] * 100}))
    swapped = fresh.rename(columns={one: other, other: one})
    yield "swap named", bool({one, other} & failing(swapped))
    yield "empty named", one in failing(fresh.assign(**{one: np.nan}))


def of_table(path: Path, random: Generator) -> Iterator[tuple[str, bool]]:
    table = pd.read_csv(path).iloc[:, :-1]
    numbers = list(table.select_dtypes("number"))
    table = table.astype({name: float if name in numbers else "category" for name in table})
    for _ in range(20):
        rows = table.sample(frac=1, random_state=random)
        training, rest = rows.iloc[: len(rows) // 2], rows.iloc[len(rows) // 2 :]
        yield "half passes", not checker(training)(rest)
        if len(numbers) < 2:
            yield "passes", not checker(training)(rest.iloc[:100])
        else:
            yield from outcomes(training, rest.iloc[:100], *random.choice(numbers, 2, False))


def of_shape(name: str, rows: int, random: Generator) -> Iterator[tuple[str, bool]]:
    draw, size = SHAPES[name]
    fresh = None
    for _ in range(REPEATS[rows]):
        # Against a million rows, nearly all of the chance lies in the training rows.
        fresh = draw(random, rows) if fresh is None or rows == 100 else fresh
        yield from outcomes(draw(random, size), fresh, "x0", "x1")


def report(title: str, results: Iterator[tuple[str, bool]]) -> None:
    counts = defaultdict(list)
    for name, outcome in results:
        counts[name].append(outcome)
    print(f"{title:32}", *(f"{n} {sum(c)}/{len(c)}" for n, c in counts.items()), flush=True)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    for path in map(Path, sys.argv[1:]):
        report(path.name, of_table(path, random))
    for name in () if sys.argv[1:] else SHAPES:
        for rows in REPEATS:
            report(f"{name}, {rows:,} rows", of_shape(name, rows, random))
