"""Do new projects score unpredictable labels at chance, and do their intervals hold that score?

python benchmarks/audit.py [--tables 30] [--first-seed 0]
"""

import argparse
import shlex
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from audit_tables import INDEPENDENT, UNPREDICTABLE
from workspace import new_project_files

from knnlab.config.compose import compose
from knnlab.config.overrides import from_shell
from knnlab.config.schema import Config
from knnlab.evaluation.result import STRICT
from knnlab.project import Project
from knnlab.report.describe import split_notes
from knnlab.stages.pipeline import Pipeline


def new_project(table: pd.DataFrame, folder: Path) -> Config:
    table.to_csv(folder / "table.csv", index=False)
    new_project_files(folder, folder / "table.csv", "label")
    return compose(Project(folder), ["features.custom=[]"])


def structure(config: Config) -> str:
    return config.split.name + " with near-copies" * bool(config.data.near_copies)


def honest_metrics(folder: Path, config: Config) -> dict[str, float]:
    """The run's metrics or, where it reports a strict score, those of the split that gives it."""
    project, file = Project(folder), folder / "table.csv"
    result = Pipeline(project, config, file).run_evaluate()
    if config.objective + STRICT not in result.metrics:
        return result.metrics
    overrides = shlex.split(split_notes(config, result.info.source)[0].split("`")[1])
    config = compose(project, ["features.custom=[]", *from_shell(overrides, project)])
    return Pipeline(project, config, file).run_evaluate().metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=30, help="of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds, covered = range(arguments.first_seed, arguments.first_seed + arguments.tables), []
    for simulate in (*UNPREDICTABLE, *INDEPENDENT):
        splits, results = Counter[str](), []
        for seed in seeds:
            with TemporaryDirectory() as name:
                folder = Path(name)
                config = new_project(simulate(np.random.default_rng(seed)), folder)
                splits[structure(config)] += 1
                if simulate in UNPREDICTABLE:
                    metrics = honest_metrics(folder, config)
                    score, low, high = (
                        metrics[config.objective + e] for e in ("", "_low", "_high")
                    )
                    results.append((score, low <= 0.5 <= high))
        covered += [holds for _, holds in results]
        figures = "score {:.3f}, covered {:.0%}".format(*np.mean(results, 0)) if results else ""
        print(f"{simulate.__name__:20}{figures:28}{dict(splits)}", flush=True)
    print(f"The 95% interval held 0.5 in {sum(covered)} of {len(covered)}: {np.mean(covered):.1%}")


if __name__ == "__main__":
    main()
