"""A sweep of 60 trials on the real check-in window, against plain_sweep.py.

Each command starts with no store and no cache. An added trial's cost is the difference between
60 trials and 2, divided by 58.
"""

import json
import sys
from pathlib import Path

from recipe import hardware, print_table, window_path
from workspace import measure, project

PLAIN = Path(__file__).with_name("plain_sweep.py").resolve()


def sweep(ours: bool, ks: str) -> tuple[float, list[float]]:
    """Return the seconds taken, and the test MAP@3 of each trial."""
    prefix = "model." if ours else ""
    program = ["knnlab", "run"] if ours else [sys.executable, PLAIN]
    grid = [f"{prefix}k={ks}", f"{prefix}weights=uniform,distance", "hydra.sweep.dir=trials"]
    with project({"checkins": {"data": {"path": str(window_path().resolve())}}}) as root:
        seconds = measure(root, *program, "-m", *grid).seconds
        files = sorted(root.glob("trials/*/metrics.json"), key=lambda file: int(file.parent.name))
        return seconds, [json.loads(file.read_text())["map_at_3"] for file in files]


def main() -> None:
    sweep(True, "30")  # compiles the search, if need be
    whole, added, scores = {}, {}, {}
    for ours in (True, False):
        whole[ours], scores[ours] = sweep(ours, "range(1,31)")
        added[ours] = (whole[ours] - sweep(ours, "15")[0]) / 58
    print(f"{hardware()}\n")
    rows = [
        [name, f"{times[False]:.2f}", f"{times[True]:.2f}", f"{times[False] / times[True]:.1f}×"]
        for name, times in [("60 trials", whole), ("Each added trial", added)]
    ]
    print_table(["", "Plain script, s", "knnlab, s", "Ratio"], rows)
    print(f"Best test MAP@3: plain {max(scores[False]):.4f}, knnlab {max(scores[True]):.4f}")


if __name__ == "__main__":
    main()
