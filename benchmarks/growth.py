"""Time and peak memory of each command and estimator, at a base size and at ten times that.

    python benchmarks/growth.py [rows columns levels classes runs] [--only JOB ...] [--scale X]

A command is timed as a whole process. A Python job is timed without its imports and set-up.
`new` holds the audit, and `dvc repro` and `compare --html` the plots.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from recipe import hardware, print_table
from workspace import Cost, measure


class Size(NamedTuple):
    rows: int = 3000
    columns: int = 6  # of numbers
    levels: int = 8  # of the one category
    classes: int = 3
    runs: int = 2


TIMED = """
import pathlib, time
import pandas as pd
{setup}
start = time.perf_counter(), time.process_time()
for _ in range({repeats}):
    {work}
spent = time.perf_counter() - start[0], time.process_time() - start[1]
pathlib.Path("seconds").write_text(" ".join(str(seconds / {repeats}) for seconds in spent))
"""
TRAINING = """
from knnlab.config.compose import compose
from knnlab.project import Project
from knnlab.runner.trial import Trial
project = Project.find()
Trial(project, compose(project, [])).save_final_model(project.stage_outputs("main") / "model")
"""
SERVING = """
from knnlab.tracking.pyfunc import _load_pyfunc
model, row = _load_pyfunc("{model}"), pd.read_csv("{rows}", nrows=1)
model.predict(row)
"""
FITTING = """
from knnlab import {name} as Estimator
X, new = pd.read_csv("{table}"), pd.read_csv("{rows}")
y = X.pop("label")
Estimator(effort=0.01).fit(X[:200], y[:200]).predict(new[:200])
"""
USES = "predict FILE", "check", "one served row"
# Each axis has its base size, and the jobs whose work depends on it.
AXES = {
    "rows": (
        Size(rows=5000),
        (
            *("new", "dvc repro", "promote", *USES, "predict --row", "predict --explain"),
            *("tune", "run task=regression", "NCAClassifier", "NCARegressor"),
        ),
    ),
    "columns": (Size(rows=1500, columns=50), ("new", "run", *USES)),
    "levels": (Size(rows=10_000, levels=300), ("new", "run", *USES[:2])),
    "classes": (Size(classes=30), ("run", "compare --html", "NCAClassifier")),
    "runs": (Size(rows=1000, runs=20), ("run -m", "compare", "compare --html")),
}


def simulate(size: Size, seed: int) -> pd.DataFrame:
    """Numbers with missing values, a category, and a number `label` that depends on both."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(size.rows, size.columns)).round(4)).add_prefix("x")
    codes = rng.integers(size.levels, size=size.rows)
    label = table["x0"] + table["x1"] * table["x2"] + np.sin(codes) + rng.normal(0, 0.3, size.rows)
    table["x3"] = table["x3"].mask(rng.random(size.rows) < 0.05)
    return table.assign(kind=np.char.add("level", codes.astype(str)), label=label.round(4))


class Workbench:
    """A project around a simulated table, with as many new rows to predict."""

    def __init__(self, folder: Path, size: Size) -> None:
        self.folder, self.root, self.size = folder, folder / "project", size
        table, self.new = simulate(size, 0), simulate(size, 1).drop(columns="label")
        table.to_csv(folder / "numbers.csv", index=False)
        classes = pd.qcut(table["label"], size.classes, labels=False, duplicates="drop")
        table.assign(label="c" + classes.astype(str)).to_csv(folder / "classes.csv", index=False)
        self.new.to_csv(folder / "new.csv", index=False)

    def cost(self, job: str) -> Cost:
        """Do the job, after whatever it needs and no earlier job has left."""
        rows, model = self.folder / "new.csv", self.root / "data/stages/main/model"
        if job == "new":
            words = "new project --data classes.csv --target label model=knn"
            return measure(self.folder, "knnlab", *words.split())
        if not self.root.exists():
            self.cost("new")
        if job == "promote" and not (self.root / "dvc.lock").exists():
            self.cost("dvc repro")
        if job in ("predict --row", "predict --explain", *USES) and not model.exists():
            measure(self.root, sys.executable, "-c", TRAINING)
        if job.startswith("compare") and not (self.root / "mlflow.db").exists():
            self.cost("run -m")
        if job == "dvc repro":
            return measure(self.root, "dvc", "repro")
        if job == "one served row":
            return self._python(SERVING.format(model=model, rows=rows), "model.predict(row)", 20)
        if job.startswith("NCA"):
            table = self.folder / ("numbers.csv" if job == "NCARegressor" else "classes.csv")
            setup = FITTING.format(name=job, table=table, rows=rows)
            return self._python(setup, "Estimator().fit(X, y).predict(new)")
        row = ",".join(f"{name}={value}" for name, value in self.new.dropna().iloc[0].items())
        arguments = {
            "promote": ["promote", "main"],
            "tune": ["tune", "scaler=standard"],
            "predict FILE": ["predict", model, rows, "-o", "out.csv"],
            "predict --row": ["predict", model, "--row", row],
            "predict --explain": ["predict", model, rows, "--explain", "-o", "out.csv"],
            "check": ["check", model, rows],
            "run task=regression": [*job.split(), f"data.path={self.folder / 'numbers.csv'}"],
            "run -m": ["run", "-m", f"model.k=range(1,{self.size.runs + 1})"],
            "compare --html": [*job.split(), "report.html"],
        }
        return measure(self.root, "knnlab", *arguments.get(job, [job]))

    def _python(self, setup: str, work: str, repeats: int = 1) -> Cost:
        script = TIMED.format(setup=setup, work=work, repeats=repeats)
        process = measure(self.root, sys.executable, "-c", script)
        seconds, cpu_seconds = map(float, (self.root / "seconds").read_text().split())
        return Cost(seconds, process.gigabytes, cpu_seconds)


def costs(size: Size, jobs: list[str]) -> Iterator[Cost]:
    with TemporaryDirectory() as scratch:
        yield from map(Workbench(Path(scratch), size).cost, jobs)


def compared(small: Cost, large: Cost) -> list[str]:
    return [
        *(f"{cost.seconds:.3g}" for cost in (small, large)),
        f"{large.seconds / small.seconds:.1f}×",
        f"{large.cpu_seconds / small.cpu_seconds:.1f}×",
        *(f"{cost.gigabytes:.2f}" for cost in (small, large)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("axes", nargs="*", default=list(AXES), metavar="AXIS")
    parser.add_argument("--only", nargs="+", metavar="JOB", help="as in the tables")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the base sizes")
    arguments = parser.parse_args()
    if unknown := set(arguments.axes) - set(AXES):
        parser.error(f"{', '.join(unknown)}: the axes are {', '.join(AXES)}")
    print(f"{hardware()}. Simulated data.\n")
    for axis in arguments.axes:
        base, jobs = AXES[axis]
        chosen = [job for job in jobs if job in (arguments.only or jobs)]
        if not chosen:
            continue
        count = round(getattr(base, axis) * arguments.scale)
        small, large = (
            list(costs(base._replace(**{axis: n}), chosen)) for n in (count, 10 * count)
        )
        header = [f"{count:,} and {10 * count:,} {axis}", "Base, s", "Tenfold, s", "Ratio"]
        print_table(
            [*header, "Ratio of CPU time", "Base, GB", "Tenfold, GB"],
            [[job, *compared(*pair)] for job, *pair in zip(chosen, small, large, strict=True)],
        )


if __name__ == "__main__":
    main()
