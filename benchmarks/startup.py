"""`dvc repro` after a new k on the dating sample, against importing MLflow and scikit-learn."""

import statistics
import sys

from recipe import hardware, print_table
from workspace import measure, project, set_params

IMPORT = "import mlflow, sklearn.neighbors"


def sections(k: int) -> dict[str, object]:
    return {
        "dating": {"data": {"path": "data/samples/dating-simulated.txt"}, "model": {"k": k}},
        "checkins": {"data": {"path": "data/samples/checkins-simulated.csv"}},
    }


def main() -> None:
    imports, repros = [], []
    with project(sections(4)) as root:
        measure(root, "dvc", "repro")
        pairs = root / "results/dating/plots/data/pairs.png"
        drawn = pairs.stat().st_mtime_ns
        for k in range(5, 10):
            set_params(root, sections(k))
            imports.append(measure(root, sys.executable, "-c", IMPORT).seconds)
            repros.append(measure(root, "dvc", "repro").seconds)
        redrawn = pairs.stat().st_mtime_ns != drawn
        helping = measure(root, "knnlab", "--help").seconds
    base = statistics.median(imports)
    times = {
        f"`{IMPORT}`": base,
        "`dvc repro`, new k": statistics.median(repros),
        "`knnlab --help`": helping,
    }
    print(f"{hardware()}. Medians of {len(repros)}. Data plots redrawn: {redrawn}.\n")
    rows = [[name, f"{seconds:.2f}", f"{seconds / base:.2f}×"] for name, seconds in times.items()]
    print_table(["Command", "Seconds", "Against the import"], rows)


if __name__ == "__main__":
    main()
