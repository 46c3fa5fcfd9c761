"""A seeded look-alike of `train.csv` in Kaggle's *Facebook V: Predicting Check Ins*.

The density is the real one, so the area grows with the rows. An area smaller than the real town
is a window on a wider world, whose distant places leave a few stray check-ins in it. Rows beyond
the real file's number go to further towns to the north, one at a time, which bounds the memory.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from knnlab.data.simulate import places
from knnlab.progress import progress

COLUMNS = ("row_id", "x", "y", "accuracy", "time", "place_id")
TOWN_ROWS = 29_118_021
TOWN_PLACES = 108_390
TOWN_KM = 10.0
STEPS_PER_KM = 10_000  # coordinates have four decimals

TUTORIAL_WEST, TUTORIAL_SOUTH, TUTORIAL_WIDTH, TUTORIAL_HEIGHT = 0.25, 2.5, 1.0, 0.25
SMALLEST_SIDE_KM = 0.05
MARGIN_KM = 0.2  # of world beyond a window's height; check-ins seldom stray that far in y
CHUNK_DRAWS = 500_000

FIRST_ID, ID_COUNT = 10**9, 9 * 10**9
ID_STRIDE = 5_562_305_899  # shares no factor with ID_COUNT, so ids never repeat


@dataclass(frozen=True)
class Area:
    """The rectangle, in km, that gets `rows` check-ins."""

    rows: int
    west: float
    south: float
    width: float
    height: float


def write_checkins(path: Path, rows: int, seed: int = 0) -> None:
    """Write a CSV with the columns row_id, x, y, accuracy, time (in minutes) and place_id."""
    rng = np.random.default_rng(seed)
    with path.open("wb") as file, progress("Simulating", rows) as add:
        file.write(f"{','.join(COLUMNS)}\n".encode())
        written = 0
        for town, window in enumerate(plan_windows(rows)):
            for columns in _draw_chunks(rng, window, first_place=town * TOWN_PLACES):
                count = len(columns[0])
                table = pa.table([np.arange(written, written + count), *columns], names=COLUMNS)
                csv.write_csv(table, file, csv.WriteOptions(include_header=False))
                written += count
                add(count)


def plan_windows(rows: int) -> Iterator[Area]:
    """Yield the rectangles that hold `rows` check-ins at the real density."""
    yield _first_window(min(rows, TOWN_ROWS))
    for start in range(TOWN_ROWS, rows, TOWN_ROWS):
        count = min(TOWN_ROWS, rows - start)
        height = max(TOWN_KM * count / TOWN_ROWS, SMALLEST_SIDE_KM)
        yield Area(count, 0, TOWN_KM * start / TOWN_ROWS, TOWN_KM, height)


def _first_window(rows: int) -> Area:
    """Stay inside the tutorial's window while the rows fit; then grow as a square around it."""
    area = max(TOWN_KM**2 * rows / TOWN_ROWS, SMALLEST_SIDE_KM**2)
    side = math.sqrt(area)
    if area <= TUTORIAL_WIDTH * TUTORIAL_HEIGHT:
        height = min(side, TUTORIAL_HEIGHT)
        return Area(rows, TUTORIAL_WEST, TUTORIAL_SOUTH, area / height, height)
    room = TOWN_KM - side
    return Area(rows, min(TUTORIAL_WEST, room), min(TUTORIAL_SOUTH, room), side, side)


def _draw_chunks(
    rng: np.random.Generator, window: Area, first_place: int
) -> Iterator[list[np.ndarray]]:
    """Yield x, y, accuracy, time and place_id for the window's rows, in random order."""
    world_height = min(window.height + MARGIN_KM, TOWN_KM)
    place_count = round(TOWN_PLACES * world_height / TOWN_KM)
    town = places.draw_places(rng, place_count, TOWN_KM, world_height)
    spells = places.draw_spells(rng, place_count)
    missing = window.rows
    while missing:
        # Drawn in order of place, which keeps look-ups in the CPU's cache, and shuffled after.
        spell = np.repeat(np.arange(len(spells.share)), rng.multinomial(CHUNK_DRAWS, spells.share))
        place = spells.place[spell]
        accuracy = places.draw_accuracy(rng, town, place)
        x, y = places.draw_positions(rng, town, place, accuracy)
        # The world wraps around, so its edges are as busy as its middle.
        x, y = x % TOWN_KM, y % world_height
        inside = np.flatnonzero((x < window.width) & (y < window.height))
        time = places.draw_times(rng, town, spells, spell[inside])
        order = rng.permutation(len(inside))[:missing]
        kept = inside[order]
        missing -= len(kept)
        yield [
            _to_coordinate(x[kept], window.west, window.width),
            _to_coordinate(y[kept], window.south, window.height),
            accuracy[kept],
            time[order],
            FIRST_ID + (first_place + place[kept] + 1) * ID_STRIDE % ID_COUNT,
        ]


def _to_coordinate(offset: np.ndarray, origin: float, extent: float) -> np.ndarray:
    """Round to four decimals, staying strictly inside the window."""
    steps = np.rint(offset * STEPS_PER_KM).clip(1, round(extent * STEPS_PER_KM) - 1)
    return (round(origin * STEPS_PER_KM) + steps) / STEPS_PER_KM
