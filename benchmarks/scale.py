"""`dvc repro` on simulated check-ins of Kaggle's size and a tenth of it, against grid_baseline.py.

    python benchmarks/scale.py FOLDER [--cells N] [--rows N] [--reranked]

FOLDER keeps the simulated files between runs. The outputs need 8 GB in the temporary folder,
and 20 GB with --reranked.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from grid_baseline import map_at_3, run_baseline
from recipe import hardware, print_table
from workspace import Cost, measure, project

from knnlab.project import Project
from knnlab.runner.outputs import Outputs

FULL = 29_118_021
STAGES = ("prepare", "featurize", "split", "train", "evaluate")


class Repro(NamedTuple):
    cost: Cost
    stages: dict[str, float]
    metrics: dict[str, float]
    sampled_map: float | None
    one_row: Cost


def simulated(folder: Path, rows: int) -> Path:
    path = folder.resolve() / f"checkins-{rows}-simulated.csv"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        measure(folder, "knnlab", "simulate", "checkins", "--rows", rows, "-o", path)
    return path


def repro(name: str, data: dict[str, object], sampled: np.ndarray | None = None) -> Repro:
    with project({name: {"data": data}}) as root:
        cost, outputs = measure(root, "dvc", "repro"), root / "data/stages" / name
        stages = Outputs(Project(root), name).seconds()
        metrics = json.loads((outputs / "result/metrics.json").read_text())
        score = None
        if sampled is not None:
            rows = pd.read_parquet(
                outputs / "result/predictions.parquet", filters=[("row", "in", sampled)]
            )
            labels = rows[["label", "top_1", "top_2", "top_3"]].fillna("").to_numpy(str)
            score = map_at_3(labels[:, 0], labels[:, 1:])
        row = "x=5,y=5,accuracy=60,time=800000"
        one_row = measure(root, "knnlab", "predict", outputs / "model", "--row", row)
        return Repro(cost, stages, metrics, score, one_row)


def print_runs(runs: dict[str, Repro]) -> None:
    rows = [
        [f"{stage}, s", *(f"{run.stages[stage]:.0f}" for run in runs.values())] for stage in STAGES
    ]
    rows += [
        ["Whole command, s", *(f"{run.cost.seconds:.0f}" for run in runs.values())],
        ["The same, CPU-s", *(f"{run.cost.cpu_seconds:.0f}" for run in runs.values())],
        ["Peak memory, GB", *(f"{run.cost.gigabytes:.2f}" for run in runs.values())],
        ["`predict --row`, s", *(f"{run.one_row.seconds:.1f}" for run in runs.values())],
        ["Test rows scored", *(f"{run.metrics['n_test']:,}" for run in runs.values())],
        ["MAP@3", *(f"{run.metrics['map_at_3']:.4f}" for run in runs.values())],
    ]
    print_table(["", *runs], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cells", type=int, default=40, help="cells of the usual script to time")
    parser.add_argument("--reranked", action="store_true", help="also run checkins_reranked")
    parser.add_argument("--rows", type=int, default=FULL, help="rows of the larger file")
    arguments = parser.parse_args()
    sizes = arguments.rows, arguments.rows // 10
    full, tenth = (str(simulated(arguments.folder, rows)) for rows in sizes)

    # In a process of its own: a child inherits its parent's peak memory on Linux.
    with ProcessPoolExecutor(1) as pool:
        usual = pool.submit(run_baseline, Path(full), arguments.cells, 0).result()
    repro("checkins", {"path": "data/samples/checkins-simulated.csv"})  # compiles, if need be
    middle = pd.read_csv(full, usecols=["x", "y"], nrows=10_000).median()
    window = {name: [float(centre) - 0.25, float(centre) + 0.25] for name, centre in middle.items()}
    runs = {"Window": repro("checkins", {"path": full, "window": window})}
    runs[f"{sizes[1]:,} rows"] = small = repro("checkins", {"path": tenth})
    runs[f"{sizes[0]:,} rows"] = large = repro("checkins", {"path": full}, usual.test_rows)
    if arguments.reranked:
        runs["The same, re-ranked"] = repro("checkins_reranked", {"path": full})

    print(f"{hardware()}. Simulated data.\n")
    print_runs(runs)
    pairs = {
        "Train and predict": (
            usual.train_predict_seconds,
            large.stages["train"] + large.stages["evaluate"],
        ),
        "Whole command": (usual.read_seconds + usual.train_predict_seconds, large.cost.seconds),
    }
    rows = [[name, f"{a:.0f}", f"{b:.0f}", f"{a / b:.1f}×"] for name, (a, b) in pairs.items()]
    print_table(["", "Usual script, s", "knnlab, s", "Ratio"], rows)
    print(
        f"The usual script was timed on {usual.sampled_cells} of {usual.total_cells} cells. MAP@3 "
        f"on their {len(usual.test_rows):,} test rows: {usual.map_at_3:.4f}, and knnlab's "
        f"{large.sampled_map:.4f}.\nAt ten times the rows, time grows "
        f"{large.cost.seconds / small.cost.seconds:.1f}× and memory "
        f"{large.cost.gigabytes / small.cost.gigabytes:.1f}×."
    )


if __name__ == "__main__":
    main()
