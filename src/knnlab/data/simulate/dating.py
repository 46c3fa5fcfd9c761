"""A seeded look-alike of the dating file in Harrington's *Machine Learning in Action*."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from knnlab.progress import progress

CHUNK_ROWS = 100_000
MAX_ICE_CREAM = 1.7  # litres a week; uniform, and unrelated to the label


class Blob(NamedTuple):
    """A normal cloud of people. `miles` and `gaming` are (mean, standard deviation)."""

    label: str
    share: float
    miles: tuple[float, float]
    gaming: tuple[float, float]
    correlation: float = 0.0


CLUSTERS = (
    Blob("smallDoses", 0.331, miles=(10_350, 5_400), gaming=(3.0, 3.0)),
    Blob("largeDoses", 0.327, miles=(34_100, 9_800), gaming=(10.1, 2.05)),
    Blob("didntLike", 0.157, miles=(40_000, 11_000), gaming=(2.9, 1.8)),
    Blob("didntLike", 0.185, miles=(69_200, 6_000), gaming=(9.5, 3.6), correlation=0.6),
)


def write_dating(path: Path, rows: int, seed: int = 0) -> None:
    """Write tab-separated flyer miles, % of time gaming, litres of ice cream and the label."""
    rng = np.random.default_rng(seed)
    with (
        path.open("w", encoding="ascii", newline="\n") as file,
        progress("Simulating", rows) as add,
    ):
        for start in range(0, rows, CHUNK_ROWS):
            count = min(CHUNK_ROWS, rows - start)
            file.writelines(_draw_lines(rng, count))
            add(count)


def _draw_lines(rng: np.random.Generator, count: int) -> list[str]:
    labels, shares, miles, gaming, correlations = map(np.array, zip(*CLUSTERS, strict=True))
    cluster = rng.choice(len(CLUSTERS), count, p=shares)
    first, second = rng.standard_normal((2, count))
    correlation = correlations[cluster]
    second = correlation * first + np.sqrt(1 - correlation**2) * second
    # The real file, too, piles negative draws up at zero.
    flown = np.maximum(miles[cluster, 0] + miles[cluster, 1] * first, 0)
    played = np.maximum(gaming[cluster, 0] + gaming[cluster, 1] * second, 0)
    eaten = rng.uniform(0, MAX_ICE_CREAM, count)
    people = zip(flown, played, eaten, labels[cluster], strict=True)
    return ["{:.0f}\t{:.6f}\t{:.6f}\t{}\n".format(*person) for person in people]
