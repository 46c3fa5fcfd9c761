"""What the benchmarks share: the real check-in window as ten weighted features, and timing."""

import os
import platform
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil
from joblib import cpu_count

K = 44
POWER = 2.3
MINUTES_A_DAY = 24 * 60


class Split(NamedTuple):
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def window_path() -> Path:
    folder = os.environ.get("KNNLAB_REFERENCE_DATA")
    if not folder:
        sys.exit("Set KNNLAB_REFERENCE_DATA to the folder that holds checkins-window.csv.")
    return Path(folder) / "checkins-window.csv"


def weighted_features(checkins: pd.DataFrame) -> np.ndarray:
    """Return the features of the best public kNN recipe, shape (rows, 10)."""
    days = checkins["time"] / MINUTES_A_DAY
    columns = [
        checkins["x"] * 2300,
        checkins["y"] * 5625,
        np.log10(checkins["accuracy"]) * 127,
        days // 365 * 55.6,
    ]
    for turns, weight in [(days, 64.4), (days // 1 / 7, 26), (days // 1 / 365, 33.6)]:
        angle = 2 * np.pi * (turns % 1)
        columns += [np.sin(angle) * weight, np.cos(angle) * weight]
    return np.ascontiguousarray(np.column_stack(columns))


def load_window() -> Split:
    """Return the window with its latest fifth as the test rows."""
    checkins = pd.read_csv(window_path()).sort_values("time", kind="stable")
    X, y = weighted_features(checkins), checkins["place_id"].to_numpy()
    cut = int(0.8 * len(X))
    return Split(X[:cut], y[:cut], X[cut:], y[cut:])


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return (
        f"{next(names, platform.machine())}, {cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def best_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """Return the shortest wall-clock time of several calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for cells in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(cells) + " |")
    print(flush=True)
